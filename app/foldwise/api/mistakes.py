"""Pydantic's errors as sentences: one for each mistake, under the path that the user wrote.

Pydantic reports a failure for every branch of a union, and puts the branches' names in the path.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

Error = Mapping[str, Any]
Path = tuple[str | int, ...]

_MOST_SENTENCES, _MOST_LETTERS = 5, 80
# By the first word of an error's type, such as `float_parsing` or `list_type`.
_KINDS = {
    "float": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "dict": "an object",
    "model": "an object",
}
_WRONG_KIND = ("_type", "_parsing", "_from_float")


def describe_mistakes(errors: Iterable[Error], sent: object = None) -> str:
    """`sent` is the JSON that was validated; leave it out if its type has no unions."""
    by_path: dict[Path, list[Error]] = {}
    for error in errors:
        by_path.setdefault(_own_path(error, sent), []).append(error)
    # The branch that got furthest into a value is the one that was meant.
    outer = {path[:end] for path in by_path for end in range(len(path))}
    innermost = [path for path in by_path if path not in outer][:_MOST_SENTENCES]
    return " ".join(_sentence(_written(path), by_path[path]) for path in innermost)


def _own_path(error: Error, sent: Any) -> Path:
    steps: Path = tuple(error["loc"])
    if sent is None:
        return steps
    path, absent = [], steps[-1:] if error["type"] == "missing" else ()
    for step in steps[: len(steps) - len(absent)]:
        in_list = isinstance(sent, list) and isinstance(step, int)
        # A model's branch is named by its type, and `gamma` is a field's name too.
        in_object = isinstance(sent, dict) and step in sent
        if in_list or (in_object and (step != sent.get("type") or step == steps[-1])):
            sent = sent[step]
            path.append(step)
    tagged = error["type"].startswith("union_tag") and isinstance(sent, dict)
    return (*path, *absent, *["type"] * tagged)


def _written(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step:.{_MOST_LETTERS}}" for step in path)
    return "".join(steps).removeprefix(".")


def _sentence(field: str, errors: list[Error]) -> str:
    """A broken rule, such as a bound, says more than that the value is no list either."""
    error = next((own for own in errors if not _expected(own)), errors[0])
    kind, value = error["type"], error["input"]
    if kind in ("missing", "union_tag_not_found"):
        return f"{field} is required."
    if kind == "extra_forbidden":
        return f"{field} is not a known field; /docs lists them."
    if kind == "union_tag_invalid":
        value = value["type"]
    stated = f"{field or 'The body'} is {_shown(value)}"
    if _expected(error):
        *others, last = dict.fromkeys(map(_expected, errors))
        return f"{stated}, but must be {', '.join(others)}{' or ' * bool(others)}{last}."
    reason = (
        error["msg"]
        .removeprefix("Value error, ")
        .replace(" after validation", "")
        .rstrip(".")[:500]
    )
    if isinstance(value, dict | bytes):
        return f"{field}: {reason}." if field else f"{reason}."
    _, should, rule = reason.partition(" should ")
    return f"{stated}, but must {rule}." if should else f"{stated}: {reason}."


def _expected(error: Error) -> str:
    """Name the kind of value that the branch takes, if that is what was wrong."""
    kind, context = error["type"], error.get("ctx", {})
    if kind == "literal_error":
        return str(context["expected"]).replace("'", '"')
    if kind == "union_tag_invalid":
        return f"one of {context['expected_tags']}".replace("'", '"')
    return _KINDS.get(kind.partition("_")[0], "") if kind.endswith(_WRONG_KIND) else ""


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + "…"
