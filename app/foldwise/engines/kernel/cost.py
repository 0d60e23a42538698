"""What a kernel search takes: how its memory is shared out, and about how long it runs."""

from foldwise.engines.base import Cost, Size
from foldwise.engines.kernel.options import KernelOptions
from foldwise.solvers.kernel.active_set import MOST_MEMBERS
from foldwise.solvers.kernel.row_cache import COSTLY_TERMS
from foldwise.solvers.kernel.smo import MOST_ROWS

# A single fit needs only its support vectors' rows, so storing all pays only while they are few.
_STORED_REFIT_ROWS = 4000
# Seconds, measured on noisy tables of 2,000 to 60,000 rows. For each cell of the kernel: a term's
# share of the products; and the steps of a classifier, which a regression doubles.
_PRODUCT, _STEPS = 6e-12, 1.5e-9
# For each path: a machine's set-up, and a row's output and score at one C.
_MACHINE, _OUTPUT = 1.5e-4, 1e-6
# Past this many rows the rounds grow in number too.
_QUADRATIC_ROWS = 20_000


class KernelBudget:
    """Bytes are for double precision. What shapes the arithmetic never depends on the threads."""

    def __init__(self, options: KernelOptions, size: Size) -> None:
        self._costs = options.lengths()["C"]
        self._paths = options.count() / self._costs
        self._size, self._terms, self._width = size, size.terms(), max(size.classes, 1)
        self.cache = min(size.budget.memory / 5, 8.0 * size.rows**2)

    def stores(self, refit: bool) -> bool:
        """Whether to take all the rows' products once, for every gamma and pair of classes."""
        rows = self._size.rows
        wanted = self._terms >= COSTLY_TERMS and not (refit and rows > _STORED_REFIT_ROWS)
        return wanted and 8 * rows**2 < self._size.budget.memory / 4

    @property
    def folds_at_once(self) -> int:
        """How many folds fit in memory side by side."""
        return max(1, int((self._size.budget.memory - self._held_out) // self._fold_bytes))

    @property
    def fold_seconds(self) -> float:
        rows, classes = self._size.rows, self._size.classes
        steps = _STEPS * (1 if classes else 2) * max(1, rows / _QUADRATIC_ROWS) ** 0.25
        cells = rows**2 * (_PRODUCT * self._terms + steps * self._costs**0.5)
        machines = 5 + classes * (classes - 1) / 2
        return float(self._paths * (cells + _MACHINE * machines + _OUTPUT * rows * self._costs))

    @property
    def cost(self) -> Cost:
        seconds = self.fold_seconds * (self._size.folds + 1 / self._paths)
        return Cost(seconds, self._fold_bytes + self._held_out, self._terms)

    @property
    def _fold_bytes(self) -> float:
        """What one fold holds while it runs one fit at a time."""
        rows = self._size.rows
        points = rows * (3 * self._terms + self.stores(refit=not self._size.folds) * rows)
        path = self._costs * (rows * (4 + 4 * self._width) + 2 * self._width**2) + 20 * rows
        solver = min(rows, MOST_ROWS) ** 2 + min(rows, MOST_MEMBERS) ** 2
        return 8.0 * (points + path + solver) + self.cache

    @property
    def _held_out(self) -> float:
        outputs = self._size.rows * self._width * bool(self._size.folds)
        # A result takes some 500 bytes besides its outputs.
        return self._paths * self._costs * (8.0 * outputs + 500 * self._size.folds)
