"""The model cache and the plain reader, without a server."""

import asyncio
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.errors import FoldwiseError, NotFound, Unavailable
from foldwise.serving import results
from foldwise.serving.cache import ModelCache
from foldwise.serving.predictor import Asked, Predictor, Reading
from foldwise.storage.models import StoredModel
from foldwise.tables import Limits, ReadOptions
from tests.serving.support import RIDGE, records, rich_frame
from tests.support import run


def stored(name):
    return StoredModel(name, None, None, "", "", {}, 0.0)


class Catalog:
    """Stands in for the stored models, and counts what it is asked."""

    def __init__(self, plain):
        self.plain, self.calls, self.changes = plain, Counter(), 0
        self.aliases, self.deleted, self.down = {}, set(), False

    def generation(self):
        if self.down:
            raise Unavailable("database_unavailable", "")
        return self.changes

    def resolve(self, reference):
        self.calls["resolve", reference] += 1
        if (model := self.aliases.get(reference, reference)) in self.deleted:
            raise NotFound("model_not_found", "")
        return stored(model)

    def resolve_again(self, known):
        meant = {reference: self.aliases.get(reference, reference) for reference in known}
        return {ref: stored(model) for ref, model in meant.items() if model not in self.deleted}

    def load(self, model):
        self.calls["load", model.id] += 1
        if model.id in self.deleted:
            raise FoldwiseError("damaged_file", "")
        return self.plain


@pytest.fixture(scope="module")
def plain():
    frame = rich_frame().drop(columns="sold").astype({"cellar": "boolean"})
    spec = {"model": RIDGE, "preprocessing": {"transforms": {"area": ["log"]}, "max_levels": 6}}
    return run(spec | {"cv": {"method": "none"}}, frame).model


@pytest.fixture(scope="module")
def predictor(plain):
    return Predictor(stored("a"), plain)


def ask(cache, *rounds):
    """Ask for each round's references at once, and return the ids that answered."""

    async def asked():
        found = [await asyncio.gather(*map(cache.get, references)) for references in rounds]
        return ["".join(predictor.stored.id for predictor in own) for own in found]

    return asyncio.run(asked())


def test_many_requests_share_one_query_and_one_load(plain):
    catalog = Catalog(plain)
    assert ask(ModelCache(catalog, 2**30, id), "aaaa", "aa") == ["aaaa", "aa"]
    assert catalog.calls == {("resolve", "a"): 1, ("load", "a"): 1}


def test_the_least_recently_used_model_makes_room(plain, predictor):
    catalog, sizes = Catalog(plain), []
    ask(ModelCache(catalog, 2 * predictor.size, sizes.append), *"abacab")
    assert [catalog.calls["load", model] for model in "abc"] == [1, 2, 1]
    assert max(sizes) == 2 * predictor.size


def test_refreshing_notices_a_change_and_outlasts_an_outage(plain):
    catalog = Catalog(plain)
    cache, catalog.aliases["x"] = ModelCache(catalog, 2**30, id), "a"
    assert ask(cache, "x") == ["a"]
    catalog.aliases["x"], catalog.changes, catalog.down = "b", 1, True
    asyncio.run(cache.refresh())
    assert ask(cache, "x") == ["a"]
    catalog.down = False
    asyncio.run(cache.refresh())
    assert ask(cache, "x") == ["b"]


def test_a_model_deleted_before_it_loads_fails_no_request(plain):
    catalog = Catalog(plain)
    cache, catalog.aliases["x"] = ModelCache(catalog, 1, id), "a"
    assert ask(cache, "x", "c") == ["a", "c"]
    catalog.aliases["x"], catalog.deleted, catalog.changes = "b", {"a"}, 1
    assert ask(cache, "x") == ["b"]
    with pytest.raises(NotFound):
        ask(cache, "a")


USUAL = records(rich_frame(60, seed=3).drop(columns=["sold", "y"]))
CELLS = st.one_of(
    st.sampled_from([None, "", " ", "NA", "1", "1200", "paris", "Lyon ", "2024-02-29", "true"]),
    st.sampled_from([True, False, 0, 1, 1200, 2**70, [1], {}]),
    st.floats(-1e6, 1e6),
)
CHANGES = st.dictionaries(st.sampled_from(list(USUAL[0])), CELLS, max_size=1)
ROWS = st.lists(st.builds(dict.__or__, st.sampled_from(USUAL), CHANGES), min_size=1, max_size=3)


@settings(max_examples=200)
@given(ROWS)
def test_the_short_way_agrees_with_the_reader(predictor, rows):
    def outcome(way):
        try:
            return way().json()
        except FoldwiseError as error:
            return error.detail

    def read():
        return predictor.predict(rows, Reading(ReadOptions(), Limits(), None), Asked())

    def short():
        block = predictor.plain.block(rows)
        return read() if block is None else predictor.predict_block(block, Asked())

    assert outcome(short) == outcome(read)


def test_usual_rows_take_the_short_way(predictor):
    assert predictor.plain.block(USUAL) is not None


def test_large_outputs_pass_through_files(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_BYTES_IN_MEMORY", 100)
    whole = {"predictions": np.arange(50), "probabilities": np.arange(100.0).reshape(50, 2)}
    spans = [slice(0), *(slice(start, start + 5) for start in range(0, 50, 5))]
    parts = ({name: values[span] for name, values in whole.items()} for span in spans)
    np.testing.assert_equal(results.joined(parts, lambda: nullcontext(tmp_path)), whole)
    assert (tmp_path / "probabilities").stat().st_size == 800
