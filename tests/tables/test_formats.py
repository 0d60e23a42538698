"""One table in every format and encoding, and files that are damaged or past a limit."""

import datetime
import decimal
import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from foldwise.errors import FoldwiseError, TooLarge
from foldwise.tables import Limits, decode_json
from tests.tables.support import WRITERS, ipc, refusal, stored, workbook, written

TABLE = {
    "x": [1.234, None, -3.0, 1e-7] * 10,
    "city": ["Zürich", "=1+1", None, "<script>"] * 10,
    "zip": ["01234", "75001", "75001", None] * 10,
    "sold": [True, False, None, True] * 10,
    "when": [datetime.datetime(2024, 1, d, 9, 30) for d in range(1, 20)] * 2 + [None] * 2,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_gives_the_same_table(name, pack):
    table = stored(pack(WRITERS[name](TABLE)))
    assert (table.cells, table.warnings) == (TABLE, {})
    assert table.columns == stored(WRITERS["csv"](TABLE)).columns


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("name", WRITERS)
def test_a_large_file_is_read_from_disk_in_batches(name, tmp_path):
    (path := tmp_path / "upload").write_bytes(WRITERS[name](TABLE))
    table = stored(path)
    assert table.cells == table.read_again(path) == TABLE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["é", "£", "Zürich", "“x” – €", "ÀÉÎÕÜ"])
def test_western_encodings_need_no_option(encoding, word):
    assert stored(f"a,b\n{word},1\n".encode(encoding)).cells == {"a": [word], "b": [1]}


@pytest.mark.parametrize("word", ["Паге", "眶饭", "1\u00a0m −"])
def test_utf8_is_never_taken_for_a_code_page(word):
    assert stored(f"a,b\n{word},1\n" + "x,2\n" * 30).cells["a"][0] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_after_the_first_megabyte(encoding):
    text = "a,b\n" + f"{'x' * 99},1\n" * 11_000 + f"{'é' * 99},1\n" * 11_000
    assert stored(text.encode(encoding)).cells["a"][-1] == "é" * 99


def test_other_code_pages_are_named():
    content = "a\nŁódź\n".encode("cp1250")
    assert stored(content, encoding="cp1250").cells == {"a": ["Łódź"]}
    for wrong in ("utf-8", "zlib", "klingon"):
        assert refusal(content, encoding=wrong).code == "invalid_encoding"


def test_arrow_types():
    noon = datetime.datetime(2024, 1, 1, 12)
    cases = [
        (pa.array([decimal.Decimal("0.30")]), 0.3),
        (pa.array([3], pa.uint8()), 3),
        (pa.array([float("nan")], pa.float32()), None),
        (pa.array(["a"], pa.large_string()).dictionary_encode(), "a"),
        (pa.array(["1,5"], pa.string_view()), 1.5),
        (pa.array([noon.date()]), noon.replace(hour=0)),
        (pa.array([noon], pa.timestamp("ns", "Asia/Tokyo")), noon.replace(hour=21)),
        (pa.array([datetime.timedelta(minutes=1)]), 60),
    ]
    table = pa.table({f"c{j}": cells for j, (cells, _) in enumerate(cases)})
    for write in (pyarrow.parquet.write_table, ipc(pa.ipc.new_file, compression="zstd")):
        assert list(stored(written(write, table)).cells.values()) == [[v] for _, v in cases]
    assert "row 3" in refusal(pa.table({"t": pa.array([0, 1, 2**63 - 1], "timestamp[us]")})).detail
    assert refusal(pa.table({"tags": [[1]]})).code == "nested_value"


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_as_scikit_learn_writes_it(zero_based, tmp_path):
    x, y = [[0, 0, 0], [0.5, 0, -2], [0, 1e-9, 0]] * 20, [1, -1, 1] * 20
    dump_svmlight_file(x, y, str(tmp_path / "file"), zero_based=zero_based, comment="made here")
    table = stored(tmp_path / "file")
    assert list(table.cells.values()) == [y, *map(list, zip(*x, strict=True))]
    assert list(table.cells)[:2] == ["label", "x0" if zero_based else "x1"]
    assert list(table.read_again("0 1:4 9:1\n").values())[-1] == [0]


