"""What each column turns out to be, and the values that its cells stand for."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.tables import parse_types
from tests.tables.support import one_column, refusal, stored

APRIL = datetime.datetime(2024, 4, 23)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, 1234.5) for cell in ("1,234.5", "1.234,5", "1 234,5", "1\u202f234,5", "1'234.5")],
        *[(cell, -5) for cell in ("-5", "−5", "(5)", "5-", "-$5", "$-5", "($5.00)", "-5 EUR")],
        *[(cell, 12) for cell in ("12%", "12 %", "+12", " 12 ", "12.", "1.2E+01", "1,2e1", "€12")],
        ("1,234,567", 1234567),
        ("12,34,567.5", 1234567.5),
        ("1.234.567", 1234567),
        ("0,123", 0.123),
        ("1234,567", 1234.567),
        ("1.234", 1.234),
        (".5", 0.5),
    ],
)
def test_numbers_as_people_write_them(cell, value):
    assert one_column(cell, "7").cells == {"x": [value, 7]}


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_every_double_survives_either_decimal_mark(numbers):
    commas = [repr(number).replace(".", ",") for number in numbers]
    assert one_column(*map(repr, numbers), missing=()).cells["x"] == numbers
    assert one_column(*commas, decimal="comma", missing=()).cells["x"] == numbers


@pytest.mark.parametrize("text", ['x,y\n"1,234",2.5\n"5,678",1\n', "x;y\n1.234;2\n5.678;1\n"])
def test_numbers_that_can_be_read_two_ways_are_refused(text):
    error = refusal(text)
    assert error.code == "ambiguous_number"
    assert all(part in error.detail for part in ('"x"', "row 1", "decimal=comma"))
    assert {stored(text, decimal=mark).cells["x"][0] for mark in ("point", "comma")} == {
        1.234,
        1234,
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x;y\n1,234;1\n2,5;2\n", 1.234),
        ("x;y\n1,234;1\n2.5;2\n", 1234),
        ("x;y\n1.234;1\n2,5;2\n", 1234),
        ("x;y\n1,234;1,5\n2;2\n", 1.234),
        ("x;y\n1.234;1.000,5\n2;2\n", 1234),
        ("x;y\n1.234;1.5\n2;2\n", 1.234),
    ],
)
def test_other_cells_settle_the_decimal_mark(text, value):
    assert stored(text).cells["x"][0] == value


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "?", "#N/A", "null", "NaN", "#DIV/0!", None])
def test_gap_words_in_numbers_dates_and_booleans(gap):
    assert one_column("1.5", gap).cells == {"x": [1.5, None]}
    assert one_column("2024-04-23", gap).cells == {"x": [APRIL, None]}
    assert one_column("TRUE", gap, "false").cells == {"x": [True, None, False]}


def test_na_is_a_country():
    assert stored("country,y\nNA,1\nUS,2\n,3\n").cells["country"] == ["NA", "US", None]


def test_zeros_and_ones_are_numbers_and_yes_and_no_are_labels():
    assert stored("a,b\n0,yes\n1,no\n").types == {"a": "number", "b": "category"}


@pytest.mark.parametrize("cell", ["12 m2", "inf", "1e999", "1,2,3", "2024-04-23"])
def test_one_bad_cell_among_numbers_is_named(cell):
    error = refusal({"columns": {"area": [1, 2.5, cell, 4]}})
    assert error.code == "invalid_cell"
    assert all(part in error.detail for part in ('"area"', "row 3", cell, "types=area:category"))


def test_a_real_mixture_is_a_category_with_a_warning():
    table = one_column(*["2", "3", "4", "5more"] * 3)
    assert table.types == {"x": "category"}
    assert "5more" in table.warnings["mixed_column"]


def test_units_are_pointed_out():
    assert "12 kg" in one_column("12 kg", "3.5 kg", "7 kg").warnings["units_in_cells"]
    assert "€7" in one_column("$5", "€7").warnings["mixed_units"]
    assert "0.5" in one_column("12%", "0.5").warnings["mixed_units"]
    assert not one_column("$5", "7").warnings
    assert not one_column("5%", "0").warnings


def test_codes_keep_their_zeros_and_their_digits():
    assert one_column("01234", "75001").cells == {"x": ["01234", "75001"]}
    assert not one_column("01234", "75001").warnings
    assert "numbers_as_codes" in one_column("05", "120", "7").warnings
    assert one_column(2**60, 2**60 + 1).cells == {"x": [str(2**60), str(2**60 + 1)]}
    assert one_column("01234", types={"x": "number"}).cells == {"x": [1234]}


def test_ids_and_free_text_are_text_but_a_count_from_one_is_not():
    counts = list(range(1, 31))
    columns = {
        "x": counts,
        "customer_id": [f"{n}.0" for n in counts],
        "Order": counts,
        "store_id": [1, 2] * 15,
    }
    table = stored({"columns": columns | {"name": [f"person {n}" for n in counts]}})
    assert list(table.types.values()) == ["number", "text", "text", "number", "text"]
    assert '"customer_id", "Order", "name"' in table.warnings["text_column"]


def test_spellings_of_a_level_are_merged():
    cells = "Paris", "paris", "PARIS ", "Paris", "Paris.", "Zu\u0308rich", "Zürich", "no", "No"
    table = one_column(*cells)
    assert table.cells["x"] == ["Paris"] * 5 + ["Zürich"] * 2 + ["No"] * 2
    assert '"paris" as "Paris"' in table.warnings["levels_merged"]
    typed = one_column(*cells[:3], types={"x": "category"})
    assert (typed.cells["x"], typed.warnings) == (["Paris", "paris", "PARIS"], {})


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa"], ["AaBb", "AABB"], ["M", "m"]])
def test_short_codes_stay_apart(codes):
    table = one_column(*codes)
    assert (table.cells["x"], list(table.warnings)) == (codes, ["levels_kept_apart"])


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%d %b %Y"),
        *("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y"),
    ],
)
@pytest.mark.parametrize("time", ["", " %H:%M", "T%H:%M:%S.%f", " %I:%M:%S %p", " %H:%M:%S+0230"])
def test_dates_agree_with_strptime(spelling, time):
    moments = [APRIL + datetime.timedelta(days=-41.3719 * step) for step in range(12)]
    cells = [moment.strftime(spelling + time) for moment in moments]
    expected = [datetime.datetime.strptime(cell, spelling + time) for cell in cells]
    assert one_column(*cells).cells["x"] == expected


def test_dates_that_fit_both_orders_are_refused():
    text = "when,y\n03/04/2024,1\n05/06/2024,2\n"
    assert "day_first" in refusal(text).detail
    assert stored(text, day_first=True).cells["when"][0].month == 4
    assert stored(text, day_first=False).cells["when"][0].month == 3
    assert refusal("when\n13/04/2024\n04/13/2024\n").code == "mixed_dates"
    assert "30/02/2024" in refusal("when\n13/04/2024\n14/04/2024\n30/02/2024\n").detail


def test_a_year_of_two_digits_that_could_come_first_is_pointed_out():
    assert "24-01-15" in one_column("24-01-15").warnings["short_years"]
    assert not one_column("1/15/24").warnings


def test_dates_saved_as_numbers_are_pointed_out():
    table = stored("sale_date,price\n45306,45306\n45325,45325\n")
    assert '"sale_date". ' in table.warnings["dates_as_numbers"]


def test_a_column_with_no_values_is_left_out():
    table = stored("x,empty,y\n1,,2\n3,NA,4\n")
    assert (table.types["empty"], list(table.warnings)) == ("text", ["empty_column"])


def test_types_override_the_guess():
    types = parse_types("a, b:category,d:datetime,f:boolean")
    table = stored('"a, b",d,f\n1.50,20240423,yes\n2,20240423,0\n', types=types)
    assert table.cells == {"a, b": ["1.50", "2"], "d": [APRIL] * 2, "f": [True, False]}
    assert 'Did you mean "area"?' in refusal("area\n1\n", types={"aera": "number"}).detail
    assert refusal("x:integer", parse_types).code == "invalid_types"


def test_the_description_gives_ranges_and_commonest_levels():
    table = stored("x;c;d\n1,5;a;13.04.2024\n;b;14.04.2024\n-2;b;\n")
    x, c, d = table.description["columns"]
    assert (x["missing"], x["min"], x["max"], x["decimal"]) == (1, -2, 1.5, "comma")
    assert c["commonest"] == [{"value": "b", "count": 2}, {"value": "a", "count": 1}]
    assert (d["min"], d["max"], d["day_first"]) == ("2024-04-13", "2024-04-14", True)
    form = {"format": "csv", "encoding": "utf-8", "separator": ";", "header_line": 1}
    assert table.description["read_as"] == form


def test_warnings_stay_short_however_many_columns_raise_them():
    table = stored({"columns": {f"c{j}": ["Paris" * 99, "PARIS" * 99] for j in range(200)}})
    assert len(table.warnings["levels_merged"]) < 3000


@pytest.mark.parametrize(("last", "value"), [("2.5", 2.5), ("NA", None)])
def test_the_last_of_a_quarter_million_cells_counts(last, value):
    text = "x,filler\n" + "".join(f"{n},{'f' * 15}\n" for n in range(250_000)) + f"{last},f\n"
    assert stored(text).cells["x"] == [*range(250_000), value]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("early", "late", "first"),
    [
        (["75001"], ["01234"], "75001"),
        (["1,234"], ["2,5"], 1.234),
        (["1.234"], ["2,5"], 1234),
        (["03/04/2024"], ["04/13/2024"], datetime.datetime(2024, 3, 4)),
        (["1.50"], ["word"] * 200, "1.50"),
        (["PARIS"], ["Paris"] * 200, "Paris"),
        ([""], ["7"], None),
    ],
)
def test_late_rows_decide_how_early_ones_are_read(early, late, first):
    cells = early * 100 + late
    table = stored("x;y\n" + "".join(f"{cell};1\n" for cell in cells))
    assert table.cells["x"][0] == first
    assert table.cells["x"] == one_column(*cells).cells["x"]


@pytest.mark.usefixtures("small_batches")
def test_a_late_bad_cell_is_named_by_its_row():
    assert "row 301" in refusal("x,y\n" + "1.5,2\n" * 300 + "12 m2,2\n1,2\n").detail


@pytest.mark.parametrize("name", ["zipcode", "ZIP", "Postal Code", "store_code", "areaCode"])
def test_repeating_whole_numbers_named_as_codes_are_a_category(name):
    table = stored({"columns": {name: [98004, 98112, 98039, None] * 3}})
    assert table.cells[name][:4] == ["98004", "98112", "98039", None]
    assert name in table.warnings["named_as_codes"]
    assert table.columns[0].level_key("98,004") == table.columns[0].level_key("98004")
    assert stored(f"{name};y\n" + "98 004;1\n98 112;1\n98 039;1\n" * 2).types[name] == "category"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("lines_of_code", [10, 25, 31] * 3),
        ("decode", [10, 25, 31] * 3),
        ("zip_income", [10, 25, 31] * 3),
        ("zip", [1.5, 2, 3] * 3),
        ("code", [1, 2, 3, 4]),
        ("code", [48, 97, 112] * 4),
        ("code", [0, 1] * 9),
    ],
)
def test_other_numbers_stay_numbers_whatever_their_name(name, cells):
    assert stored({"columns": {name: cells}}).cells == {name: cells}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    "spelling",
    ["%m.%Y", "%-m.%Y", "%m/%Y", "%m-%Y", "%b-%y", "%b '%y", "%Y %b", "%YM%m", "%Y年%-m月"],
)
def test_months_are_dates(spelling):
    months = [datetime.datetime(2019 + n // 12, n % 12 + 1, 1) for n in range(9, 40)]
    text = "when,y\n" + "".join(f"{month:{spelling}},1.5\n" for month in months)
    assert stored(text).cells["when"] == stored(text).read_again(text)["when"] == months


@pytest.mark.parametrize("cell", ["2024Q2", "2024-Q2", "Q2 2024", "2024 q2", "2024-W14"])
def test_quarters_and_weeks_are_their_first_day(cell):
    assert one_column(cell).cells["x"] == [datetime.datetime(2024, 4, 1)]


@pytest.mark.parametrize("cell", ["2024/04", "202404", "2024.04", "Apr 24", "4.2024", 202404])
def test_a_doubtful_period_is_a_date_only_if_asked(cell):
    assert one_column(cell).types["x"] != "datetime"
    table = one_column(cell, types={"x": "datetime"})
    assert table.cells == table.read_again([{"x": cell}]) == {"x": [datetime.datetime(2024, 4, 1)]}


@pytest.mark.parametrize(
    "cells",
    [["1.2019", "1.1987"], ["1.2000", "2.2000", "3.2000"], ["10.2019", "11.2019", "12.5"]],
)
def test_numbers_that_only_look_like_months(cells):
    assert one_column(*cells).cells["x"] == list(map(float, cells))


def test_fractions_are_no_months():
    assert one_column("1/1000", "1/4000", "1/8000").types == {"x": "category"}


def test_times_of_day_are_times_unless_they_are_a_few_shifts():
    table = one_column("03:23", "7:05 pm", "23:59:30", "NA")
    times = [cell and cell.time().isoformat() for cell in table.cells["x"]]
    assert times == ["03:23:00", "19:05:00", "23:59:30", None]
    assert table.description["columns"][0]["max"] == "23:59:30"
    assert table.read_again([{"x": "2024-04-23 03:23"}])["x"] == table.cells["x"][:1]
    assert "holds dates" in refusal([{"x": "03:23"}], one_column("2024-04-23").read_again).detail
    assert one_column(*["06:00", "14:00"] * 3).types == {"x": "category"}
    assert one_column(*[f"{n}:30" for n in range(25)] * 2).types == {"x": "category"}


def test_times_from_several_zones_are_pointed_out():
    assert not one_column("2024-03-01 09:00+01:00", "2024-04-01 09:00+02:00").warnings
    assert (
        "6 hours" in one_column("2024-03-01T09:00Z", "2024-03-01T09:00-06").warnings["mixed_zones"]
    )


def test_digits_of_other_widths_and_scripts():
    assert one_column("１２．５", "－３", "１，２３４", "٤٢").cells["x"] == [12.5, -3, 1234, 42]
    assert one_column("２０２４／０４／２３").cells["x"] == [APRIL]
    assert refusal({"columns": {"x": ["5²", "1", "2"]}}).code == "invalid_cell"


def test_a_final_period_makes_no_new_level_of_a_code():
    table = one_column(">30K", "<=30K", ">30K.", ">30K")
    assert table.cells["x"] == [">30K", "<=30K", ">30K", ">30K"]
    assert table.columns[0].level_key("<=30K.") == "<=30K"
