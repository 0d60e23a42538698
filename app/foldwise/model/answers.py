"""The JSON in which a model and its validation are described. It holds null, never NaN."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from foldwise.core.tasks import Label, Task
from foldwise.errors import Notice
from foldwise.metrics.curves import CalibrationBin, ThresholdPoint
from foldwise.tables.columns import ColumnType

Metrics = dict[str, float | None]
Hyperparameters = dict[str, bool | float | int | str]
Verdict = Literal["good_fit", "underfitting", "overfitting", "no_signal"]
Confidence = Literal["high", "low"]
# Only reports of format 1 have a `local` probe.
ProbeName = Literal["straight", "stepwise", "extended", "additive", "local"]

Coefficient = TypedDict(
    "Coefficient",
    {
        "term": Annotated[str, Field(description="A column, or what is made of it.")],
        "value": Annotated[
            float, Field(description="For one unit; of two classes, for the later.")
        ],
        "class": NotRequired[Annotated[Label, Field(description="Past two classes.")]],
        "std_error": NotRequired[
            Annotated[float | None, Field(description="If there is no penalty.")]
        ],
        "p_value": NotRequired[
            Annotated[float | None, Field(description="If there is no penalty.")]
        ],
    },
)


class Feature(TypedDict):
    name: Annotated[str, Field(description="The column.")]
    type: Annotated[ColumnType, Field(description="How its cells are read.")]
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
    type: Annotated[str, Field(description="The type of model.")]
    task: Annotated[Task, Field(description="What is predicted.")]
    params: Annotated[Hyperparameters, Field(description="The selected hyperparameters.")]
    target: Annotated[str, Field(description="The column predicted.")]
    features: Annotated[list[Feature], Field(description="The columns that it needs.")]
    classes: Annotated[list[Label] | None, Field(description="A classifier's, sorted.")]
    rows: Annotated[int, Field(description="How many it was trained on.")]
    coefficients: Annotated[
        list[Coefficient] | None, Field(description="Of linear terms, in the data's units.")
    ]
    positive_class: NotRequired[
        Annotated[Label, Field(description="Of two: the one that scores speak of.")]
    ]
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
    support_vectors: NotRequired[Annotated[int, Field(description="How many an SVM has.")]]
    margin: NotRequired[
        Annotated[
            float | list[float | None] | None,
            Field(description="An SVM's, on scaled terms; one for each machine."),
        ]
    ]


class ConfusionMatrix(TypedDict):
    """`counts[actual][predicted]`, in the order of `classes`."""

    classes: Annotated[list[Label], Field(description="Sorted.")]
    counts: Annotated[list[list[float]], Field(description="Rows, or their weights.")]


class Evaluation(TypedDict):
    rows: Annotated[int, Field(description="How many were scored.")]
    metrics: Annotated[Metrics, Field(description="Each of the task's.")]
    confusion_matrix: Annotated[ConfusionMatrix | None, Field(description="For classes.")]


class FoldReport(TypedDict):
    fold: Annotated[int, Field(description="Counted from 0.")]
    train_rows: Annotated[int, Field(description="How many it trained on.")]
    validation_rows: Annotated[int, Field(description="How many it held out.")]
    train: Annotated[Metrics, Field(description="The selecting metric, on its training rows.")]
    validation: Annotated[Metrics, Field(description="Every metric, on its held-out rows.")]


class CVReport(TypedDict):
    method: Annotated[str, Field(description="How the folds were cut.")]
    folds: Annotated[int, Field(description="How many in each repeat.")]
    shuffle: Annotated[bool, Field(description="Whether the rows were shuffled.")]
    seed: Annotated[int | None, Field(description="Of the shuffle.")]
    repeats: Annotated[int, Field(description="How often the folds were cut.")]
    column: Annotated[str | None, Field(description="The groups, times or folds.")]


class Selected(TypedDict):
    index: Annotated[int, Field(description="Its place in `candidates`.")]
    rule: Annotated[
        Literal["best", "one_se", "readable"], Field(description="The spec's `select`.")
    ]
    type: Annotated[str, Field(description="Its type of model.")]
    params: Annotated[Hyperparameters, Field(description="Its hyperparameters.")]


class CandidateReport(TypedDict):
    type: Annotated[str, Field(description="Its type of model.")]
    params: Annotated[Hyperparameters, Field(description="Its hyperparameters.")]
    fold_scores: NotRequired[
        Annotated[list[float | None], Field(description="Held out; up to 1,000 folds.")]
    ]
    mean: Annotated[float | None, Field(description="Of its held-out scores.")]
    std_error: Annotated[float | None, Field(description="Of that mean.")]
    train_mean: Annotated[float | None, Field(description="Of its training scores.")]
    pooled: NotRequired[Annotated[float | None, Field(description="If pooled scores selected.")]]
    converged: Annotated[bool, Field(description="If not, it cannot be selected.")]


class PathTerm(TypedDict):
    term: Annotated[str, Field(description="Its name.")]
    values: Annotated[list[float], Field(description="Its weight at each of the path's.")]


class CoefficientPath(TypedDict):
    """The largest weights on scaled terms, at each of a hyperparameter's values."""

    parameter: Annotated[str, Field(description="The one that varies.")]
    values: Annotated[list[float], Field(description="Those that it takes.")]
    terms: Annotated[list[PathTerm], Field(description="The largest.")]