@pytest.mark.parametrize("line", ["1 2:x", "1 2:1 2:3", "1 2"])
def test_a_bad_libsvm_line_is_named(line):
    assert refusal(f"1 1:2\n\n{line}\n").detail.startswith("Line 3 ")


@pytest.mark.parametrize("version", [114, 118])
def test_stata_is_refused_by_name(version):
    pd.DataFrame({"x": [1.5, -2]}).to_stata(file := io.BytesIO(), version=version)
    assert "Stata file. Save it as CSV" in refusal(file.getvalue()).detail


def test_arff_as_weka_writes_it():
    table = stored(
        "% Made here\r\n@RELATION\tmy flats\r\n\r\n@ATTRIBUTE\t'floor area'\tREAL\r\n"
        "@attribute rooms integer [1,9]\r\n@attribute city{Rome, 'New York'}\r\n"
        '@attribute sold DATE "yyyy-MM-dd HH:mm"\r\n@DATA\r\n% first\r\n'
        "1.234, 2.5, 'New York', \"2024-04-23 09:30\"\r\n?,3,?,?\r\n{1 4, 3 ?}\r\n"
    )
    assert table.cells == {
        "floor area": [1.234, None, 0],
        "rooms": [2.5, 3, 4],
        "city": ["New York", None, "Rome"],
        "sold": [datetime.datetime(2024, 4, 23, 9, 30), None, None],
    }


def test_a_sheet_that_repeats_one_cell_without_end():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(WRITERS["ods"]({"x": [1]}))) as source,
        zipfile.ZipFile(content, "w") as copy,
    ):
        for name in source.namelist():
            text = source.read(name)
            for tag, repeats in (
                (b"row", b'rows-repeated="9000'),
                (b"cell", b'columns-repeated="2000'),
            ):
                start = b"<table:table-" + tag
                text = text.replace(start, b'%s table:number-%s"' % (start, repeats))
            copy.writestr(name, text)
    assert refusal(content.getvalue()).code == "stray_cell"


def test_sheets():
    book = workbook(notes=[["Read me"]], data=[["x", "y"], [1, 2]], other=[["z"], [3]])
    table = stored(book)
    assert (table.cells, list(table.warnings)) == ({"x": [1], "y": [2]}, ["sheets_set_aside"])
    assert stored(book, sheet="other").cells == {"z": [3]}
    assert '"other"' in refusal(book, sheet="Other ").detail


def test_a_cell_merged_over_rows_belongs_to_each(tmp_path):
    book = openpyxl.Workbook()
    for row in ([], [None, "city", "y"], [None, "Rome", 1], [None, None, 2], [None, "Oslo", 3]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "book.xlsx")
    assert stored(tmp_path / "book.xlsx").cells["city"] == ["Rome", "Rome", "Oslo"]


def test_a_typed_number_beside_text_ones_keeps_its_value():
    assert stored(workbook(data=[["x"], [1.234], ["2.000,5"]])).cells == {"x": [1.234, 2000.5]}


def test_json_as_programs_write_it():
    expected = {"a": [1, None], "b": [None, "x"]}
    assert stored('[{"a": 1}, {"b": "x", "a": NaN}]').cells == expected
    assert stored('{"columns": ["a", "b"], "data": [[1, null], [null, "x"]]}').cells == expected
    assert stored('{"a": [1, null], "b": [null, "x"]}').cells == expected
    assert stored('{"a": 1}\n\n{"b": "x"}\n').cells == expected


@pytest.mark.parametrize("late", [{"a": "2,5"}, {"a": 2**60 + 1}, {"b": 1}, {"a": float("nan")}])
def test_a_late_line_of_json_that_is_unlike_the_first(late):
    rows = [{"a": 1}] * 3000 + [late]
    assert stored("\n".join(map(json.dumps, rows))).cells == stored(rows).cells


