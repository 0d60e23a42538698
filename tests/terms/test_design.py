"""From a table to terms."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from foldwise.tables import columns_of
from foldwise.terms.design import Design
from foldwise.terms.layout import Layout
from foldwise.terms.schema import settle_schema
from foldwise.terms.summary import merge, summarise
from tests.support import as_table, coefficients, messy_frame, predict, run


def schema_of(table, max_levels=100, **transforms):
    return settle_schema(table, columns_of(table.schema), None, transforms, max_levels)


def term_names(frame, degree=1, drop_first=False, **how):
    layout = Layout(schema_of(as_table(frame), **how), degree=degree, drop_first=drop_first)
    return [layout.names[term] for term in layout.order]


@given(st.lists(st.integers(0, 240)), st.lists(st.lists(st.integers(0, 239)), min_size=1))
def test_any_rows_are_read_from_any_chunks(cuts, groups):
    frame = messy_frame()[["area", "age", "year"]]
    whole, bounds = as_table(frame), sorted([0, *cuts, 240])
    table = pa.concat_tables(whole[a:b] for a, b in pairwise(bounds))
    blocks = Design(schema_of(table), table).read_together([np.array(g, int) for g in groups])
    for rows, block in zip(groups, blocks, strict=True):
        np.testing.assert_array_equal(block.numbers.T, frame.iloc[rows])


@given(st.integers(0, 1000), st.sampled_from([1e-12, 1, 1e12]), st.sampled_from([0, -1e8]))
def test_merged_summaries_equal_numpys(seed, unit, level):
    random = np.random.default_rng(seed)
    values, weights = unit * (level + random.normal(size=(1, 50))), random.uniform(0.1, 2, 50)
    values[0, : seed % 30] = np.nan
    parts = (slice(0, 7), slice(7, 50))
    summary = merge([summarise(values[:, part].copy(), weights[part]) for part in parts])
    known, own = values[0, seed % 30 :], weights[seed % 30 :]
    mean = np.average(known, weights=own)
    expected = weights.sum(), own.sum(), mean, own @ (known - mean) ** 2, known.min(), known.max()
    np.testing.assert_allclose(np.ravel(summary), expected, rtol=1e-7)


def test_terms_are_named_in_the_order_of_the_columns_then_products():
    frame = messy_frame()[["area", "lift", "age", "city"]]
    cities = [f"city={city}" for city in ("Lyon", "Nice", "Paris", "Tours", "(missing)")]
    first = ["area", "log(area)", "lift=yes", "age", "missing(age)"]
    products = ["area^2", "area*age", "age^2"]
    assert term_names(frame, degree=2, area=["log"]) == [*first, *cities, *products]
    assert term_names(frame[["city"]], drop_first=True) == cities[1:]


def test_the_rarest_levels_are_pooled():
    frame = pd.DataFrame({"c": list("zzzzmmmaab")})
    assert term_names(frame, max_levels=3) == ["c=m", "c=z", "c=(other)"]


def test_an_unseen_level_has_no_term():
    frame = messy_frame()
    trained = run({"model": {"type": "ridge", "alpha": 1}}, frame)
    paris, oslo = (predict(trained, frame[:1].assign(city=c)).values for c in ("Paris", "Oslo"))
    np.testing.assert_allclose(paris - oslo, coefficients(trained)["city=Paris"])
