"""Prometheus metrics. Several processes keep their counts in files, which any can add up."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import psutil
from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics import disable_created_metrics

from foldwise.api.service import Services
from foldwise.api.threads import promptly
from foldwise.errors import Notice, Unavailable
from foldwise.storage.store import Store

router = APIRouter(tags=["Operations"])

# Several processes cannot have `_created` series, and one should answer the same.
disable_created_metrics()  # type: ignore[no-untyped-call]
_OWN = CollectorRegistry()
_SECONDS = Histogram(
    "foldwise_request_duration_seconds",
    "From a request's headers to the end of its answer.",
    ["method", "route", "status"],
    registry=_OWN,
    buckets=(0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
)
_ROWS = Counter("foldwise_predicted_rows", "Rows predicted.", ["model"], registry=_OWN)
_WARNINGS = Counter(
    "foldwise_prediction_warnings",
    "Warnings given with predictions.",
    ["model", "code"],
    registry=_OWN,
)
CACHED_BYTES = Gauge(
    "foldwise_model_cache_bytes",
    "Estimated size of the models held ready, over all processes.",
    registry=_OWN,
    multiprocess_mode="livesum",
)

# Looking a series up takes several times as long as counting in it.
request_seconds = cache(_SECONDS.labels)
_predicted_rows = cache(_ROWS.labels)


def count_predictions(name: str | None, rows: int, warnings: list[Notice]) -> None:
    """Count by the model's name: by id, every retraining would add series for good."""
    _predicted_rows(name or "").inc(rows)
    for warning in warnings:
        _WARNINGS.labels(name or "", warning["code"]).inc()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Services) -> Response:
    """Requests and predictions of all this server's processes, and the jobs and workers."""
    up = GaugeMetricFamily("foldwise_catalog_up", "Whether the database answers.")
    stored: list[Metric] = []
    with suppress(Unavailable):
        stored = await promptly(partial(_from_catalog, service.store))
    up.add_metric([], bool(stored))
    text = await asyncio.to_thread(generate_latest, _Scrape([*stored, up]))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Scrape(NamedTuple):
    stored: list[Metric]

    def collect(self) -> list[Metric]:
        return [*_counted(), *self.stored]


def _from_catalog(store: Store) -> list[Metric]:
    workers = len(store.workers.alive())
    jobs = GaugeMetricFamily("foldwise_jobs", "Stored jobs.", labels=["status"])
    for status, count in store.jobs.counts().items():
        jobs.add_metric([status], count)
    return [GaugeMetricFamily("foldwise_workers", "Workers that are alive.", workers), jobs]


def _counted() -> Iterator[Metric]:
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        yield from _OWN.collect()
        return
    for path in Path(folder).glob("gauge_livesum_*.db"):
        if not psutil.pid_exists(process := int(path.stem.rpartition("_")[2])):
            multiprocess.mark_process_dead(process, folder)  # type: ignore[no-untyped-call]
    yield from multiprocess.MultiProcessCollector(None, folder).collect()  # type: ignore[no-untyped-call]
