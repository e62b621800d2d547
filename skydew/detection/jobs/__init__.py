"""Detection over whole archives: planned as tile tasks, resumable, on threads or on Ray."""
