"""The one loop over folds.

An engine fits paths of candidates on one fold at a time. The sweep keeps a plain result for each
(fold, path), so those that other workers computed simply need no fitting here.
"""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor
from foldwise.core.options import Params, key_of
from foldwise.engines.base import Engine, Fit, Path, PathFit
from foldwise.engines.problem import Problem


class Scores(NamedTuple):
    """The scorer's values, of shape (folds, candidates)."""

    train: Matrix
    validation: Matrix
    converged: Mask  # for each candidate: on every fold


class Sweep:
    """One engine's cross-validation. No (fold, path) is ever fitted twice."""

    def __init__(self, problem: Problem, engine: Engine) -> None:
        self.problem, self.engine = problem, engine
        self._fits: dict[Hashable, dict[int, PathFit]] = defaultdict(dict)  # by path, then fold
        self._places: dict[Hashable, tuple[dict[int, PathFit], int]] = {}  # by candidate

    def scores(self, candidates: Sequence[Params]) -> Scores:
        """Fit and score these candidates on every fold."""
        paths = self.engine.paths(candidates)
        self.fit(paths, range(len(self.problem.folds)))
        parts = [self._path_scores(path) for path in paths]
        # Under leave-one-out, a needless copy of the scores is larger than the table.
        if paths == [list(candidates)]:
            return parts[0]
        places = {key_of(own): place for place, own in enumerate(chain.from_iterable(paths))}
        order = [places[key_of(candidate)] for candidate in candidates]
        return Scores(
            *(np.concatenate(own, axis=-1)[..., order] for own in zip(*parts, strict=True))
        )

    def fit(self, paths: Sequence[Path], folds: Sequence[int]) -> None:
        """Fit these paths on whichever of these folds lack a result."""
        engine, context = self.engine, self.problem.context
        results = {key_of(path[0]): self._fits[_path_key(path)] for path in paths}
        for path, fits in zip(paths, results.values(), strict=True):
            self._places |= {key_of(own): (fits, place) for place, own in enumerate(path)}
        folds, each = ([0], len(folds)) if engine.all_folds_at_once else (folds, 1)
        pairs = list(zip(paths, results.values(), strict=True))
        missing = {fold: [path for path, fits in pairs if fold not in fits] for fold in folds}
        pace = _Pace(self.problem, each * sum(len(p) for own in missing.values() for p in own))
        context.advance(each * len(folds) * sum(map(len, paths)) - pace.fits)

        def keep(fit: PathFit) -> None:
            results[key_of(fit.candidates[0])][fit.fold] = fit
            pace.advance(each * len(fit.candidates))

        for repeat, own in groupby(filter(missing.get, folds), self._repeat):
            at_once = engine.prepare(paths, repeat)
            pace.start()
            context.pool.map(lambda fold: engine.fit_fold(missing[fold], fold, keep), own, at_once)

    def results(self) -> list[dict[str, Any]]:
        """Return all that is fitted, as plain values and arrays."""
        return [fit._asdict() for fits in self._fits.values() for fit in fits.values()]

    def adopt(self, results: Iterable[dict[str, Any]]) -> None:
        """Take in the `results` of another sweep of the same problem."""
        for result in results:
            fit = PathFit(**result)
            self._fits[_path_key(fit.candidates)][fit.fold] = fit

    def held_out(self, candidate: Params) -> Tensor:
        """Return each row's outputs from the fold that holds it out, for a scored candidate.

        The shape is (repeats, rows, width), with NaN for a row that no fold holds out.
        """
        problem = self.problem
        outputs = np.full((*problem.folds.parts.shape, problem.width), np.nan)
        for repeat, fits in groupby(self._own_fits(candidate), lambda fit: self._repeat(fit.fold)):
            for rows, block in self.engine.predict(list(fits)):
                outputs[repeat, rows] = problem.with_offset(block[0], rows)
        return outputs

    def outputs(self, candidates: Sequence[Params], fold: int) -> Tensor:
        """Return scored candidates' outputs on one fold's held-out rows, stacked."""
        held_out = self.problem.folds.validation(fold)
        outputs = np.empty((len(candidates), len(held_out), self.problem.width))
        places = [self._places[key_of(candidate)] for candidate in candidates]
        for fits in {id(fits): fits for fits, _ in places}.values():
            wanted, own = np.transpose([(i, at) for i, (f, at) in enumerate(places) if f is fits])
            for rows, block in self.engine.predict([fits[fold]]):
                outputs[np.ix_(wanted, np.searchsorted(held_out, rows))] = block[own]
        return self.problem.with_offset(outputs, held_out)

    def refit(self, candidate: Params) -> Fit:
        """Fit on all the rows; raise TrainingFailed if no such model exists."""
        return self.engine.refit(candidate, self._own_fits(candidate))

    def path(self, candidates: Sequence[Params], selected: Params) -> dict[str, Any]:
        """Return JSON for the report on how the model changes along the candidates' penalty."""

        def models(candidate: Params) -> list[Any]:
            fits, place = self._places[key_of(candidate)]
            return [fits[fold].models[place] for fold in sorted(fits)]

        return self.engine.report(candidates, selected, models)

    def _path_scores(self, path: Path) -> Scores:
        fits = self._places[key_of(path[0])][0]
        if self.engine.all_folds_at_once:
            return Scores(fits[0].train.T, fits[0].validation.T, fits[0].converged)
        rows = [(fit.train, fit.validation, fit.converged) for _, fit in sorted(fits.items())]
        train, validation, converged = map(np.array, zip(*rows, strict=True))
        return Scores(train, validation, np.asarray(converged.all(axis=0)))

    def _own_fits(self, candidate: Params) -> list[PathFit]:
        fits, place = self._places.get(key_of(candidate), ({}, 0))
        return [fits[fold].only(place) for fold in sorted(fits)]

    def _repeat(self, fold: int) -> int:
        return self.problem.folds.locate(fold)[0]


class _Pace:
    """Reports progress, and ends a sweep that is plainly too slow for the job's time limit."""

    def __init__(self, problem: Problem, fits: int) -> None:
        self.fits, self._context = fits, problem.context
        self._done, self._started = 0, 0.0

    def start(self) -> None:
        self._started = self._started or time.monotonic()

    def advance(self, fits: int) -> None:
        self._context.advance(fits)
        self._done += fits
        under_way = fits * (self._context.budget.threads - 1)
        self._context.check_pace(self._started, min((self._done + under_way) / self.fits, 1))


def _path_key(path: Path) -> Hashable:
    return tuple(map(key_of, path))
