"""What can go wrong, in words that a user can act on."""

from collections.abc import Sequence
from typing import TypedDict


class Notice(TypedDict):
    """A warning: the work went on, but the user should know."""

    code: str
    """Stable, for programs."""
    message: str
    """The cause, and what to do."""


# The docstrings go to the OpenAPI document. Importing pydantic here would slow the client's start.
Notice.__pydantic_config__ = {"use_attribute_docstrings": True}  # type: ignore[attr-defined]


class FoldwiseError(Exception):
    """A failure with a stable code, and a detail that names the cause and the fix."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInput(FoldwiseError):
    """A table or a spec that cannot be used as it stands."""


class TooLarge(FoldwiseError):
    """Input past a size limit."""


class NotFound(FoldwiseError):
    """No such dataset, job or model."""


class Conflict(FoldwiseError):
    """The request clashes with what is stored."""


class TrainingFailed(FoldwiseError):
    """A well-formed job for which no model exists, or none can be found in time."""


class Overloaded(FoldwiseError):
    """Too much work is waiting: the same request can succeed later."""


class Unavailable(FoldwiseError):
    """The database or the object store does not answer."""


class DiskFull(FoldwiseError):
    """No room is left for what must be stored."""


def quoted(names: Sequence[object], most: int = 10) -> str:
    """List names in a message of bounded length."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f'"{str(name)[:80]}"' for name in names[:most]) + more