@pytest.mark.parametrize(
    ("content", "code", "part"),
    [
        ('{"columns": {"a": [1], "a": [2]}}', "duplicate_key", '"a"'),
        ('{"a": 1}\n{"a": 1, "a": 2}', "duplicate_key", '"a"'),
        ('{"columns": {"a": [1], "b": [2, 3]}}', "ragged_column", '"b"'),
        ('[{"a": 1}, {"a": {"b": 2}}]', "nested_value", "row 2"),
        ('[{"a": 1}, 2]', "invalid_table", "Row 2"),
        ('{"rows": 5}', "invalid_table", "rows"),
        ('[{"a": 1},\n]', "invalid_json", "line 2"),
        ('{"a": 1}\n{"a": 2}\n{"a": }', "invalid_json", "line 3"),
        ('[{"a": "\\ud800"}]', "invalid_json", "hex escape"),
        (b"\x80\x04\x95", "unsupported_format", "pickle"),
        (b"\xd0\xcf\x11\xe0", "damaged_table", "password"),
        (b"$FL2@(#) IBM SPSS STATISTICS\x02\0\0\0\x81", "unsupported_format", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14", "unsupported_format", "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "unsupported_format", "SAS"),
        (gzip.compress(b"X\n\0\0\0\3\0\4", mtime=0), "unsupported_format", "write.csv"),
        ("@relation r\n@attribute a {x,y}\n@data\nx\nz\n", "invalid_arff", "Line 5"),
        ("@relation r\n@attribute a real\n@data\n1,2\n", "invalid_arff", "Line 4"),
        ("@relation r\n@attribute a {" + "x," * 99 + "\n@data\n", "invalid_arff", "Line 2"),
        ("a,b\n1,2\n".encode("utf-16-le"), "unsupported_format", "utf-16-le"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-5], "damaged_table", "gzip"),
    ],
)
def test_bad_files_get_their_cause(content, code, part):
    error = refusal(content)
    assert (error.code, part in error.detail) == (code, True)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=15)
@given(place=st.floats(0, 1), junk=st.binary(max_size=4), cut=st.booleans())
def test_a_damaged_file_is_read_or_refused_but_breaks_nothing(name, place, junk, cut):
    content = WRITERS[name](TABLE)
    at = int(place * len(content))
    try:
        table = stored(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    except FoldwiseError as error:
        assert len(error.detail.encode()) < 2000
    else:
        assert table.description["rows"] > 0


@pytest.mark.parametrize("name", WRITERS)
def test_the_column_limit(name):
    assert "FOLDWISE_MAX_COLUMNS" in refusal(WRITERS[name](TABLE), limits=Limits(columns=4)).detail
    assert stored(WRITERS[name](TABLE), Limits(columns=5)).cells == TABLE


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"x\n" + b"1\n" * 10**6),
        lambda: WRITERS["parquet"]({"x": [0] * 200_000}),
        lambda: WRITERS["parquet"]({"x": ["long" * 1000] * 1000}),
        lambda: written(ipc(pa.ipc.new_stream, compression="zstd"), {"x": ["a" * 2 * 10**6]}),
        lambda: WRITERS["xlsx"]({"x": ["long" * 1000] * 1000}),
        lambda: json.dumps([{f"k{n}": 1} for n in range(1000)]),
        lambda: "1 100:1\n" * 2000,
    ],
)
def test_a_small_file_that_unpacks_to_too_much(make):
    error = refusal(make(), limits=Limits(decompressed_bytes=10**6))
    assert isinstance(error, TooLarge)
    assert "FOLDWISE_MAX_DECOMPRESSED_BYTES" in error.detail


def test_a_stray_cell_in_the_far_corner_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "book.xlsx")
    assert refusal(tmp_path / "book.xlsx").code == "stray_cell"


def test_json_limits():
    assert decode_json(b"[" * 32 + b'"[[\\"{{"' + b"]" * 32)
    assert refusal(b"[" * 203 + b"]" * 203, decode_json).code == "json_too_deep"
    assert refusal(b'{"a":' * 100_000).code == "json_too_deep"
    packed = gzip.compress(WRITERS["json_rows"](TABLE))
    assert "FOLDWISE_MAX_JSON_BYTES" in refusal(packed, limits=Limits(json_bytes=1000)).detail
