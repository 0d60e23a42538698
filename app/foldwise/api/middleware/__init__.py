"""Plain ASGI layers that every request passes through."""
