"""What is taken of a datetime, and what models learn from it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.model.fitted import Model
from foldwise.serving.plain import PlainReader
from foldwise.tables import columns_of, read_as, read_table
from foldwise.terms.design import Design
from foldwise.terms.schema import settle_schema
from tests.serving.support import RIDGE, predict
from tests.support import coefficients, run


def times(periods, step, start="2024-01-01"):
    return pd.date_range(start, periods=periods, freq=step)


def table_of(**columns):
    return read_table(pd.DataFrame(columns).to_csv(index=False).encode())


def schema_of(cells):
    table = table_of(t=cells, y=1)
    return settle_schema(table, columns_of(table.schema)[:1], None, {}, 100)


def block_of(schema, source):
    return Design(schema, pa.Table.from_batches(read_as(source, schema.columns))).read()


def forecast(kind, frame, rows):
    """Train on the first rows, and predict the rest."""
    model = Model.from_plain(run({"model": {"type": kind}}, table_of(**frame[:rows])).model)
    return model.predict(block_of(model.schema, frame[rows:].to_csv().encode())).values


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (times(7, "D"), "days"),
        (times(14, "D"), "days weekday"),
        (times(400, "D"), "days weekday"),
        (times(430, "D"), "days month weekday"),
        (times(36, "MS"), "days month"),
        (times(36, "ME"), "days month"),
        (times(90, "min"), "days"),
        (times(40, "13h"), "days time weekday"),
        (times(7 * 24, "h"), "time hour"),
        (times(20 * 24, "h"), "days weekday hour"),
        (times(20 * 48, "30min"), "days time weekday hour"),
        (times(30, "47min").time, "time"),
        (times(200, "7min").time, "time hour"),
    ],
)
def test_only_what_the_rows_can_teach_is_taken(cells, names):
    schema = schema_of(cells)
    found = [own.name for own in (*schema.numbers, *schema.categories)]
    assert found == [f"{name}(t)" for name in names.split()]


SCHEMA = schema_of([*times(2000, "611min"), None])
PLAIN = PlainReader(SCHEMA, SCHEMA.coders())


@given(st.lists(st.datetimes(), min_size=1, max_size=3), st.sampled_from(["", "Z", "-09:30"]))
def test_the_reader_and_the_short_way_agree_with_pythons_calendar(moments, zone):
    moments = [moment.replace(microsecond=0) for moment in moments]
    cells = [*(moment.isoformat() + zone for moment in moments), None]
    block = block_of(SCHEMA, {"columns": {"t": cells}})
    expected = [[m.month - 1, m.weekday(), m.hour] for m in moments]
    assert block.codes.T.tolist() == [*expected, [12, 7, 24]]
    hours = [m.hour + m.minute / 60 + m.second / 3600 for m in moments]
    np.testing.assert_allclose(block.numbers[1], [*hours, np.nan])
    for table in ({"columns": {"t": cells}}, [{"t": cell} for cell in cells]):
        np.testing.assert_array_equal(PLAIN.block(table).numbers, block.numbers)
        np.testing.assert_array_equal(PLAIN.block(table).codes, block.codes)


@pytest.mark.parametrize("cell", ["2024-02-30", "2024-W05-1", "13/04/2024", "09:30", 20240413])
def test_other_spellings_are_left_to_the_reader(cell):
    assert PLAIN.block([{"t": cell}]) is None


def test_a_trend_and_a_weekday_are_recovered():
    days = times(28, "D")
    frame = pd.DataFrame({"t": days, "y": 0.5 * np.arange(28) + 3 * (days.day_of_week == 5)})
    found = coefficients(run({"model": {"type": "linear"}, "cv": {"method": "none"}}, frame))
    np.testing.assert_allclose([found["days(t)"], found["weekday(t)=Sat"]], [0.5, 3])


@pytest.mark.parametrize("kind", ["ridge", "additive"])
@pytest.mark.parametrize("dated", [True, False])
def test_the_daily_cycle_is_learned(kind, dated):
    at = times(900, "43min")
    truth = 40 * np.sin(2 * np.pi * (at.hour + at.minute / 60) / 24).to_numpy()
    y = truth + np.random.default_rng(0).normal(0, 5, 900)
    found = forecast(kind, pd.DataFrame({"t": at if dated else at.time, "y": y}), 700)
    assert np.sqrt(np.mean((found - truth[700:]) ** 2)) < 3.5


def test_the_weekend_is_the_local_one_across_summer_time():
    days = pd.date_range("2024-03-01", periods=70, tz="Europe/Berlin")
    y = 100 + 100 * (days.day_of_week >= 5)
    np.testing.assert_allclose(forecast("linear", pd.DataFrame({"t": days, "y": y}), 63), y[63:])


def test_one_week_of_a_log_predicts_the_next_as_well_as_without_its_dates():
    at, random = times(14 * 96, "15min"), np.random.default_rng(0)
    y = ((at.day_of_week < 5) & (at.hour >= 8) & (at.hour < 18)).astype(int)
    frame = pd.DataFrame({"t": at, "light": random.normal(400 * y, 110), "y": y})
    dated, plain = (forecast("logistic", own, 672) for own in (frame, frame.drop(columns="t")))
    assert (dated == y[672:]).mean() >= (plain == y[672:]).mean() > 0.9


def test_a_month_that_training_never_saw_is_named(server):
    summers = [*times(60, "D", "2022-06-01"), *times(60, "D", "2023-06-01")]
    data = {"columns": {"t": list(map(str, summers)), "y": list(range(120))}}
    model = server.train(data=data, target="y", model=RIDGE)
    (warning,) = predict(server, model, [{"t": "2023-07-04"}, {"t": "2023-09-04"}])["warnings"]
    assert warning["message"].startswith(
        'Column "t" has a month that training never saw in row 2: "Sep".'
    )
    assert "spelling" not in warning["message"]
