"""A trained model's page, without a server."""

import html
import re

import orjson

from foldwise.model.fitted import Model
from foldwise.reports.pages import Documents, report_page
from foldwise.storage.models import StoredModel


def page_of(trained):
    documents = [trained.description, trained.report, trained.plots]
    stored = orjson.loads(orjson.dumps(documents, option=orjson.OPT_SERIALIZE_NUMPY))
    listed, model = (
        StoredModel("m_1", None, None, "job_1", "", {}, 0),
        Model.from_plain(trained.model),
    )
    return report_page(listed, model, Documents(*stored, trained.folds), linked=False)


def words_of(markup):
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup.replace("<wbr>", ""))).split())


def card(page, title):
    """The markup of the first card with this title."""
    return page.partition(f"<h3>{html.escape(title)}</h3>")[2].partition("</figure>")[0]


def rows_of(markup):
    rows = re.findall("<tr.*?</tr>", markup, re.DOTALL)
    return [[words_of(cell) for cell in re.findall("<t[hd][ >].*?</t[hd]>", row)] for row in rows]
