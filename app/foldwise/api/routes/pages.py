"""The pages for a browser."""

import base64
import hashlib
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query
from fastapi.responses import HTMLResponse

from foldwise.api.routes.models import ModelInPath
from foldwise.api.service import Services
from foldwise.model.fitted import Model
from foldwise.reports.pages import SCRIPT, Documents, index_page, report_page
from foldwise.storage import files
from foldwise.storage.database import ID_PATTERN
from foldwise.storage.overview import overview

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse)

Before = Annotated[str | None, Query(pattern=ID_PATTERN, description="List those older than this.")]

Search = Annotated[
    str,
    Query(
        max_length=200,
        pattern=r"^[^\x00]*$",
        description="Words of a name, target, type or status.",
    ),
]

_PAGE = 30
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()


def _headers(allowed: str) -> dict[str, str]:
    """Whatever a table's text holds, a page runs none of it, loads nothing and is not framed."""
    return {
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        f"base-uri 'none'; frame-ancestors 'none'; {allowed}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }


@router.get("/")
def home(
    service: Services, q: Search = "", models: Before = None, jobs: Before = None
) -> HTMLResponse:
    """Train a model from a file, follow the jobs, and find the models' reports."""
    found, keyed = overview(service.store, q, _PAGE, models, jobs), bool(service.settings.api_key)
    page = index_page(found, _PAGE, q, {"models": models, "jobs": jobs}, keyed)
    allowed = f"script-src 'sha256-{_SCRIPT_HASH}'; connect-src 'self'; form-action 'self'"
    return HTMLResponse(page, headers=_headers(allowed))


@router.get("/models/{model}/report.html")
def report_html(
    service: Services,
    model: ModelInPath,
    download: Annotated[bool, Query(description="Answer with a file to keep.")] = False,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> HTMLResponse:
    """The report with its charts, as one self-contained page."""
    stored, blobs = service.store.models.resolve(model), service.store.blobs
    description: Any = files.read_document(blobs, stored.id, "description")
    report: Any = files.read_document(blobs, stored.id, "report")
    plots: Any = files.read_document(blobs, stored.id, "plots")
    documents = Documents(description, report, plots, files.read_table(blobs, stored.id, "folds"))
    fitted = Model.from_plain(service.store.models.load(stored))
    page = report_page(stored, fitted, documents, linked="text/html" in accept and not download)
    saved = {"Content-Disposition": f'attachment; filename="{stored.name or stored.id}.html"'}
    return HTMLResponse(page, headers=_headers("form-action 'none'") | (saved if download else {}))
