"""The files that `skydew detect` writes, a piece at a time."""
