"""Folds and the test split: exactly those of scikit-learn's splitters with the same seed.

The two k-fold splitters are on every job's path, so they are done here in one pass, where
scikit-learn builds a mask of all the rows for each fold. The others import it when needed.
"""

import math

import numpy as np

from foldwise.core.arrays import Indices
from foldwise.core.folds import Folds
from foldwise.errors import InvalidInput
from foldwise.tuning.spec import CVSpec


def count_folds(cv: CVSpec, rows: int, keys: Indices | None) -> int:
    """Return how many folds `make_folds` would give, or refuse them, without building any."""
    if cv.method in ("none", "loo"):
        return rows if cv.method == "loo" else 0
    distinct = rows if keys is None else int(np.count_nonzero(np.bincount(keys)))
    folds = cv.folds or 2
    if cv.method == "kfold" and folds > distinct:
        raise InvalidInput(
            "too_few_rows",
            f"cv.folds is {folds}, but only {distinct} rows are left to train on. Lower cv.folds, "
            "or add rows.",
        )
    if distinct < (needed := folds + (cv.method == "time")):
        source = "The table" if cv.column is None else f'Column "{cv.column}"'
        raise InvalidInput(
            "too_few_groups",
            f"{source} has {distinct} distinct value(s) to split by, but {folds} {cv.method} folds "
            f"need {needed}. Lower cv.folds, or choose another cv.column.",
        )
    return distinct if cv.method == "column" else folds * cv.repeats


def make_folds(cv: CVSpec, rows: int, labels: Indices | None, keys: Indices | None) -> Folds:
    """`labels` are the classes to stratify by. `keys` are the ranks of `cv.column`'s values or,
    under `kfold`, a number that copies of a row share.
    """
    count = count_folds(cv, rows, keys)
    if cv.method == "none":
        return Folds.none(rows)
    if cv.method == "loo":
        return Folds(np.arange(rows)[None], rows)
    if cv.method == "kfold" and keys is None:
        return _k_fold(cv, rows, labels)
    first, ranks = _distinct(np.arange(rows) if keys is None else keys)
    if cv.method == "kfold":
        originals = _k_fold(cv, len(first), None if labels is None else labels[first])
        return Folds(originals.parts.take(ranks, axis=1), originals.size)
    if cv.method == "column":
        return Folds(ranks[None], count)
    return _by_group(cv, ranks) if cv.method == "group" else _by_time(count, ranks, len(first))


def some_rows(size: int, most: int) -> Indices:
    """Return a seeded sample, ascending."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, most, replace=False, shuffle=False))


def split_test(
    cv: CVSpec, fraction: float, seed: int, rows: int, labels: Indices | None, keys: Indices | None
) -> Indices:
    """Return the test rows, ascending."""
    from sklearn import model_selection

    count = math.ceil(fraction * rows)
    if cv.method == "time":
        times = np.arange(rows) if keys is None else keys
        return np.flatnonzero(times >= np.sort(times)[rows - count])
    if cv.method == "kfold" and keys is not None:
        first, ranks = _distinct(keys)
        labels = None if labels is None else labels[first]
        originals = split_test(cv, fraction, seed, len(first), labels, None)
        return np.flatnonzero(np.isin(ranks, originals))
    splitter, groups = model_selection.ShuffleSplit, None
    if cv.method == "group":
        splitter, groups = model_selection.GroupShuffleSplit, keys
    elif labels is not None:
        splitter = model_selection.StratifiedShuffleSplit
    splits = splitter(1, test_size=fraction, random_state=seed).split(
        np.empty(rows), labels, groups
    )
    try:
        return np.asarray(np.sort(next(splits)[1]))
    except ValueError as error:
        raise InvalidInput(
            "too_few_rows",
            f"test.fraction {fraction:g} of {rows} rows leaves one side without a row of each "
            "class or a whole group. Change the fraction, or add rows.",
        ) from error


def _distinct(keys: Indices) -> tuple[Indices, Indices]:
    """Return the first row of each distinct key, and each row's rank among those keys."""
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _k_fold(cv: CVSpec, rows: int, labels: Indices | None) -> Folds:
    folds = cv.folds or 5
    random = np.random.RandomState(cv.seed) if cv.shuffle else None
    parts = np.empty((cv.repeats, rows), np.int64)
    for repeat in parts:
        if labels is None:
            order = random.permutation(rows) if random else np.arange(rows)
            repeat[order] = _deal(0, rows, folds)
        else:
            _stratify(labels, folds, random, repeat)
    return Folds(parts, folds)


def _stratify(
    labels: Indices, folds: int, random: np.random.RandomState | None, out: Indices
) -> None:
    """Deal each class in turn, in order of first appearance, going on where the last stopped."""
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    dealt = 0
    for rows in sorted(filter(len, members), key=lambda rows: int(rows[0])):
        parts = _deal(dealt, len(rows), folds)
        if random:
            random.shuffle(parts)
        out[rows], dealt = parts, dealt + len(rows)


def _deal(first: int, count: int, folds: int) -> Indices:
    """Return, sorted, the folds that cards `first` to `first + count` of a deal fall to."""
    extra = (np.arange(folds) - first) % folds < count % folds
    return np.repeat(np.arange(folds), count // folds + extra)


def _by_group(cv: CVSpec, groups: Indices) -> Folds:
    from sklearn.model_selection import GroupKFold

    splitter = GroupKFold(cv.folds, shuffle=cv.shuffle, random_state=cv.seed)
    parts = np.empty_like(groups)
    for fold, (_, validation) in enumerate(splitter.split(groups, groups=groups)):
        parts[validation] = fold
    return Folds(parts[None], splitter.n_splits)


def _by_time(folds: int, times: Indices, distinct: int) -> Folds:
    """`TimeSeriesSplit` over the distinct times: equal stretches, the remainder in the first."""
    from_the_end = (distinct - 1 - times) // (distinct // (folds + 1))
    return Folds(np.maximum(folds - from_the_end, 0)[None], folds + 1, ordered=True)
