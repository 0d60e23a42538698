"""Tables of text, of sparse rows and of very many levels."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from foldwise.tables import Column
from foldwise.tables.sparse import cells_of
from tests.support import as_table


def with_column(table, name, kind, cells):
    return table.append_column(Column(name, kind).field(), cells)


def targets(score, kind, random):
    """Return numbers, counts, or so many classes."""
    score = score / score.std()
    if kind == "count":
        return random.poisson(np.exp(score - score.max() + 3)).astype(float)
    noisy = score + 0.5 * random.normal(size=len(score))
    return noisy if kind == "number" else pd.qcut(noisy, kind, labels=False)


def sparse_problem(kind="number", rows=150, columns=300, seed=0):
    """Return a matrix whose columns differ in size and in how full they are, and its target."""
    random = np.random.default_rng(seed)
    present = random.random((rows, columns)) < 2 / (4 + np.arange(columns))
    x = present * random.lognormal(size=(rows, columns)) * random.uniform(0.3, 3, columns)
    x[:, -1] = 2000 + random.normal(size=rows)
    return sparse.csr_array(x), targets(x[:, :10] @ random.normal(size=10), kind, random)


def sparse_table(x, y, **others):
    table = as_table(pd.DataFrame({"y": y, **others}))
    return with_column(table, "x", "sparse", cells_of(x.indptr, x.indices, x.data))


def reviews(kind=2, rows=300, seed=0):
    """ "good" raises y, "awful" and "not good" lower it, and so does `price`."""
    random = np.random.default_rng(seed)
    filler = [f"{a}{b}" for a in ("ta", "mo", "ré", "ki", "lu") for b in "bcdfghjklmnpqrstvwxz"]
    shares = 1 / np.arange(3, 3 + len(filler))
    moods, price = random.integers(0, 4, rows), random.normal(size=rows)
    texts = []
    for mood in moods:
        words = list(random.choice(filler, random.integers(3, 12), p=shares / shares.sum()))
        words.insert(random.integers(len(words)), ["Good!", "awful,", "not good", "not"][mood])
        texts.append(" ".join(words))
    score = np.array([2, -2, -2, 0])[moods] - 0.7 * price
    return pd.DataFrame({"review": texts, "price": price, "y": targets(score, kind, random)})


def text_table(frame):
    cells = pa.array(frame["review"], pa.string(), from_pandas=True)
    return with_column(as_table(frame.drop(columns="review")), "review", "text", cells)


def ratings(rows=3000, levels=400, seed=0):
    random = np.random.default_rng(seed)
    who, age = random.integers(0, levels, rows), random.normal(size=rows)
    y = random.normal(size=levels)[who] + 0.3 * age + 0.5 * random.normal(size=rows)
    return pd.DataFrame({"who": [f"p{n}" for n in who], "age": age, "y": y})
