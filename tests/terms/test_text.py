"""Free text, against scikit-learn's TF-IDF refitted on each fold."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise.model.fitted import Model
from foldwise.terms.design import Design
from foldwise.terms.text import Words
from tests.support import FIVE_FOLDS, coefficients, fold_scores, run, warning_codes
from tests.terms.tables import reviews, text_table

TEXTS = st.lists(
    st.text(["ab", "c", " ", "É", "-", "1"][1:] + list("ab  "), max_size=25), min_size=1
)


def vectoriser():
    return TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)


def peer(estimator):
    terms = make_column_transformer((vectoriser(), "review"), (StandardScaler(), ["price"]))
    return make_pipeline(terms, estimator)


def features(trained):
    return [feature["name"] for feature in trained.description["features"]]


@settings(max_examples=40)
@given(TEXTS, TEXTS)
def test_terms_are_scikit_learns(training, new):
    training = [*training, "ab ba", "ab ba cc"]
    weights = np.repeat([1.0, 0.0], [len(training), len(new)])
    cells = pa.chunked_array([training, new], pa.string())
    words, counted = Words(0, "t").complete(cells, weights)
    factors, expected = words.learn(counted, weights, "none"), vectoriser().fit(training)
    order = np.argsort([words.phrase(term) for term in range(words.size)])
    assert list(map(words.phrase, order)) == list(expected.get_feature_names_out())
    for rows in (counted, words.read(cells)):
        found = words.weigh(rows, factors).to_scipy(words.size).toarray()[:, order]
        np.testing.assert_allclose(found, expected.transform(training + new).toarray(), atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "model", "estimator"),
    [
        ("number", {"type": "ridge", "alpha": 0.5}, Ridge(0.5, tol=1e-12)),
        ("number", {"type": "elastic_net", "alpha": 0.003}, ElasticNet(0.003, tol=1e-12)),
        (
            3,
            {"type": "logistic", "C": 5},
            LogisticRegression(alpha=0.2, solver="newton-cg", tol=1e-10),
        ),
    ],
)
def test_fold_scores_and_predictions_are_a_pipelines(kind, model, estimator):
    frame, new = reviews(kind), reviews(kind, rows=30, seed=1)
    trained = run({"model": model, "cv": {"method": "kfold"}}, text_table(frame))
    classes = kind != "number"
    folds = StratifiedKFold(5, shuffle=True, random_state=0) if classes else FIVE_FOLDS
    scoring = "neg_log_loss" if classes else "neg_mean_squared_error"
    expected = -cross_val_score(peer(estimator), frame, frame["y"], cv=folds, scoring=scoring)
    np.testing.assert_allclose(fold_scores(trained)[0], expected, rtol=2e-5)
    stored, fitted = Model.from_plain(trained.model), peer(estimator).fit(frame, frame["y"])
    found = stored.predict(Design(stored.schema, text_table(new)).read())
    expected = fitted.predict_proba(new) if classes else fitted.predict(new)
    np.testing.assert_allclose(
        found.probabilities if classes else found.values, expected, atol=1e-5
    )


def test_weights_act_as_repeated_rows():
    frame = reviews("number", rows=80).assign(w=1 + np.arange(80) % 3)
    spec = {"model": {"type": "ridge", "alpha": 1}, "cv": {"method": "none"}}
    repeated = frame.loc[frame.index.repeat(frame["w"])].drop(columns="w")
    found = coefficients(run(spec | {"weights": "w"}, text_table(frame)))
    assert found == pytest.approx(coefficients(run(spec, text_table(repeated))), abs=1e-5)


def test_a_test_set_adds_no_word():
    frame = reviews()
    spec = {
        "model": {"type": "logistic", "C": 1},
        "cv": {"method": "time"},
        "test": {"fraction": 0.2},
    }
    frame.loc[290:, "review"] += " latecomer"
    assert "latecomer" not in run(spec, text_table(frame)).model["columns"]


def test_the_words_that_matter_are_named():
    frame = reviews("number")
    frame.loc[:9, "review"] = None
    trained = run({"model": "lasso"}, text_table(frame))
    words = [term for term in coefficients(trained) if term.startswith("review:")]
    assert set(words[:3]) == {"review:good", "review:awful", "review:not good"}
    assert "review:awful" in [own["term"] for own in trained.report["coefficient_path"]["terms"]]


def test_unspaced_text_is_learned_from_pairs_of_characters():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200)
    noise = ["".join(random.choice(list("我们今天去了那家店东西很多人"), 12)) for _ in y]
    texts = [
        own[:6] + ["不好", "好不"][label] + own[6:] for own, label in zip(noise, y, strict=True)
    ]
    trained = run({"model": "logistic"}, text_table(pd.DataFrame({"review": texts, "y": y})))
    assert set(list(coefficients(trained))[1:3]) == {"review:不好", "review:好不"}


@pytest.mark.parametrize("model", ["linear", {"type": "svr", "C": 1, "gamma": 1}])
def test_a_model_that_text_would_not_serve_leaves_it_out(model):
    trained = run({"model": model}, text_table(reviews("number", rows=60)))
    assert features(trained) == ["price"]
    assert "text_left_out" in warning_codes(trained)


@pytest.mark.parametrize("kind", ["number", 2, 3])
def test_an_additive_model_takes_text_as_a_score(kind):
    frame, new = (
        reviews(kind, rows=400, seed=seed).assign(shop=["a", "b"] * 200) for seed in (0, 1)
    )
    spec = {
        "model": {"type": "additive", "pairs": [["price", "shop"]]},
        "task": "regression" if kind == "number" else "classification",
    }
    trained, blind = (run(spec | own, text_table(frame)) for own in ({}, {"exclude": ["review"]}))
    assert fold_scores(trained).mean() < 0.75 * fold_scores(blind).mean()
    assert ["price", "shop"] in trained.description["pairs"]
    assert next(iter(coefficients(trained))) in ("review:good", "review:awful", "review:not good")
    model = Model.from_plain(trained.model)
    block = Design(model.schema, text_table(new)).read()
    parts = model.explainer.contributions(block).sum(axis=1).T + model.explainer.intercepts
    np.testing.assert_allclose(parts, model.decision(block).outputs)


def test_an_additive_model_does_not_trust_text_that_only_memorises():
    frame = reviews("number", rows=400)
    frame["review"] = frame["review"].sample(frac=1, random_state=0).to_numpy()
    specs = ({"model": "additive"} | own for own in ({}, {"exclude": ["review"]}))
    with_text, blind = (fold_scores(run(spec, text_table(frame))).mean() for spec in specs)
    assert with_text < 1.03 * blind
