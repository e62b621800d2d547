"""Finding objects: tiles, suppression and seams."""
