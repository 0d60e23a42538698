"""The Python client. It imports none of the service's numerics, and Arrow only for a DataFrame."""

from foldwise.client.client import Client
from foldwise.client.connection import RequestFailed

__all__ = ["Client", "RequestFailed"]
