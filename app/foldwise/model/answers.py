"""The JSON in which a model and its validation are described. It holds null, never NaN."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from foldwise.core.tasks import Label, Task
from foldwise.errors import Notice
from foldwise.metrics.curves import CalibrationBin, ThresholdPoint
from foldwise.tables.columns import ColumnType

Metrics = dict[str, float | None]
Hyperparameters = dict[str, float | int | str]
Verdict = Literal["good_fit", "underfitting", "overfitting", "no_signal"]
Confidence = Literal["high", "low"]
# Only reports of format 1 have a `local` probe.
ProbeName = Literal["straight", "stepwise", "extended", "additive", "local"]

Coefficient = TypedDict(
    "Coefficient",
    {
        "term": str,
        "value": float,
        "class": NotRequired[Label],
        "std_error": NotRequired[float | None],
        "p_value": NotRequired[float | None],
    },
)


class Feature(TypedDict):
    name: str
    type: ColumnType
    first_index: NotRequired[
        Annotated[int, Field(description="Of a sparse column: a matrix's first column has it.")]
    ]


class TermImportance(TypedDict):
    term: Annotated[str, Field(description="A word or a pair, as `review:not good`, or `x17`.")]
    value: Annotated[float, Field(description="Its share among all its column's terms.")]


class Importance(TypedDict):
    column: Annotated[str, Field(description="A feature.")]
    value: Annotated[float, Field(description="Its share of what moves the model's score.")]
    terms: NotRequired[
        Annotated[list[TermImportance], Field(description="A text or sparse column's foremost.")]
    ]


class Description(TypedDict):
    type: str
    task: Task
    params: Hyperparameters
    target: str
    features: list[Feature]
    classes: list[Label] | None
    rows: int
    coefficients: list[Coefficient] | None
    positive_class: NotRequired[Label]
    threshold: NotRequired[
        Annotated[float, Field(description="The probability from which the positive is predicted.")]
    ]
    costs: NotRequired[Annotated[dict[str, float], Field(description="Those of the job's spec.")]]
    importance: NotRequired[
        Annotated[list[Importance], Field(description="Each feature once, the largest first.")]
    ]
    pairs: NotRequired[
        Annotated[list[list[str]], Field(description="An additive model's surfaces, by column.")]
    ]
    degrees_of_freedom: NotRequired[
        Annotated[
            float, Field(description="Effective, of an additive model's curves and surfaces.")
        ]
    ]
    support_vectors: NotRequired[int]
    margin: NotRequired[float | list[float | None] | None]


class ConfusionMatrix(TypedDict):
    """`counts[actual][predicted]`, in the order of `classes`."""

    classes: list[Label]
    counts: list[list[float]]


class Evaluation(TypedDict):
    rows: int
    metrics: Metrics
    confusion_matrix: ConfusionMatrix | None


class FoldReport(TypedDict):
    fold: int
    train_rows: int
    validation_rows: int
    train: Metrics
    validation: Metrics


class CVReport(TypedDict):
    method: str
    folds: int
    shuffle: bool
    seed: int | None
    repeats: int
    column: str | None


class Selected(TypedDict):
    index: int
    rule: Literal["best", "one_se"]
    type: str
    params: Hyperparameters


class CandidateReport(TypedDict):
    type: str
    params: Hyperparameters
    fold_scores: NotRequired[list[float | None]]
    mean: float | None
    std_error: float | None
    train_mean: float | None
    pooled: NotRequired[float | None]
    converged: bool


class PathTerm(TypedDict):
    term: str
    values: list[float]


class CoefficientPath(TypedDict):
    """The largest weights on scaled terms, at each of a hyperparameter's values."""

    parameter: str
    values: list[float]
    terms: list[PathTerm]


class Stability(TypedDict):
    """The share of folds in which a term's weight is not zero."""

    term: str
    kept: float


class CostHistory(TypedDict):
    """The final fit's cost after each of these iterations of gradient descent."""

    iterations: list[int]
    costs: list[float]
    learning_rate: float
    stopped_early: bool


class ProbeReport(TypedDict):
    """A quick rival and the model, scored on the same held-out rows.

    `z` is the rival's lead in standard errors.
    """

    probe: ProbeName
    rows: int
    score: float | None
    model_score: float | None
    z: float | None
    clearly_better: bool


class Diagnosis(TypedDict):
    """The verdict is null where no rows were held out."""

    verdict: Verdict | None
    confidence: Confidence | None
    reason: str
    advice: list[str]
    probes: list[ProbeReport]
    next_spec: NotRequired[
        Annotated[
            dict[str, Any] | None,
            Field(description="The job's spec with the first advised change, for `POST /jobs`."),
        ]
    ]


class LearningPoint(TypedDict):
    rows: int
    train: float | None
    validation: float | None
    std_error: float | None


class LearningCurve(TypedDict):
    """The selected candidate, trained on more and more of each fold's training rows."""

    metric: str
    points: list[LearningPoint]
    note: str


class BiasVariancePoint(TypedDict):
    params: Hyperparameters
    error: float | None
    variance: float | None
    bias_squared_plus_noise: float | None


class BiasVariance(TypedDict):
    """The points run from simple to flexible along `parameter`, if the search varied any."""

    metric: str
    parameter: str | None
    resamples: int
    points: list[BiasVariancePoint]
    note: str


class NestedFold(TypedDict):
    fold: int
    type: str
    params: Hyperparameters
    score: float | None


class NestedCV(TypedDict):
    """What the search selects without each fold, and that candidate's score on the fold."""

    metric: str
    mean: float | None
    std_error: float | None
    folds: list[NestedFold]
    note: str


class Report(TypedDict):
    task: Task
    metric: str
    cv: CVReport
    selected: Selected
    selected_on: NotRequired[
        Annotated[
            Literal["mean", "pooled"],
            Field(description="Which scores selected: `pooled` where the folds are too small."),
        ]
    ]
    mean: Metrics
    std_error: Metrics
    pooled: Metrics
    baseline: Metrics
    confusion_matrix: ConfusionMatrix | None
    calibration: NotRequired[
        Annotated[
            list[CalibrationBin], Field(description="Held-out rows, in tenths by probability.")
        ]
    ]
    thresholds: NotRequired[
        Annotated[list[ThresholdPoint], Field(description="Held-out rows, at other thresholds.")]
    ]
    test: Metrics | None
    test_rows: int | None
    test_confusion_matrix: ConfusionMatrix | None
    candidates: list[CandidateReport]
    best_index: int
    one_se_index: int
    coefficient_path: NotRequired[CoefficientPath]
    stability: NotRequired[list[Stability]]
    cost_history: NotRequired[CostHistory]
    diagnosis: Diagnosis
    learning_curve: NotRequired[LearningCurve]
    bias_variance: NotRequired[BiasVariance]
    nested_cv: NotRequired[NestedCV]
    warnings: list[Notice]


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def nullable(scores: Mapping[str, Any]) -> Metrics:
    return {name: number(score) for name, score in scores.items()}
