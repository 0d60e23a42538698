"""A mistake in a spec gets one sentence, under the path that the user wrote."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from foldwise.api.mistakes import describe_mistakes
from foldwise.families import FAMILIES
from foldwise.tuning.spec import JobSpec


def said(**fields):
    spec = {"target": "y", **fields}
    try:
        JobSpec.model_validate(spec)
    except ValidationError as error:
        return describe_mistakes(error.errors(), spec)
    return ""


@pytest.mark.parametrize(
    ("model", "sentence"),
    [
        ({"type": "ridge", "alpha": [0.1, "1"]}, 'model.alpha[1] is "1", but must be a number.'),
        (
            {"type": "ridge", "alpha": "1"},
            'model.alpha is "1", but must be a number, a list or an object.',
        ),
        (["lasso", {"type": "svm", "C": -1}], "model[1].C is -1, but must be greater than 0."),
        ({"type": "svm", "C": [1, "big"]}, 'model.C[1] is "big", but must be a number or "inf".'),
        ({"type": "svr", "C": {"min": 1, "max": 9}}, "model.C.count is required."),
        (
            {"type": "svr", "C": {"min": 9, "max": 1, "count": 2}},
            "model.C: min (9) is above max (1).",
        ),
        ({"type": "gamma", "gamma": 1}, "model.gamma is not a known field; /docs lists them."),
        (
            {"type": "gamma", "degree": 1.5},
            "model.degree is 1.5, but must be a whole number or a list.",
        ),
        ({"alpha": 1}, "model.type is required."),
        ({"type": "forest"}, 'model.type is "forest", but must be one of "'),
        ("forest", 'model is "forest", but must be one of "'),
    ],
)
def test_a_wrong_model_is_named_in_one_sentence(model, sentence):
    assert said(model=model).startswith(sentence)
    assert ". " not in said(model=model)


def test_each_of_several_mistakes_has_its_sentence():
    assert said(exclude="id", cv={"folds": 1}) == (
        'exclude is "id", but must be a list. '
        "cv.folds is 1, but must be greater than or equal to 2."
    )


FIELDS = [
    (name, field) for name, family in FAMILIES.items() for field in family.options.model_fields
]
SCALARS = st.sampled_from([None, True, -1, 0.5, 1e300, "x"])


@given(st.sampled_from(FIELDS), SCALARS | st.lists(SCALARS, max_size=1))
def test_any_wrong_value_gets_one_sentence_about_its_own_field(place, value):
    name, field = place
    if sentence := said(model={"type": name, field: value}):
        assert sentence.startswith((f"model.{field}", "model: "))
        assert ". " not in sentence
        assert "Input" not in sentence
