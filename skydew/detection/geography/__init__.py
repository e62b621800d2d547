"""Where objects are on the map, and how they are drawn."""
