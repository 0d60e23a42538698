"""New rows are read as the training table was, whatever their batch or format."""

import datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.errors import InvalidInput
from foldwise.tables import Column, read_as
from tests.tables.support import WRITERS, one_column, refusal, stored


def read_cells(cells, column):
    columns = {column.name: cells}
    source = pa.table(columns) if isinstance(cells, pa.Array) else {"columns": columns}
    batches = read_as(source, [column])
    return pa.Table.from_batches(batches, pa.schema([column.field()])).column(0).combine_chunks()


CELLS = [3, 3.0, 1.234, "3", "1.234", "1,234", "2.5", "01", "", " a ", "NA", None, True, "TRUE"]
CELLS += [float("nan"), 2**60, "2024-01-02", "03/04/2024", "1e3", "inf"]
COLUMNS = [Column("x", kind) for kind in ("number", "category", "boolean", "datetime")]
COLUMNS += [Column("x", "number", "comma", True), Column("x", "datetime", day_first=False)]


def outcome(cells, column):
    try:
        return read_cells(cells, column)
    except InvalidInput:
        return None


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
def test_no_value_depends_on_its_neighbours(cells):
    for column in COLUMNS:
        alone = [outcome([cell], column) for cell in cells]
        together = outcome(cells, column)
        assert together == (None if any(a is None for a in alone) else pa.concat_arrays(alone))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("cell", "value"), [(None, None), ("", None), (3, 3.0), ("3", 3.0)])
def test_one_row_in_any_format_and_order(name, cell, value):
    table = stored("x,city\n1.5,Paris\n2,Rome\n")
    row = {"extra": ["?"], "city": ["Rome"], "x": [cell]}
    assert table.read_again(WRITERS[name](row)) == {"x": [value], "city": ["Rome"]}


def test_a_row_of_gaps_keeps_its_place():
    assert stored("x\n1\n").read_again("x\n1\n\n2\n") == {"x": [1, None, 2]}
    assert stored("x\n1\n").read_again('x\n""\n') == {"x": [None]}
    table = stored("x,y\n1,2\n")
    assert table.read_again("x,y\n,\n") == {"x": [None], "y": [None]}
    assert table.read_again("x,y\n,\n1,2\n,\n")["x"] == [None, 1, None]
    assert table.read_again("x,y\n1,2\n,\n,\n,\n")["x"] == [1]


def test_a_single_column_may_hold_separators():
    assert one_column("a").read_again("x\nSmith, Ann\nLee, Bo\n") == {
        "x": ["Smith, Ann", "Lee, Bo"]
    }


def test_dates_keep_the_training_order():
    table = one_column("13/04/2024")
    assert table.read_again("x\n03/04/2024\n2024-04-03") == {
        "x": [datetime.datetime(2024, 4, 3)] * 2
    }
    assert table.read_again("x\n03/04/2024", day_first=False)["x"][0].month == 3
    assert "day_first=false" in refusal("x\n04/13/2024", table.read_again).detail
    assert refusal("x\n03/04/2024", one_column("2024-04-13").read_again).code == "ambiguous_date"


def test_numbers_keep_the_training_marks():
    grouped, bare = one_column("1.234,5"), one_column("2,5")
    assert grouped.read_again("x;y\n1.234;0\n1,234;0\n2,5;0") == {"x": [1234, 1.234, 2.5]}
    assert refusal("x;y\n1.234;0\n1,234;0\n2.5;0", grouped.read_again).code == "ambiguous_number"
    assert grouped.read_again("x\n2.5") == {"x": [2.5]}
    assert grouped.read_again([{"x": 1.234}, {"x": "1.234"}]) == {"x": [1.234, 1234]}
    assert refusal("x\n1.234", bare.read_again).code == "ambiguous_number"
    assert bare.read_again("x\n1.234", decimal="point") == {"x": [1.234]}


