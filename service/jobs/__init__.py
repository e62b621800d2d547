"""Jobs over HTTP: whole scenes, searched in the background by the same code as `skydew detect`."""
