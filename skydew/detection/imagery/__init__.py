"""Reading imagery: the windows of any file or array as 8-bit RGB."""
