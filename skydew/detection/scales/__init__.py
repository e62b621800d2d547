"""The scales at which an image is searched, chosen from its resolution and the sizes of its objects."""
