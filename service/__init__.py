"""The HTTP service: routes, scheduling, metrics and the playground."""
