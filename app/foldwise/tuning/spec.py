"""A job as users write it."""

import functools
import operator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from foldwise.core.options import NonNegative, NotEmpty, Options, Positive, Share, Strict
from foldwise.core.tasks import Task
from foldwise.families import FAMILIES
from foldwise.metrics.definitions import METRICS
from foldwise.terms.base import Scale, Transform

Diagnostic = Literal["learning_curve", "bias_variance", "nested_cv"]
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"


class Auto(Options):
    """Compare the families and grids that suit the table's size and target."""

    type: Literal["auto"]


if TYPE_CHECKING:
    OneModel = Options
    AnyModel = Options
    _Written = Options
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]
    _FAMILIES = functools.reduce(operator.or_, (family.options for family in FAMILIES.values()))
    OneModel = Annotated[_FAMILIES, Field(discriminator="type")]
    AnyModel = Annotated[_FAMILIES | Auto, Field(discriminator="type")]
    _Name = Literal[tuple(FAMILIES)]
    _Written = AnyModel | _Name | Literal["auto"] | list[OneModel | _Name]


def _spelled_out(model: Any) -> Any:
    """Read a bare name, such as "lasso", as that type with its defaults."""
    if isinstance(model, list):
        return [{"type": one} if isinstance(one, str) else one for one in model]
    return {"type": model} if isinstance(model, str) else model


Models = Annotated[
    Annotated[AnyModel, Tag("[one]")]
    | Annotated[list[OneModel], Field(min_length=1, max_length=100), Tag("[list]")],
    Discriminator(lambda value: "[list]" if isinstance(value, list) else "[one]"),
    BeforeValidator(_spelled_out, json_schema_input_type=_Written),
]


class Preprocessing(Strict):
    scale: Scale = Field("standard", description="How numbers are scaled; `minmax` is to [-1, 1].")
    transforms: dict[str, list[Transform]] = Field(
        default={}, description="Further terms for number columns."
    )
    target: Literal["log"] | None = Field(
        None, description="Fit the logarithm; errors and predictions keep the target's units."
    )
    max_levels: int | None = Field(
        None,
        ge=2,
        le=100_000,
        description="Past this many levels, the rarest are pooled: 10,000 if left out, or "
        "100 where terms must be dense.",
    )