@pytest.mark.parametrize(
    ("training", "new", "mark", "expected"),
    [
        ("x,y\n1.5,2000", "x\ty\n3,25\t2.910", "comma", 2910),
        ("x,y\n1.5,2000", "x;y\n3;2.910", "comma", 2910),
        ("x;y\n1,5;2.000,5", "x,y\n3.25,2.910", "point", 2.91),
        ("x;y\n1,5;2.000,5", "x,y\n3,2.910\n4,2.5", "point", 2.91),
    ],
)
def test_new_rows_in_another_convention_are_not_guessed_at(training, new, mark, expected):
    table = stored(training)
    error = refusal(new, table.read_again)
    assert (error.code, 'row 1 has "2.910"' in error.detail) == ("ambiguous_number", True)
    assert table.read_again(new, decimal=mark)["y"][0] == expected


def test_semicolons_do_not_make_points_doubtful_where_others_are_plain():
    file = "x;y\n1.5;2.910"
    assert stored(file).read_again(file) == {"x": [1.5], "y": [2.91]}


def test_levels_are_recognised_however_they_are_sent():
    (zip_code,) = one_column("01234", "75001").columns
    levels = read_cells([1234, "01234", 1234.0, "1234.0"], zip_code).to_pylist()
    keys = map(zip_code.level_key, levels)
    assert set(keys) == {zip_code.level_key("01234")}
    (clashing,) = one_column("01", "1").columns
    assert clashing.level_key("01") != clashing.level_key("1")
    (city,) = one_column("Paris", "Rome").columns
    assert city.level_key("PARIS") == city.level_key("Paris") != city.level_key("Pariss")


def test_columns_are_found_by_name_or_by_place():
    table, expected = stored("Area,y\n1,2\n"), {"Area": [3], "y": [4]}
    for source in (" Y ,area\n4,3\n", [{"area": 3, "y": 4}], [[3, 4]], {"rows": [[3, 4]]}):
        assert table.read_again(source) == expected
    assert table.read_again("3,4\n", header=False) == expected
    assert table.read_again("Area,y,z,z\n3,4,a,b\n") == expected
    assert table.read_again([]) == table.read_again("Area,y\n") == {"Area": [], "y": []}


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("x,z\n1,2\n", 'no column "y"'),
        ("1,2\n", 'no column "x", "y"'),
        ([{"x": 1, "y": 2}, {"x": 1}], 'Row 2 has no column "y"'),
        ([[1, 2], [1]], "Row 2"),
        ("x,y,y\n1,2,3\n", 'both named "y"'),
        ("x,y\n1,2\nabc,2\n", 'row 2 has "abc"'),
        ("x,y\nabc,2\n", 'row 1 has "abc"'),
        ("x,y\nabc,def\n", 'row 1 has "abc"'),
    ],
)
def test_rows_that_do_not_fit_are_refused(source, part):
    assert part in refusal(source, stored("x,y\n1,2\n").read_again).detail


def test_a_column_of_the_first_format_reads_as_it_did():
    def read(source, name, kind):
        return next(read_as(source, [Column(name, kind)])).column(0).to_pylist()

    noon = datetime.datetime(2024, 1, 1, 12)
    assert read(b"x\n2024-01-01 13:00+01:00\n", "x", "datetime") == [noon]
    assert read(
        pa.table({"x": pa.array([noon], pa.timestamp("us", "+09:00"))}), "x", "datetime"
    ) == [noon]
    assert read(pa.table({"x": [1.5], "__index_level_0__": [7]}), "column_2", "number") == [7]
    assert read(b"x\n1\n2\n3\n-999\n-999\n", "x", "number") == [1, 2, 3, -999, -999]
    assert read(b"x,y\na,b\nx,y\n", "x", "category") == ["a", "x"]
    assert read(b"1.5  2\t7\n2.5  3\t8\n", "column_2", "number") == [7, 8]
    assert Column("x", "category", folded=True).level_key(">30K.") == ">30K."
