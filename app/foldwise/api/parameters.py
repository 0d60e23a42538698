"""A query parameter that its route does not declare is refused: ignored, a slip would go unseen."""

from collections.abc import Iterator

from fastapi import Depends, Request
from fastapi.dependencies.models import Dependant

from foldwise.errors import InvalidInput, quoted
from foldwise.tables import suggestion


async def _refuse_unknown(request: Request) -> None:
    if not request.scope["query_string"]:
        return
    known = list(dict.fromkeys(_declared(request.scope["route"].dependant)))
    if unknown := [name for name in request.query_params if name not in known]:
        advice = suggestion(unknown[0], known) if known else "It has none."
        raise InvalidInput(
            "unknown_parameter",
            f"This route has no query parameter {quoted(unknown[:1])}. {advice}",
        )


def _declared(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _declared(dependency)


KNOWN_PARAMETERS_ONLY = Depends(_refuse_unknown)
