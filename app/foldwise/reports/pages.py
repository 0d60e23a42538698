"""The two pages. Each is one file with no script, and everything in it is escaped."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import jinja2
import pyarrow as pa

from foldwise.analysis.figures import figure, setting
from foldwise.analysis.plots import Plots
from foldwise.model.answers import CandidateReport, Coefficient, Description, Report
from foldwise.reports.diagnostic_charts import diagnostic_charts
from foldwise.reports.fit_charts import fit_charts
from foldwise.reports.search_charts import best_of, score_of, search_charts
from foldwise.storage.jobs import Job
from foldwise.storage.models import StoredModel

# A table is cut at this many rows, and says where the rest are.
_MOST_ROWS = 20
# As many letters as fit along a chart's axis.
_MOST_LETTERS = 44
_VERDICTS = {
    "good_fit": "Good fit",
    "underfitting": "Underfitting",
    "overfitting": "Overfitting",
    "no_signal": "No signal",
    None: "Not validated",
}


def _settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{setting(value)}" for name, value in params.items())


def _brief(name: object) -> str:
    text = str(name)
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("foldwise.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["most_rows"] = _MOST_ROWS
_TEMPLATES.filters |= {
    "figure": lambda value: "–" if value is None else figure(value),
    "settings": _settings,
    "brief": _brief,
    "grouped": lambda count: f"{round(count, 2):,}",
    "verdict": _VERDICTS.get,
    "score": score_of,
    "moment": lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
}


def report_page(
    model: StoredModel, description: Description, report: Report, plots: Plots, folds: pa.Table
) -> str:
    return _TEMPLATES.get_template("report.html").render(
        model=model,
        description=description,
        report=report,
        folds=folds[:_MOST_ROWS].to_pylist(),
        fold_count=len(folds),
        leaders=_leaders(report),
        terms=_terms(description, report),
        search_charts=list(search_charts(report)),
        fit_charts=list(fit_charts(description, report, plots)),
        diagnostic_charts=list(diagnostic_charts(report)),
    )


def index_page(
    models: Sequence[StoredModel], jobs: Sequence[Job], aliases: Sequence[Any], page: int
) -> str:
    """Each list holds one more than a `page` if older ones follow."""
    template = _TEMPLATES.get_template("index.html")
    return template.render(models=models, jobs=jobs, aliases=aliases, page=page)


def _terms(description: Description, report: Report) -> dict[str, list[Coefficient]]:
    """Return each term in use with its coefficients; the weightiest first, if not all will fit."""
    terms: dict[str, list[Coefficient]] = {}
    for entry in description["coefficients"] or ():
        terms.setdefault(entry["term"], []).append(entry)
    terms = {term: own for term, own in terms.items() if any(entry["value"] for entry in own)}
    if len(terms) <= _MOST_ROWS or "coefficient_path" not in report:
        return terms
    weightiest = ["(intercept)", *(term["term"] for term in report["coefficient_path"]["terms"])]
    return {term: terms[term] for term in weightiest if term in terms} | terms


def _leaders(report: Report) -> list[CandidateReport]:
    """Return each kind of model's best candidate, in the order that they were tried."""
    kinds: dict[Any, list[CandidateReport]] = {}
    for candidate in report["candidates"]:
        kind = candidate["type"], candidate["params"].get("kernel")
        kinds.setdefault(kind, []).append(candidate)
    return [best_of(candidates, report["metric"]) for candidates in kinds.values()]
