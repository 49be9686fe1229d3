"""What the WSGI and ASGI middleware share: routes, client keys and responses."""
