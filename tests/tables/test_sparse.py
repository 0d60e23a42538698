"""Sparse columns, from every form that holds one."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from foldwise.tables import read_table, store_table
from foldwise.tables.sparse import rows_of
from tests.tables.support import refusal, stored

WIDE = "1 3:0.5 2000000:-2\n-1\n1 7:4 2:1\n"
CELLS = [[(3, 0.5), (2_000_000, -2.0)], [], [(7, 4.0), (2, 1.0)]]


def test_storage_and_description_grow_with_the_values_alone(tmp_path):
    description = store_table(WIDE.encode(), tmp_path / "table")
    assert (tmp_path / "table").stat().st_size < 3000
    assert description["columns"][1] == {
        "name": "x",
        "type": "sparse",
        "missing": 0,
        "min": -2,
        "max": 4,
        "values": 4,
        "first_index": 1,
        "last_index": 2_000_000,
    }
    assert stored(WIDE).cells == {"label": [1, -1, 1], "x": CELLS}


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(0, 20))
def test_any_slice_reads_back_as_scikit_learn_wrote_it(seed, start):
    matrix = sparse.random_array((30, 500), density=0.01, format="csr", rng=seed)
    dump_svmlight_file(matrix, np.arange(30), file := io.BytesIO())
    rows = rows_of(read_table(file.getvalue())["x"][start:])
    np.testing.assert_allclose(rows.to_scipy(500).toarray(), matrix.toarray()[start:])


def test_a_narrow_file_is_written_out_unless_types_says_otherwise():
    assert list(stored("1 1:1 3:2\n").types) == ["label", "x1", "x2", "x3"]
    assert stored("1 1:1 3:2\n", types={"x": "sparse"}).types["x"] == "sparse"
    for types in ({"x": "number"}, {"x1": "category"}):
        assert len(stored("1 1:1 300:2\n", types=types).types) == 301


@pytest.mark.parametrize(
    "rows",
    [
        "0 3:0.5\n0\n",
        json.dumps([{"x": {"3": 0.5}}, {"x": None}]),
        json.dumps([{"x3": 0.5}, {}]),
        '{"x3": 0.5}\n{"x": {}}\n',
        "x2,x3\n0,0.5\n0,0\n",
        pa.table({"x": pa.array([[(3, 0.5)], None], pa.map_(pa.int64(), pa.float32()))}),
    ],
)
def test_new_rows_may_come_in_any_form(rows):
    table = stored(WIDE)
    assert table._replace(columns=table.columns[1:]).read_again(rows) == {"x": [[(3, 0.5)], []]}


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ([(1, None)], "no finite"),
        ([(1, np.inf)], "no finite"),
        ([(-1, 1)], "below 0"),
        ([(1, 1), (1, 2)], "twice"),
    ],
)
def test_a_bad_cell_is_named(cell, why):
    error = refusal(pa.table({"x": pa.array([[], cell], pa.map_(pa.int32(), pa.float64()))}))
    assert "row 2" in error.detail
    assert why in error.detail


def test_rows_that_are_not_sparse_are_refused():
    table = stored(WIDE)
    read = table._replace(columns=table.columns[1:]).read_again
    assert refusal('[{"x": 3}]', read).code == "invalid_cell"
    assert refusal('[{"z": 3}]', read).code == "missing_column"
