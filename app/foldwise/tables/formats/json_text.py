"""Decoding JSON under the limits, without losing a repeated key in silence."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np
import orjson

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.options import DEFAULT_LIMITS, Limits

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}:'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_STRING = re.compile(rb'"[^"]*+"')
_SURROGATE = re.compile(rb"\\u[dD]")
# The running depth is summed this many brackets at a time, to keep its array small.
_BRACKETS = 2**20


def decode_json(body: bytes, limits: Limits = DEFAULT_LIMITS) -> Any:
    limits.check("json_bytes", len(body))
    keys = check_structure(body, limits)
    try:
        value = orjson.loads(body)
        if _count_keys(value) == keys:
            return value
    except orjson.JSONDecodeError:
        pass
    return decode_carefully(body)


def decode_carefully(body: bytes, first_line: int = 1) -> Any:
    """Slower, but it takes the NaN that Python writes, and names a repeated key."""
    try:
        value = json.loads(body, object_pairs_hook=_without_repeats)
        if _SURROGATE.search(body):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20].encode(errors="replace").decode()
        raise InvalidInput(
            "invalid_json",
            f"The JSON is not valid at line {error.lineno + first_line - 1}, column {error.colno}, "
            f"near {near!r}: {error.msg}. JSON has no comments, single quotes or trailing commas.",
        ) from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput("invalid_json", f"The JSON cannot be read: {error!s:.200}.") from None
    return value


def check_structure(body: bytes, limits: Limits) -> int:
    """Refuse deep nesting before any parser meets it. Return the number of keys."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = body.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    if b'"' in marks:
        marks = _STRING.sub(b"", marks)
    brackets = marks.translate(None, b':"')
    if len(brackets) > limits.json_depth:
        steps, depth = np.frombuffer(brackets, np.int8), 0
        for start in range(0, len(steps), _BRACKETS):
            depths = steps[start : start + _BRACKETS].cumsum() + depth
            limits.check("json_depth", int(depths.max()))
            depth = depths[-1]
    return len(marks) - len(brackets)


def _count_keys(value: Any) -> int:
    """Never too many, and exact for a table: what nests within rows is not looked at."""
    if type(value) is dict:
        return len(value) + sum(_count_keys(v) for v in value.values() if type(v) in (dict, list))
    if type(value) is list and value and type(value[0]) is dict:
        return sum(len(row) for row in value if type(row) is dict)
    return 0


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InvalidInput(
            "duplicate_key",
            f"A JSON object has the key {quoted([key.encode(errors='replace').decode()])} twice, "
            "so one value would be lost. Rename or remove one.",
        )
    return members
