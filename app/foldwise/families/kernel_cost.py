"""What a kernel search takes: how its memory is shared out, and about how long it runs."""

from dataclasses import dataclass
from functools import cached_property

from foldwise.families.base import Cost, Size, count_candidates
from foldwise.families.kernel_options import DEFAULT_COSTS, DEFAULT_GAMMAS, KernelOptions
from foldwise.solvers.smo import MOST_ROWS

# With fewer terms, BLAS computes a product as fast as a stored one is fetched.
_STORED_TERMS = 100
# A single fit needs only its support vectors' rows, so storing all pays only while they are few.
_STORED_REFIT_ROWS = 4000


@dataclass(frozen=True)
class Shares:
    """Bytes, in double precision. What shapes the arithmetic never depends on the threads."""

    rows: int
    terms: int
    classes: int
    costs: int  # in the longest path
    memory: float

    @property
    def cache(self) -> float:
        return min(self.memory / 5, 8.0 * self.rows**2)

    def stores(self, refit: bool) -> bool:
        """Whether to take all the rows' products once, for every gamma and pair of classes."""
        wanted = self.terms >= _STORED_TERMS and not (refit and self.rows > _STORED_REFIT_ROWS)
        return wanted and 8 * self.rows**2 < self.memory / 3

    @cached_property
    def lane(self) -> float:
        """What one fold holds while it runs one fit at a time."""
        points = 8.0 * self.rows * (3 * self.terms + self.stores(refit=False) * self.rows)
        paths = 8.0 * self.rows * (self.costs * (4 + 4 * self.classes) + 20)
        return points + paths + self.cache + 8 * min(self.rows, MOST_ROWS) ** 2

    @property
    def lanes(self) -> int:
        return max(1, int(0.9 * self.memory // self.lane))


def count_paths(options: KernelOptions) -> tuple[int, int]:
    """Return how many paths along C each fold has, and their length."""
    axes = options.axes()
    costs = count_candidates({"C": axes.pop("C")}, len(DEFAULT_COSTS))
    return count_candidates(axes, len(DEFAULT_GAMMAS)), costs


def estimate(options: KernelOptions, size: Size) -> Cost:
    paths, costs = count_paths(options)
    terms, pairs = size.terms(), max(1, size.classes * (size.classes - 1) // 2)
    # For each cell of the kernel: a share of the products, and the steps, more along a path.
    cell = 1e-11 * terms + (1e-9 if size.classes else 2e-9) * costs**0.5
    path = size.rows**2 * cell + pairs * 2e-4 + size.rows * costs * 1e-6 + 1e-3
    held_out = 8.0 * size.rows * max(size.classes, 1) * paths * costs * bool(size.folds)
    shares = Shares(size.rows, terms, size.classes, costs, size.budget.memory)
    return Cost((size.folds * paths + 1) * path, shares.lane + held_out, terms)
