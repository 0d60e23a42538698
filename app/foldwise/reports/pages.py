"""The two pages. Each is one file, in which all text is escaped; a report has no script."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2
import pyarrow as pa
from markupsafe import Markup

from foldwise.analysis.figures import figure, setting
from foldwise.analysis.plots import Plots
from foldwise.model.answers import CandidateReport, Description, Report
from foldwise.model.fitted import Model
from foldwise.reports.coefficients import MOST_ROWS, Coefficients
from foldwise.reports.decision_charts import decision_charts
from foldwise.reports.diagnostic_charts import diagnostic_charts
from foldwise.reports.effect_charts import effect_charts
from foldwise.reports.fit_charts import fit_charts
from foldwise.reports.search_charts import best_of, score_of, search_charts
from foldwise.reports.summary import factor, headline, key_figures, percent, rounded
from foldwise.storage.models import StoredModel
from foldwise.storage.overview import Overview

SCRIPT = files("foldwise.reports").joinpath("templates/index.js").read_text("utf-8")
_MOST_CLASSES = 30
_VERDICTS = {
    "good_fit": "Good fit",
    "underfitting": "Underfitting",
    "overfitting": "Overfitting",
    "no_signal": "No signal",
    None: "Not validated",
}


def _settings(params: Mapping[str, Any]) -> str:
    """A switch is named if it is on. It only allows its part, which a fit may do without."""
    named = [f"{name} part allowed" for name, value in params.items() if value is True]
    values = ((name, value) for name, value in params.items() if not isinstance(value, bool))
    return ", ".join(
        named + [f"{name}\N{NO-BREAK SPACE}{setting(value)}" for name, value in values]
    )


def _breakable(name: object) -> Markup:
    """Let a long name wrap between its words."""
    return Markup("<wbr>").join(re.split("(?<=[_=*])", str(name)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("foldwise.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"most_rows": MOST_ROWS, "most_classes": _MOST_CLASSES}
_TEMPLATES.filters |= {
    "figure": lambda value: "–" if value is None else figure(value),
    "settings": _settings,
    "percent": percent,
    "rounded": rounded,
    "factor": factor,
    "breakable": _breakable,
    "query": lambda fields: urlencode({name: value for name, value in fields.items() if value}),
    "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "grouped": lambda count: f"{round(count, 2):,}",
    "verdict": _VERDICTS.get,
    "score": score_of,
    "moment": lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
}


class Documents(NamedTuple):
    """What is kept beside a model."""

    description: Description
    report: Report
    plots: Plots
    folds: pa.Table


def report_page(stored: StoredModel, model: Model, documents: Documents, linked: bool) -> str:
    """Only a `linked` page leads back to the service: in a saved one, the links would be dead."""
    description, report, plots, folds = documents
    coefficients = Coefficients(model, description)
    return _TEMPLATES.get_template("report.html").render(
        model=stored,
        linked=linked,
        description=description,
        report=report,
        link="link" if model.log_link else "target" if model.target.log else None,
        offsets=model.schema.offsets,
        kernel_part=model.explainer is not None and () in model.explainer.parts,
        headline=headline(description, report),
        figures=key_figures(report),
        effects=model.explainer and effect_charts(model, description),
        coefficients=coefficients,
        folds=folds[:MOST_ROWS].to_pylist(),
        fold_count=len(folds),
        leaders=_leaders(report),
        search_charts=[*search_charts(report), *coefficients.path(report)],
        fit_charts=list(fit_charts(description, report, plots)),
        decision_charts=list(decision_charts(description, report)),
        diagnostic_charts=list(diagnostic_charts(report)),
    )


def index_page(
    found: Overview, page: int, search: str, before: Mapping[str, str | None], keyed: bool
) -> str:
    """`before` holds the ids below which the `models` and the `jobs` are listed."""
    return _TEMPLATES.get_template("index.html").render(
        found=found, page=page, search=search, before=before, keyed=keyed, script=Markup(SCRIPT)
    )


def _leaders(report: Report) -> list[CandidateReport]:
    """Return each kind of model's best candidate, in the order that they were tried."""
    kinds: dict[Any, list[CandidateReport]] = {}
    for candidate in report["candidates"]:
        kind = candidate["type"], candidate["params"].get("kernel")
        kinds.setdefault(kind, []).append(candidate)
    return [best_of(candidates, report["metric"]) for candidates in kinds.values()]
