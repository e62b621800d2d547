"""From a checkpoint to a verified, student-only bundle."""
