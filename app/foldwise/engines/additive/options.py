"""What users say of an additive model, and what that means for a table's sources."""

from itertools import product
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from foldwise.core.options import KERNEL, NotEmpty, Options
from foldwise.errors import InvalidInput, quoted
from foldwise.losses import Loss, Squared, Tweedie, log_loss
from foldwise.terms.schema import Schema

MOST_PAIRS = 200
# In nodes: 8 MB for each class.
_LARGEST_SURFACE = 1_000_000
_POWERS = {"poisson": 1.0, "gamma": 2.0}

PairCount = Annotated[int, Field(ge=0, le=MOST_PAIRS, strict=True)]
NamedPair = Annotated[list[str], Field(min_length=2, max_length=2)]


class AdditiveOptions(Options):
    """A penalised curve for each column and a surface for each pair. It needs no grid."""

    type: Literal["additive"]
    pairs: (
        Literal["auto"] | PairCount | Annotated[list[NamedPair], Field(max_length=MOST_PAIRS)]
    ) = Field(
        "auto", description="Those that the rows support, the best so many, or the pairs' columns."
    )
    kernel: StrictBool | Annotated[list[StrictBool], NotEmpty] = Field(
        False, description="Add a kernel part for what curves and pairs miss. A list tries both."
    )
    loss: Literal["squared", "poisson", "gamma", "tweedie"] = Field(
        "squared", description="For a number; all but `squared` have a log link."
    )
    power: float | None = Field(None, ge=1, le=2, description="For `tweedie`; 1.5 if left out.")
    hyperparameters = (KERNEL,)

    @model_validator(mode="after")
    def _power_is_for_tweedie(self) -> Self:
        if self.power is not None and self.loss != "tweedie":
            raise ValueError(f"power needs the loss tweedie, not {self.loss}")
        return self

    @property
    def has_kernel(self) -> bool:
        return any(self.axes()["kernel"] or ())

    @property
    def paired_columns(self) -> set[str]:
        return set().union(*self.pairs) if isinstance(self.pairs, list) else set()

    def minimises(self, classes: int) -> Loss:
        if self.loss == "squared":
            return log_loss(classes) if classes else Squared()
        if classes:
            raise InvalidInput(
                "task_mismatch",
                f"The loss {self.loss} is for a number, but the target has {classes} classes. "
                "Remove loss, or set task to regression.",
            )
        return Tweedie(_POWERS.get(self.loss) or self.power or 1.5)

    def source_pairs(self, schema: Schema) -> list[tuple[int, int]]:
        """Return the named pairs as places among the numbers and categories."""
        named = self.pairs if isinstance(self.pairs, list) else []
        pairs = []
        for first, second in named:
            crossed = product(_sources(first, schema), _sources(second, schema))
            own = [(min(pair), max(pair)) for pair in crossed if pair[0] != pair[1]]
            _check_pair(first, second, own, schema)
            pairs += own
        return list(dict.fromkeys(pairs))


def _sources(name: str, schema: Schema) -> list[int]:
    """A date's name stands for all that is taken of it."""
    sources = [*schema.numbers, *schema.categories]
    exact = [place for place, source in enumerate(sources) if source.name == name]
    found = exact or [p for p, own in enumerate(sources) if schema.columns[own.column].name == name]
    if not found:
        raise InvalidInput(
            "invalid_pairs",
            f'model.pairs names "{name}", which is no number, category or date among the '
            f"features: {quoted([source.name for source in sources])}.",
        )
    return found


def _check_pair(first: str, second: str, pairs: list[tuple[int, int]], schema: Schema) -> None:
    if not pairs:
        raise InvalidInput(
            "invalid_pairs", f'model.pairs joins "{first}" to itself. Its curve is there already.'
        )
    sizes = [1] * len(schema.numbers) + [category.size for category in schema.categories]
    if (cells := max(sizes[a] * sizes[b] for a, b in pairs)) > _LARGEST_SURFACE:
        raise InvalidInput(
            "invalid_pairs",
            f'"{first}" and "{second}" have {cells:,} pairs of levels, past the limit of '
            f"{_LARGEST_SURFACE:,}. Lower preprocessing.max_levels, or remove the pair.",
        )
