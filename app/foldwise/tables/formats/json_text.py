"""Decoding JSON, with the NaN that Python writes and without losing a repeated key in silence."""

import re
from typing import Any

import jiter

from foldwise.errors import InvalidInput
from foldwise.tables.options import DEFAULT_LIMITS, Limits

_PLACE = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
# Parsed, an empty object or list takes forty times its two bytes.
_LEAST_BYTES = 8
_MANY = f"Counting {_LEAST_BYTES} bytes for each object or list, the JSON is over {{}} bytes"


def decode_json(body: bytes, limits: Limits = DEFAULT_LIMITS, first_line: int = 1) -> Any:
    limits.check("json_bytes", len(body))
    if len(body) > limits.json_bytes // 4:  # Or it could not hold too many.
        limits.check("json_bytes", _LEAST_BYTES * (body.count(b"{") + body.count(b"[")), _MANY)
    try:
        return jiter.from_json(body, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        raise _explained(str(error), first_line) from None


def _explained(message: str, first_line: int) -> InvalidInput:
    place = _PLACE.fullmatch(message)
    why, line, column = place.groups() if place else (message, "1", "1")
    where = f"line {int(line) + first_line - 1}, column {column}"
    if key := why.partition("Detected duplicate key ")[2]:
        return InvalidInput(
            "duplicate_key",
            f"A JSON object has the key {key:.80} twice ({where}), so one value would be lost. "
            "Rename or remove one.",
        )
    if why == "recursion limit exceeded":
        return InvalidInput("json_too_deep", f"The JSON nests deeper than 200 levels at {where}.")
    return InvalidInput(
        "invalid_json",
        f"The JSON is not valid at {where}: {why:.200}. JSON has no comments, single quotes or "
        "trailing commas.",
    )
