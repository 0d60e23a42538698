"""Random tables, written in random dialects by Python's own csv module, read back."""

import csv
import datetime
import gzip
import io

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.tables.support import stored

WORDS = ["red", "Zürich", "New York", "a,b", "c;d", "e|f", 'the "end"', '"', "two\nlines", "t\tab"]
VALUES = {
    "number": st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
    "category": st.sampled_from(WORDS),
    "boolean": st.booleans(),
    "datetime": st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)).map(
        lambda day: datetime.datetime(day.year, day.month, day.day)
    ),
}
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "marks": st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
        "date": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"]),
        "gap": st.sampled_from(["", "NA", "#N/A"]),
        "title": st.booleans(),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "pack": st.sampled_from([bytes, gzip.compress]),
    }
)


@st.composite
def tables(draw):
    """The first column has no gaps, since a row of nothing else is dropped."""
    rows = draw(st.integers(2, 30))
    columns = {}
    for place, kind in enumerate(draw(st.lists(st.sampled_from(list(VALUES)), min_size=2))[:6]):
        cells = VALUES[kind] | st.none() if place else VALUES[kind]
        rest = draw(st.lists(cells, min_size=rows - 1, max_size=rows - 1))
        columns[f"{kind} {place}"] = [*rest, draw(VALUES[kind])]
    return columns


def spelled(cell, kind, dialect):
    if cell is None:
        return "" if kind == "category" else dialect["gap"]
    if kind == "number":
        thousands, decimal = dialect["marks"]
        return f"{cell:,.2f}".translate({ord(","): thousands, ord("."): decimal})
    return cell.strftime(dialect["date"]) if kind == "datetime" else str(cell)


def as_file(columns, dialect):
    rows = [["Quarterly figures"], []] * dialect["title"] + [list(columns)]
    cells = ([spelled(c, name.split()[0], dialect) for c in own] for name, own in columns.items())
    lines = []
    for row in [*rows, *zip(*cells, strict=True)]:
        line = io.StringIO()
        csv.writer(line, delimiter=dialect["delimiter"], quoting=dialect["quoting"]).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + dialect["line_end"])
    return dialect["pack"]("".join(lines).encode(dialect["encoding"]))


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(columns=tables(), dialect=DIALECTS)
def test_a_table_survives_any_dialect(small_batches, columns, dialect):
    content = as_file(columns, dialect)
    table = stored(content, day_first=True, missing=())
    assert table.cells == columns
    assert table.read_again(content) == columns
