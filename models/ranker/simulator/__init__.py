"""A simulator of flight searches, for when there are no real logs."""
