"""Where objects lie, and the forms that they are written in."""
