"""The OpenAPI document, where FastAPI cannot derive it from the routes."""
