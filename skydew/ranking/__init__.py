"""Flight ranking: the request, its features, and the order."""
