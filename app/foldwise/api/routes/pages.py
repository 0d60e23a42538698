"""The pages for a browser."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from foldwise.api.routes.models import ModelInPath
from foldwise.api.service import Services
from foldwise.reports.pages import index_page, report_page
from foldwise.storage import files
from foldwise.storage.database import ID_PATTERN

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse)

Before = Annotated[str | None, Query(pattern=ID_PATTERN, description="List those older than this.")]

_PAGE = 30
_HEADERS = {
    # Whatever a table's text holds, a page runs nothing, loads nothing and is framed by no one.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@router.get("/")
def home(service: Services, models: Before = None, jobs: Before = None) -> HTMLResponse:
    """The newest models and jobs, with links to their reports."""
    store = service.store
    newest = store.models.newest(_PAGE + 1, models)
    aliases = store.models.aliases([model.id for model in newest])
    page = index_page(newest, store.jobs.newest(_PAGE + 1, jobs), aliases, _PAGE)
    return HTMLResponse(page, headers=_HEADERS)


@router.get("/models/{model}/report.html")
def report_html(service: Services, model: ModelInPath) -> HTMLResponse:
    """The report with its charts, as one self-contained page."""
    stored, blobs = service.store.models.resolve(model), service.store.blobs
    description: Any = files.read_document(blobs, stored.id, "description")
    report: Any = files.read_document(blobs, stored.id, "report")
    plots: Any = files.read_document(blobs, stored.id, "plots")
    folds = files.read_table(blobs, stored.id, "folds")
    return HTMLResponse(report_page(stored, description, report, plots, folds), headers=_HEADERS)
