"""Words, and free text told from ids and labels."""

import uuid

import numpy as np
import pytest

from foldwise.tables.prose import is_free_text, words_of
from tests.tables.support import one_column

WORDS = "the food was not very good and we will come again soon".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's a CAFÉ, 24/7!", ["it", "café", "24"]),
        ("cafe\u0301 ｇｏｏｄ", ["café", "good"]),
        ("很好吃 iPhone很贵。", ["很", "好", "吃", "iphone", "很", "贵"]),
        ("ラーメン", ["ラ", "ー", "メ", "ン"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_sentences_are_text_however_often_they_repeat():
    random = np.random.default_rng(0)
    sentences = [" ".join(random.choice(WORDS, 7)) for _ in range(40)]
    for cells in (sentences, sentences * 20):
        table = one_column(*cells)
        assert (table.types, table.warnings) == ({"x": "text"}, {})


def test_short_titles_are_text_unless_each_repeats():
    random = np.random.default_rng(0)
    titles = [" ".join(random.choice(WORDS, 3)) for _ in range(100)]
    assert one_column(*titles, *["Untitled"] * 40).types == {"x": "text"}
    assert one_column(*titles * 5).types == {"x": "category"}


def test_a_few_long_labels_are_a_category():
    labels = ["Neither agree nor disagree at all", "I agree with most of it", "I do not know"]
    assert one_column(*labels * 20).types == {"x": "category"}


@pytest.mark.parametrize(
    "form", ["{id}", "Order {n}", "user.{n}@example.org", "https://a.org/b/{n}"]
)
def test_ids_are_no_free_text(form):
    cells = [form.format(n=n, id=uuid.uuid5(uuid.NAMESPACE_DNS, str(n))) for n in range(50)]
    assert not is_free_text(cells)
    assert "text_column" in one_column(*cells).warnings