class Stability(TypedDict):
    """The share of folds in which a term's weight is not zero."""

    term: Annotated[str, Field(description="Its name.")]
    kept: Annotated[float, Field(description="From 0 to 1.")]


class CostHistory(TypedDict):
    """The final fit's cost after each of these iterations of gradient descent."""

    iterations: Annotated[list[int], Field(description="Ascending.")]
    costs: Annotated[list[float], Field(description="The objective after each.")]
    learning_rate: Annotated[float, Field(description="The step's size.")]
    stopped_early: Annotated[bool, Field(description="Whether `max_iterations` ended it.")]


class ProbeReport(TypedDict):
    """A quick rival and the model, scored on the same held-out rows.

    `z` is the rival's lead in standard errors.
    """

    probe: Annotated[ProbeName, Field(description="The kind of rival.")]
    rows: Annotated[int, Field(description="How many both were scored on.")]
    score: Annotated[float | None, Field(description="The rival's.")]
    model_score: Annotated[float | None, Field(description="The model's.")]
    z: Annotated[float | None, Field(description="The rival's lead, in standard errors.")]
    clearly_better: Annotated[bool, Field(description="Whether the rival won.")]


class Diagnosis(TypedDict):
    """The verdict is null where no rows were held out."""

    verdict: Annotated[Verdict | None, Field(description="How the model fits.")]
    confidence: Annotated[Confidence | None, Field(description="In the verdict.")]
    reason: Annotated[str, Field(description="The evidence, in words.")]
    advice: Annotated[list[str], Field(description="What to change, the likeliest first.")]
    probes: Annotated[list[ProbeReport], Field(description="The rivals that were tried.")]
    next_spec: NotRequired[
        Annotated[
            dict[str, Any] | None,
            Field(description="The job's spec with the first advised change, for `POST /jobs`."),
        ]
    ]


class LearningPoint(TypedDict):
    rows: Annotated[int, Field(description="How many it trained on.")]
    train: Annotated[float | None, Field(description="The score on those.")]
    validation: Annotated[float | None, Field(description="The held-out score.")]
    std_error: Annotated[float | None, Field(description="Of the held-out score.")]


class LearningCurve(TypedDict):
    """The selected candidate, trained on more and more of each fold's training rows."""

    metric: Annotated[str, Field(description="What the points hold.")]
    points: Annotated[list[LearningPoint], Field(description="From few rows to all.")]
    note: Annotated[str, Field(description="What the curve shows.")]


class BiasVariancePoint(TypedDict):
    params: Annotated[Hyperparameters, Field(description="The candidate's.")]
    error: Annotated[float | None, Field(description="On held-out rows.")]
    variance: Annotated[float | None, Field(description="The part due to the training sample.")]
    bias_squared_plus_noise: Annotated[float | None, Field(description="The rest of the error.")]


