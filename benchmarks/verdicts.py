"""How often the verdict is right on problems whose answer is known.

    python -m benchmarks.verdicts [FIRST_SEED [SEEDS]]

The probes' constants were chosen with the help of `TUNING`. Of `FRESH`, only the ripple had a part.
"""

import sys
from collections import Counter

from threadpoolctl import threadpool_limits

from tests.analysis.problems import FRESH, TUNING

# The probes' constants were chosen on seeds below this one.
FIRST_SEED, SEEDS = 1000, 10


def describe(problem):
    task = "classes" if problem.noise is None else f"noise {problem.noise:g}"
    settings = problem.model | ({"metric": problem.metric} if problem.metric else {})
    model = ", ".join(v if k == "type" else f"{k} {v}" for k, v in settings.items())
    table = f"{problem.rows:,} × {problem.columns}, {problem.shape}"
    return f"{problem.truth}, {task}", table, model


def tabulate(problems, seeds):
    print("| Truth | Table | Model | Answer | Right | Otherwise |\n" + "|---" * 6 + "|")
    right = 0
    for problem in problems:
        verdicts = Counter(map(problem.judged, seeds))
        hits = verdicts.pop(problem.verdict, 0)
        others = ", ".join(f"`{verdict}` {count}" for verdict, count in verdicts.items())
        cells = *describe(problem), f"`{problem.verdict}`", str(hits), others
        print("|", " | ".join(cells), "|", flush=True)
        right += hits
    total = len(problems) * len(seeds)
    print(f"\nRight in {right} of {total} runs ({right / total:.1%}).\n")


def main(first=FIRST_SEED, seeds=SEEDS):
    for name, problems in {"Tuning": TUNING, "Fresh": FRESH}.items():
        print(f"{name} problems\n")
        tabulate(problems, range(first, first + seeds))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
