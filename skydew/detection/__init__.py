"""Object detection: read, tile, detect, merge, georeference."""
