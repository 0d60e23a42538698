"""A caller's arguments as a request's path and query."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict
from urllib.parse import quote

from foldwise.errors import InvalidInput

Named = str | Mapping[str, Any]  # a reference, or an earlier answer that has an `id`


class Reading(TypedDict, total=False):
    """How to read a file, where its content does not say."""

    types: str | Mapping[str, str] | None
    encoding: str | None
    header: bool | None
    day_first: bool | None
    decimal: str | None
    sheet: str | None
    missing: str | Sequence[str | float] | None


class NewRows(Reading, total=False):
    """`dataset` is a stored table to read, in place of one that is sent."""

    dataset: Named | None


class Scoring(NewRows, total=False):
    weighted: bool | None


class Predicting(NewRows, total=False):
    threshold: float | None
    explain: bool | None
    distances: bool | None
    keep: str | Sequence[str] | None


def query(options: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(options)
    if isinstance(types := params.get("types"), Mapping):
        params["types"] = [f"{name}:{kind}" for name, kind in types.items()]
    if params.get("dataset") is not None:
        params["dataset"] = id_of(params["dataset"])
    for name, value in params.items():
        if hasattr(value, "__len__") and not isinstance(value, str):
            params[name] = ",".join(map(str, value))
    return params


def id_of(item: Named) -> str:
    return item if isinstance(item, str) else item["id"]


def segment(item: Named) -> str:
    """One path segment, whatever it holds: a bare `..` would lead to another route."""
    if not id_of(item).strip(".") or "/" in id_of(item):
        raise InvalidInput("invalid_reference", f'"{id_of(item):.200}" is no name and no id.')
    return quote(id_of(item), safe="@")
