"""Finding the table in a delimited file or a sheet."""

import csv
import io

import pytest

from tests.tables.support import refusal, stored, workbook

HEADER = "city,area,price\n"
BODY = "Paris,12,1.5\nKöln,30,2.25\nParis,44,3\nRome,7,4\nRome,9,0.5\n"
CLEAN = HEADER + BODY
IMPORT_IDS = ",".join(['"{""ImportId"":""Q""}"'] * 3)
CELLS = {
    "city": ["Paris", "Köln", "Paris", "Rome", "Rome"],
    "area": [12, 30, 44, 7, 9],
    "price": [1.5, 2.25, 3, 4, 0.5],
}
SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "continental": CLEAN.replace(",", ";").replace(".", ","),
    "aligned": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces_and_a_tab": "".join(
        '"{}"\t{}   {}\n'.format(*line.split(",")) for line in CLEAN.splitlines()
    ),
    "declared": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "old_mac": CLEAN.replace("\n", "\r"),
    "no_last_line_end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "spaces_before_quotes": '"' + CLEAN.rstrip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "single_quotes": "'" + CLEAN.rstrip().replace(",", "','").replace("\n", "'\n'") + "'",
    "blank_rows": "\n" * 200 + CLEAN.replace("Köln", "\n,,\n  \n , ,\nKöln") + ",,\n,,\n\n",
    "empty_columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator_after_data": HEADER + BODY.replace("\n", ",\n"),
    "separator_after_header": HEADER.replace("\n", ",\n") + BODY,
    "commented_header": "# " + CLEAN,
}
SET_ASIDE = {
    "title": "Sales report,,\n,,\n" + CLEAN,
    "bare_title": "Sales report\n" + CLEAN,
    "details": "Source,ERP\nExported,2024-01-01\n\n" + CLEAN,
    "close_details": "Source,ERP,\nExported,2024-01-01,\n" + CLEAN,
    "comments": "# made by x, y, z\n# units: none\n" + CLEAN,
    "many_comments": "# note\n" * 500 + CLEAN,
    "comment_within": CLEAN.replace("Köln", "# checked\nKöln"),
    "groups": ",Measures,\n" + CLEAN,
    "units": HEADER + ",m²,EUR\n" + BODY,
    "survey": f"{HEADER}Where?,1. How large?,Price\n{IMPORT_IDS}\n{BODY}",
    "labels_and_units": HEADER + "City,Floor area,Price\n,m²,EUR\n" + BODY,
    "joined": CLEAN.replace("Rome,7", HEADER + "Rome,7"),
    "joined_with_marks": CLEAN.replace("Rome,7", '\ufeff"city","area","price"\r\nRome,7'),
    "joined_with_titles": ("Report\n" + CLEAN).replace("Rome,7", f"Report\n{HEADER}Rome,7"),
    "totals": CLEAN + "Total,102,11.25\n",
    "footnote": CLEAN + ",,\nSource: land registry,,\n",
    "fence": "```csv\n" + CLEAN + "```\n",
}


def as_sheet(text):
    return workbook(data=[[cell or None for cell in row] for row in csv.reader(io.StringIO(text))])


@pytest.mark.parametrize("name", SAME)
def test_dialects_give_the_clean_table(name):
    table = stored(SAME[name])
    assert (table.cells, table.warnings) == (CELLS, {})


@pytest.mark.parametrize("name", SET_ASIDE)
def test_what_is_not_data_is_set_aside_with_a_warning(name):
    table = stored(SET_ASIDE[name])
    assert (table.cells, list(table.warnings)) == (CELLS, ["rows_set_aside"])
    assert table.read_again(SET_ASIDE[name]) == CELLS


@pytest.mark.parametrize("dashes", [",-,-", "-----,----,===="])
def test_dashes_under_the_names_are_no_row(dashes):
    table = stored(f"{HEADER}{dashes}\n{BODY}")
    assert (table.cells, list(table.warnings)) == (CELLS, ["rows_set_aside"])
    assert table.read_again(f"{HEADER}{dashes}\n{BODY}") == CELLS


def test_dashes_are_gaps_in_the_only_row_to_predict():
    assert stored(CLEAN).read_again(f"{HEADER},-,-\n") == {name: [None] for name in CELLS}


@pytest.mark.parametrize(
    "name", ["title", "details", "groups", "units", "joined", "totals", "footnote"]
)
def test_a_sheet_is_tidied_as_a_csv_file_is(name):
    table = stored(as_sheet(SET_ASIDE[name]))
    assert (table.cells, list(table.warnings)) == (CELLS, ["rows_set_aside"])


@pytest.mark.parametrize("label", ["", "Итого"])
def test_sums_with_no_known_label_are_not_trained_on_but_are_answered(label):
    table = stored(text := f"{CLEAN}\n{label},102,11.25\n")
    assert (table.cells, list(table.warnings)) == (CELLS, ["rows_set_aside"])
    assert table.read_again(text)["area"] == [*CELLS["area"], 102]


