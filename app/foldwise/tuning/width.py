"""Which of a table's widest terms a job takes: text, sparse columns and thousands of levels.

A job's models share one set of terms, so the least able of them decides.
"""

import pyarrow as pa

from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.families import FAMILIES
from foldwise.tables import Column
from foldwise.tables.prose import is_free_text, sample_of
from foldwise.terms.categories import FEW_LEVELS, MANY_LEVELS
from foldwise.terms.schema import Schema
from foldwise.tuning.spec import Auto, JobSpec

_ABLE = "auto, additive, or a linear type with a penalty and no solver"


def usable_features(
    spec: JobSpec, table: pa.Table, chosen: list[Column]
) -> tuple[list[Column], list[Notice]]:
    """Leave out ids, and any free text that the models cannot take."""
    _check_sparse(spec, chosen)
    texts = [column.name for column in chosen if column.type == "text"]
    free = [name for name in texts if is_free_text(sample_of(table[name]))]
    # Text that is named, or is all there is, is taken by any model that can.
    wanted = spec.features is not None or len(texts) == len(chosen)
    unable = _unable(spec, text=not wanted)
    reasons = []
    if ids := [name for name in texts if name not in free]:
        reasons.append(
            f"Left out as ids or empty: {quoted(ids)}. To train on one, upload with "
            "types=COLUMN:category or types=COLUMN:number."
        )
    if free and unable:
        reasons.append(f"This {unable} leaves out free text: {quoted(free)}. Use {_ABLE}.")
    left_out = set(texts if unable else ids)
    if not (features := [column for column in chosen if column.name not in left_out]):
        detail = " ".join([f'No column is left to predict "{spec.target}" from.', *reasons])
        raise InvalidInput("no_features", detail)
    return features, [Notice(code="text_left_out", message=" ".join(reasons))] if reasons else []


def most_levels(spec: JobSpec) -> int:
    """Leave-one-out is affordable only through the dense engines' closed forms and warm starts."""
    dense = spec.cv.method == "loo" or _unable(spec, text=True)
    return spec.preprocessing.max_levels or (FEW_LEVELS if dense else MANY_LEVELS)


def pooled_levels(spec: JobSpec, schema: Schema) -> list[Notice]:
    pooled = [
        f"{len(own.pooled):,} of the {len(own.pooled) + len(own.levels):,} levels of "
        f"{quoted([own.name])}"
        for own in schema.categories
        if own.pooled
    ]
    if not pooled:
        return []
    by_default = spec.preprocessing.max_levels is None and _unable(spec, text=True)
    message = (
        f'Pooled as "(other)", being the rarest: {", ".join(pooled[:5])}'
        f"{' and more' * (len(pooled) > 5)}. To keep more than {most_levels(spec):,}, raise "
        f"preprocessing.max_levels{f', or use {_ABLE}' if by_default else ''}."
    )
    return [Notice(code="levels_pooled", message=message)]


def _unable(spec: JobSpec, text: bool) -> str | None:
    """Name a model that takes no sparse terms or, if `text`, takes none unasked."""
    for options in [] if isinstance(spec.model, Auto) else spec.models:
        engines = FAMILIES[options.type].engines
        if not any((own.takes_text if text else own.takes_sparse)(options) for own in engines):
            return str(options.type)
    return None


def _check_sparse(spec: JobSpec, features: list[Column]) -> None:
    sparse = [column.name for column in features if column.type == "sparse"]
    if sparse and (unable := _unable(spec, text=False)):
        raise InvalidInput(
            "sparse_not_supported",
            f"This {unable} cannot train on the sparse column {quoted(sparse)}. Use auto, "
            "additive, or a linear type with no solver and no hard margin; or send the table "
            f"written out, which for a LIBSVM file is types={sparse[0]}:number.",
        )
