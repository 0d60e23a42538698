"""Tables as pandas, Spark and databases write them."""

import datetime
import decimal
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from foldwise.tables import columns_of, read_table
from tests.tables.support import ipc, stored, written

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [3.5, 1.5, 2.5]})
IDS = [10**17, 10**17 + 1, 10**17 + 1]


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 2, 5]),
        pd.date_range("2024-01-01", periods=3),
        pd.MultiIndex.from_tuples([(4, "a"), (2, "b"), (9, "a")]),
    ],
)
def test_an_index_is_read_as_in_the_same_frames_csv(index):
    frame = FRAME.set_index(index)
    expected = stored(frame.to_csv())
    for content in (parquet(frame), written(ipc(pa.ipc.new_file), pa.Table.from_pandas(frame))):
        table = stored(content)
        assert (table.cells, table.warnings) == (expected.cells, expected.warnings)
        assert table.read_again(content) == expected.cells


def test_sparks_timestamps_reach_the_year_9999():
    times = {"until": [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]}
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    assert stored(written(pyarrow.parquet.write_table, times, **options)).cells == times


@pytest.mark.parametrize("scale", [0, 10])
def test_long_ids_in_decimals_stay_apart(scale):
    ids = pa.array([*map(decimal.Decimal, [*IDS, 0]), None], pa.decimal128(38, scale))
    table = stored(written(pyarrow.parquet.write_table, {"id": ids}))
    assert table.cells["id"] == [*map(str, IDS), "0", None]


@pytest.mark.parametrize("separator", [",", "\n"])
def test_json_integers_past_64_bits_stay_apart(separator):
    ids = [2**70 + n % 3 for n in range(900)]
    text = separator.join(json.dumps({"id": own}) for own in ids)
    assert stored(f"[{text}]" if separator == "," else text).cells["id"] == list(map(str, ids))


@pytest.mark.parametrize("unit", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-TUE", "D", "h", "min"])
def test_a_period_is_its_first_moment(unit):
    periods = pd.period_range("1969-11-20", periods=9, freq=unit)
    table = pa.Table.from_pandas(pd.DataFrame({"when": [*periods, pd.NaT]}))
    expected = {"when": [*periods.start_time, None]}
    assert stored(table).cells == expected
    # Where pandas is not loaded, the type is only a note on a column of integers.
    notes = {"name": "pandas.period", "metadata": json.dumps({"freq": periods.freqstr})}
    field = pa.field(
        "when", pa.int64(), metadata={f"ARROW:extension:{k}": v for k, v in notes.items()}
    )
    assert stored(pa.table([table["when"].chunk(0).storage], pa.schema([field]))).cells == expected


def test_integers_that_a_file_calls_a_category_are_one():
    frame = pd.DataFrame({"shop": pd.Categorical([30, 4, 30]), "n": [30, 4, 30]})
    arff = "@relation r\n@attribute shop {4,30}\n@attribute n real\n@data\n30,30\n4,4\n30,30\n"
    for content in (parquet(frame), written(ipc(pa.ipc.new_stream), pa.table(frame)), arff):
        table = stored(content)
        assert (table.cells, table.warnings) == ({"shop": ["30", "4", "30"], "n": [30, 4, 30]}, {})


def test_such_a_target_is_still_predicted_as_integers(server):
    frame = pd.DataFrame({"x": range(30), "y": pd.Categorical([2] * 15 + [10] * 15)})
    model = server.train(dataset=server.upload(parquet(frame)), target="y", model="logistic")
    answer = server.http.post(f"/models/{model}/predict", json=[{"x": 1}, {"x": 28}]).json()
    assert (answer["predictions"], answer["classes"]) == ([2, 10], [2, 10])


def test_a_categorical_of_numbers_and_a_word_is_a_category():
    cells = ["0.5", "T", "1.25"]
    table = read_table(FRAME.assign(rain=pd.Categorical(cells)).to_parquet())
    assert table["rain"].to_pylist() == cells
    assert columns_of(table.schema)[-1].type == "category"
