"""Post a table, get a cross-validated model with an honest account of its error."""

from typing import TYPE_CHECKING

from foldwise.errors import FoldwiseError

if TYPE_CHECKING:
    from foldwise.client import Client

__all__ = ["Client", "FoldwiseError"]


def __getattr__(name: str) -> object:
    """Import the client on first use, since the service's own processes have none for it."""
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from foldwise.client import Client

    return Client
