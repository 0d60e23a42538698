"""How a linear job's time and memory grow with its table."""

from functools import partial

from benchmarks.harness import Result, correlated, service, time_job, upload_arrays

ROWS, COLUMNS = 100_000, 30


def measure(kind, rows, columns, **settings):
    x, signal = correlated(rows, columns)
    y = signal + x[::-1, 0]
    with service(**settings) as server:
        dataset = upload_arrays(server, x, y if kind in ("ridge", "lasso") else y > 0)
        return time_job(server, dataset=dataset, target="y", model={"type": kind})


def growth(kind):
    """Ten times the rows may cost twelve times the time; columns cost up to their square."""
    base = measure(kind, ROWS, COLUMNS)
    yield Result(f"{kind}, {ROWS:,} × {COLUMNS}", base.seconds, target=None, memory=base.memory)
    for rows, columns, most in ((10 * ROWS, COLUMNS, 12), (ROWS, 10 * COLUMNS, None)):
        job, allowed = measure(kind, rows, columns), 1.5 * 8 * rows * columns + 400e6
        side = "under" if job.memory < allowed else "**over**"
        note = f"{job.seconds / base.seconds:.1f}x the time; {side} {allowed / 1e6:,.0f} MB"
        work, target = f"{kind}, {rows:,} × {columns}", most and most * base.seconds
        yield Result(work, job.seconds, target=target, memory=job.memory, note=note)


def past_the_budget():
    job = measure("ridge", 1_000_000, 150, worker_memory="256MiB")
    work = "ridge, 1.2 GB of numbers on a budget of 256 MiB"
    yield Result(work, job.seconds, target=None, memory=job.memory)


CASES = {kind: partial(growth, kind) for kind in ("lasso", "logistic", "linear_svm")}
CASES["budget"] = past_the_budget
