"""HTTP: connections, uploads, routes and pages."""
