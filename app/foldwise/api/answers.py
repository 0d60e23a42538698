"""What the routes' answers have in common: JSON, times and pages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, TypedDict

import orjson
from fastapi import Depends, Query, Response
from pydantic import Field

from foldwise.storage.database import ID_PATTERN


def json_answer(
    document: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Answer without passing through pydantic. NaN and infinity become null."""
    body = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z)
    return Response(body, status, headers, "application/json")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Page[Item: Mapping[str, Any]](TypedDict):
    """Newest first. Pass `next` as `cursor` for the following page."""

    items: Annotated[list[Item], Field(description="Newest first.")]
    next: Annotated[str | None, Field(description="The `cursor` for older ones.")]


@dataclass(frozen=True)
class PageRequest:
    limit: Annotated[int, Query(ge=1, le=1000, description="The most to list.")] = 100
    cursor: Annotated[
        str | None, Query(pattern=ID_PATTERN, description="An earlier answer's `next`.")
    ] = None

    def answer[Item: Mapping[str, Any], Record](
        self, newest: Callable[[int, str | None], Sequence[Record]], show: Callable[[Record], Item]
    ) -> Response:
        records = newest(self.limit + 1, self.cursor)  # One more tells whether a page follows.
        items = [show(record) for record in records[: self.limit]]
        following = items[-1]["id"] if len(records) > self.limit else None
        return json_answer(Page(items=items, next=following))


Paging = Annotated[PageRequest, Depends()]
