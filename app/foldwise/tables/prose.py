"""What a word is, and whether a column holds free text rather than ids or labels."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import regex

# Chinese, Japanese, Thai and their neighbours put no spaces between words. Each character stands
# for one there, so that pairs of words are the character bigrams that search engines index.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]"
_WORD = regex.compile(rf"[\w--{_UNSPACED}]{{2,}}|[\w&&{_UNSPACED}]\p{{M}}*", regex.VERSION1)
_IS_UNSPACED = regex.compile(_UNSPACED)
_LETTERS = regex.compile(r"\p{L}\p{M}*\p{L}")

# So many cells, and so much of each, tell text from ids.
_SAMPLE, _SAMPLE_CHARACTERS = 200, 10_000
# "Order 66", "Ada Lovelace" and an e-mail address stay below this.
_FEWEST_WORDS = 2.5
# Cells that repeat so often are labels, such as "Agree a little", unless they are this long on
# average. So are any whose distinct ones hold fewer words than this in all.
_LABEL_REPEATS, _LABEL_WORDS, _ALL_LABELS_WORDS = 2, 4, 200


def words_of(text: str) -> list[str]:
    """Split text into words of two or more letters or digits, in lower case."""
    words: list[str] = _WORD.findall(unicodedata.normalize("NFKC", text).lower())
    return words


def pair_of(first: str, second: str) -> str:
    unspaced = _IS_UNSPACED.match(first) and _IS_UNSPACED.match(second)
    return first + second if unspaced else f"{first} {second}"


def sample_of(cells: pa.Array | pa.ChunkedArray) -> list[str]:
    """Return the starts of some filled cells, from all over the column."""
    filled = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
    rows = filled[:: 1 + len(filled) // _SAMPLE].tolist()
    return [cells[row].as_py()[:_SAMPLE_CHARACTERS] for row in rows]


def is_free_text(sample: Sequence[str]) -> bool:
    """Whether a text column is made of words, which ids are not."""
    return _mean_words(sample) >= _FEWEST_WORDS


def are_sentences(levels: Mapping[str, int]) -> bool:
    """Whether a column's distinct cells, given with their counts, are free text."""
    sample = islice(levels, 0, None, 1 + len(levels) // _SAMPLE)
    words = _mean_words([level[:_SAMPLE_CHARACTERS] for level in sample])
    repeated = sum(levels.values()) > _LABEL_REPEATS * len(levels)
    return (
        words >= (_LABEL_WORDS if repeated else _FEWEST_WORDS)
        and words * len(levels) >= _ALL_LABELS_WORDS
    )


def _mean_words(texts: Sequence[str]) -> float:
    """Count runs between spaces that hold letters, and unspaced characters two to a word."""
    spaced = sum(bool(_LETTERS.search(run)) for text in texts for run in text.split())
    unspaced = sum(len(_IS_UNSPACED.findall(text)) for text in texts if not text.isascii())
    return max(spaced, unspaced / 2) / max(len(texts), 1)
