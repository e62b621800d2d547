"""A supervisor, its front processes, and a bulk process for large work."""