@pytest.mark.parametrize("start", [",", "Unnamed: 0,"])
def test_an_index_column_is_set_aside(start):
    table = stored(start + HEADER + "".join(f"{n},{r}\n" for n, r in enumerate(BODY.splitlines())))
    assert (table.cells, list(table.warnings)) == (CELLS, ["index_column"])


def test_a_frame_that_was_saved_twice_has_two_indexes():
    assert stored(",Unnamed: 0,x\n0,7,1.5\n1,3,2\n").cells == {"x": [1.5, 2]}


def test_r_leaves_its_row_names_out_of_the_header():
    assert stored('"x" "y"\n"1" 2.5 7\n"2" 3.5 8\n').cells == {"x": [2.5, 3.5], "y": [7, 8]}


def test_an_unnamed_column_of_data_is_kept():
    table = stored(",y\n2024-01-01,1\n2024-01-02,2\n")
    assert table.types == {"column_1": "datetime", "y": "number"}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("firm,sales\nShell,5\nBP,7\nTotal,4\n", ["Shell", "BP", "Total"]),
        ("x,y\n1,2\n1,2\n1,2\n1,2\n4,8\n", [1, 1, 1, 1, 4]),
        ("colour,y\n#ff0000,1\n#00ff00,2\n", ["#ff0000", "#00ff00"]),
        ("#,y\n1,1\n2,2\n", [1, 2]),
        ("[id],[y]\n1,1\n2,2\n", [1, 2]),
        ("x,y\nNA,NA\n1,2\n", [None, 1]),
        ("a,b\nred,small\nblue,\n", ["red", "blue"]),
        ("price\n1,5\n2,25\n", [1.5, 2.25]),
        ("home town\nNew York\nSan Jose\n", ["New York", "San Jose"]),
        ('size,y\n5" pipe,1\n"a ""b""\nc",2\n', ['5" pipe', 'a "b"\nc']),
        ('size,y\n"say \\"hi\\", ok",1\nb,2\n', ['say "hi", ok', "b"]),
        ("phone\ty\n55 12 34\t1\n55 43 21\t2\n", ["55 12 34", "55 43 21"]),
        ("net sum\ty\n1 234\t1\n5 678\t2\n", [1234, 5678]),
        ("tags,y\na;b,1\nc;d,2\n", ["a;b", "c;d"]),
        ("country,2020,2021\nChad,5,3\nPeru,7,2\n", ["Chad", "Peru"]),
        ("x,2020-01,2020-02\nA,1,5\nB,2,6\n", ["A", "B"]),
        ("# x y\n1.5 2\n3 4\n", [1.5, 3]),
        ("0,1,2\n0.5,1.5,2\n", [0.5]),
    ],
)
def test_data_that_only_looks_like_something_else_is_kept(text, first):
    assert next(iter(stored(text).cells.values())) == first


def test_no_header():
    table = stored(BODY)
    assert table.cells == dict(
        zip(["column_1", "column_2", "column_3"], CELLS.values(), strict=True)
    )
    assert "header=true" in table.warnings["no_header"]
    assert list(stored(BODY, header=True).cells) == ["Paris", "12", "1.5"]
    assert stored("a,b\nc,d\n", header=False).cells == {
        "column_1": ["a", "c"],
        "column_2": ["b", "d"],
    }


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("row", ["Oslo,1", "Oslo,1,2,3", "Oslo"])
@pytest.mark.parametrize("line", [2, 4, 7])
def test_a_ragged_row_is_named_by_its_line(row, line, end):
    lines = CLEAN.splitlines()
    lines.insert(line - 1, row)
    error = refusal(end.join(lines))
    assert (error.code, error.detail.split()[1]) == ("ragged_row", str(line))


@pytest.mark.usefixtures("small_batches")
def test_line_numbers_count_titles_blank_lines_and_breaks_within_cells():
    text = "Title\n\n" + HEADER + '"two\nlines",1,2\n\n' * 100 + "Oslo,1\n" + BODY
    assert refusal(text).detail.startswith("Line 304 ")


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("label", ["Total", ""])
def test_totals_below_a_long_table(label):
    table = stored(HEADER + BODY * 100 + f"{label},10200,1125\n")
    assert (table.description["rows"], list(table.warnings)) == (500, ["rows_set_aside"])


def test_a_short_header_is_not_taken_for_a_title():
    assert refusal("city,area\n" + BODY).code == "ragged_row"


@pytest.mark.parametrize("rest", ["3,c\n4,d\n", '3,c\n4,"d\n5,e\n', '3,c\n4,"d"\n'])
def test_a_stray_quote_does_not_swallow_rows(rest):
    error = refusal('y,note\n1,a\n2,"b\n' + rest)
    assert (error.code, "line 3" in error.detail) == ("unclosed_quote", True)


def test_two_columns_of_one_name():
    assert 'Columns 1 and 3 are both named "a"' in refusal("a,b,a \n1,2,3\n").detail


@pytest.mark.parametrize("text", ["", " \n", HEADER, HEADER + ",,\n", "[]", '{"columns": {}}'])
def test_a_table_with_no_rows(text):
    assert refusal(text).code == "empty_table"