class CVSpec(Strict):
    method: Literal["kfold", "loo", "group", "time", "column", "none"] = Field(
        "kfold", description="Left out, it is kfold that keeps copies of a row together."
    )
    folds: int | None = Field(None, ge=2, description="5 for kfold, group and time.")
    shuffle: bool | None = Field(None, description="True for kfold, false for group.")
    seed: Seed | None = Field(None, description="0 where rows are shuffled.")
    repeats: int = Field(1, ge=1, le=100, description="How often to cut fresh folds, for kfold.")
    column: str | None = Field(None, description="The groups, times or fold numbers.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        method = self.method
        if method in ("group", "column") and self.column is None:
            raise ValueError(f"method {method} needs cv.column")
        if method not in ("group", "time", "column") and self.column is not None:
            raise ValueError("cv.column needs the method group, time or column")
        if method not in ("kfold", "group", "time") and self.folds is not None:
            raise ValueError(f"method {method} takes no cv.folds")
        if method not in ("kfold", "group") and self.shuffle:
            raise ValueError(f"method {method} cannot shuffle")
        if self.repeats > 1 and (method != "kfold" or self.shuffle is False):
            raise ValueError("cv.repeats needs shuffled kfold, or every repeat would be the same")
        return self

    def resolved(self) -> Self:
        shuffle = self.method == "kfold" if self.shuffle is None else self.shuffle
        folds = (self.folds or 5) if self.method in ("kfold", "group", "time") else None
        seed = (self.seed or 0) if shuffle else None
        return self.model_copy(update={"folds": folds, "shuffle": shuffle, "seed": seed})


class TestSpec(Strict):
    """Rows that influence neither tuning nor the final fit."""

    fraction: float | None = Field(
        None, gt=0, lt=1, description="The share of the table's rows to hold back."
    )
    seed: Seed = Field(0, description="Chooses those rows.")
    dataset: str | None = Field(None, description="A stored table's id, in place of `fraction`.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.fraction is None) == (self.dataset is None):
            raise ValueError("give either test.fraction or test.dataset")
        return self


class CostsSpec(Strict):
    """What each kind of mistake costs, in any one unit."""

    false_positive: Positive = Field(description="Wrongly predicting `positive_class`.")
    false_negative: Positive = Field(description="Missing a row of `positive_class`.")


class JobSpec(Strict):
    dataset: str | None = Field(None, description="A stored table's id.")
    target: str = Field(description="The column to predict.")
    name: str | None = Field(
        None, pattern=NAME_PATTERN, description="The model becomes this name's next version."
    )
    features: Annotated[list[str], NotEmpty] | None = Field(
        None, description="The columns to use; else all that are usable."
    )
    exclude: list[str] = Field([], description="Columns to leave out.")
    task: Task | None = Field(None, description="Else the model type's, or what suits the target.")
    model: Models = Field(
        Auto(type="auto"),
        description="A type, with any hyperparameters, or a list of them to compare.",
    )
    preprocessing: Preprocessing = Field(Preprocessing(), description="How columns become terms.")
    cv: CVSpec = Field(CVSpec(), description="How rows are cut into folds.")
    test: TestSpec | None = Field(None, description="Rows to hold back for a final score.")
    metric: MetricName | None = Field(
        None, description="What selects the winner; else the type's own."
    )
    select: Literal["best", "one_se", "readable"] = Field(
        "best",
        description="The best score; the simplest of its type within a standard error of it; or, "
        "the default under `auto`, the easiest to read unless another is clearly better.",
    )
    weights: str | None = Field(None, description="A column that acts as repeated rows.")
    exposure: str | None = Field(
        None, description="A column that multiplies the expected value, under a log link."
    )
    offset: str | None = Field(None, description="A column that is added to the linear score.")
    penalty_factors: dict[str, NonNegative] = Field(
        default={}, description="Multiplies the penalty on a column's terms; 0 removes it."
    )
    monotone: dict[str, Literal["increasing", "decreasing"]] = Field(
        default={}, description="The way that the prediction must move as a number column rises."
    )
    class_weight: Literal["balanced"] | dict[str, Positive] | None = Field(
        None, description="Weighs the classes in fits: equally, or by label."
    )
    positive_class: str | bool | int | float | None = Field(
        None, description="The class that two-class scores speak of; else the rarer."
    )
    threshold: Share | None = Field(
        None, description="For two classes: the probability from which the positive is predicted."
    )
    costs: CostsSpec | None = Field(
        None, description="Sets the threshold of least expected cost, and adds the metric `cost`."
    )
    diagnostics: list[Diagnostic] = Field([], description="Further studies for the report.")
    timeout_seconds: float = Field(
        3600, gt=0, le=30 * 86_400, description="The most training time, over all workers."
    )
    inferred: list[Literal["task", "cv.method"]] = Field(
        default=[], description="Filled in by the service: the fields that it chose itself."
    )

    @model_validator(mode="after")
    def _name_is_no_id(self) -> Self:
        if self.name and self.name.startswith("m_"):
            raise ValueError(f'name "{self.name}" would read as a model id: drop the leading m_')
        return self

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if self.costs and self.threshold is not None:
            raise ValueError("costs sets the threshold, so give either threshold or costs")
        if self.metric and METRICS[self.metric].needs_costs and not self.costs:
            raise ValueError('metric cost needs costs: {"false_positive": 1, "false_negative": 10}')
        return self

    @property
    def extras(self) -> frozenset[str]:
        """Which of the fields that only some model types accept are given."""
        given = {"penalty_factors": self.penalty_factors, "monotone": self.monotone}
        offset = self.offset is not None or self.exposure is not None
        return frozenset(name for name, used in {"offset": offset, **given}.items() if used)

    @property
    def models(self) -> list[Any]:
        """One for each search."""
        given = self.model if isinstance(self.model, list) else [self.model]
        return [variant for options in given for variant in options.variants()]