class BiasVariance(TypedDict):
    """The points run from simple to flexible along `parameter`, if the search varied any."""

    metric: Annotated[str, Field(description="The error that is split.")]
    parameter: Annotated[str | None, Field(description="The one that varies.")]
    resamples: Annotated[int, Field(description="How many fits each point has.")]
    points: Annotated[list[BiasVariancePoint], Field(description="From simple to flexible.")]
    note: Annotated[str, Field(description="What the study shows.")]


class NestedFold(TypedDict):
    fold: Annotated[int, Field(description="Counted from 0.")]
    type: Annotated[str, Field(description="Of the model selected without it.")]
    params: Annotated[Hyperparameters, Field(description="That model's.")]
    score: Annotated[float | None, Field(description="That model's, on this fold.")]


class NestedCV(TypedDict):
    """What the search selects without each fold, and that candidate's score on the fold."""

    metric: Annotated[str, Field(description="What the scores are.")]
    mean: Annotated[float | None, Field(description="An estimate free of selection's luck.")]
    std_error: Annotated[float | None, Field(description="Of that mean.")]
    folds: Annotated[list[NestedFold], Field(description="The outer ones.")]
    note: Annotated[str, Field(description="What the study shows.")]


class Report(TypedDict):
    task: Annotated[Task, Field(description="What is predicted.")]
    metric: Annotated[str, Field(description="The one that selected the model.")]
    cv: Annotated[CVReport, Field(description="How the folds were cut.")]
    selected: Annotated[Selected, Field(description="The winning candidate.")]
    selected_on: NotRequired[
        Annotated[
            Literal["mean", "pooled"],
            Field(description="Which scores selected: `pooled` where the folds are too small."),
        ]
    ]
    mean: Annotated[Metrics, Field(description="Its held-out scores, over the folds.")]
    std_error: Annotated[Metrics, Field(description="Of those means.")]
    pooled: Annotated[Metrics, Field(description="All held-out rows, scored at once.")]
    baseline: Annotated[Metrics, Field(description="The scores of a constant prediction.")]
    confusion_matrix: Annotated[ConfusionMatrix | None, Field(description="Held out; for classes.")]
    calibration: NotRequired[
        Annotated[
            list[CalibrationBin], Field(description="Held-out rows, in tenths by probability.")
        ]
    ]
    thresholds: NotRequired[
        Annotated[list[ThresholdPoint], Field(description="Held-out rows, at other thresholds.")]
    ]
    test: Annotated[Metrics | None, Field(description="Scores on the test set, if any.")]
    test_rows: Annotated[int | None, Field(description="The test set's size.")]
    test_confusion_matrix: Annotated[ConfusionMatrix | None, Field(description="On the test set.")]
    candidates: Annotated[list[CandidateReport], Field(description="All that were tried.")]
    best_index: Annotated[int, Field(description="The candidate with the best score.")]
    one_se_index: Annotated[int, Field(description="The simplest within a standard error of it.")]
    coefficient_path: NotRequired[
        Annotated[CoefficientPath, Field(description="For a penalised linear model.")]
    ]
    stability: NotRequired[Annotated[list[Stability], Field(description="With an L1 penalty.")]]
    cost_history: NotRequired[Annotated[CostHistory, Field(description="With gradient descent.")]]
    diagnosis: Annotated[Diagnosis, Field(description="The verdict, and what to change.")]
    learning_curve: NotRequired[Annotated[LearningCurve, Field(description="If asked for.")]]
    bias_variance: NotRequired[Annotated[BiasVariance, Field(description="If asked for.")]]
    nested_cv: NotRequired[Annotated[NestedCV, Field(description="If asked for.")]]
    warnings: Annotated[list[Notice], Field(description="What training noticed.")]


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def nullable(scores: Mapping[str, Any]) -> Metrics:
    return {name: number(score) for name, score in scores.items()}
