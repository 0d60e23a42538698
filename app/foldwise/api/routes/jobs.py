"""Starting, following and ending training jobs."""

import hashlib
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse
from pydantic import Field, ValidationError

from foldwise.api.answers import Page, Paging, json_answer, moment
from foldwise.api.mistakes import describe_mistakes
from foldwise.api.openapi.bodies import JOB_BODY
from foldwise.api.paths import location
from foldwise.api.service import Service, Services
from foldwise.api.threads import on_thread, while_client_waits
from foldwise.api.uploads import (
    Content,
    Options,
    is_form,
    received_form,
    received_json,
    required_part,
    whole_json,
)
from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.jobs.submission import Submission
from foldwise.serving.predictor import Reading
from foldwise.storage import jobs
from foldwise.storage.dataset_file import NewTable, write_table
from foldwise.storage.files import checksum
from foldwise.tables import Limits, ReadOptions, decode_json
from foldwise.tuning.spec import JobSpec

router = APIRouter(prefix="/jobs", tags=["Jobs"])

Wait = Annotated[
    float,
    Query(
        ge=0,
        le=86400,
        description="Seconds to hold the answer while the job runs.",
        openapi_examples={"a minute": {"value": 60}},
    ),
]
JobInPath = Annotated[str, InPath(description="The `id` from `POST /jobs` or `GET /jobs`.")]
StatusInQuery = Annotated[jobs.Status | None, Query(description="List only these.")]
IdempotencyKey = Annotated[
    str | None, Header(description="Repeating a request with the same key returns the same job.")
]


class _Sent(NamedTuple):
    spec: Content
    file: Content | None


class Progress(TypedDict):
    done: Annotated[int, Field(description="Steps finished.")]
    total: Annotated[int, Field(description="It grows if a grid is widened.")]


class Job(TypedDict):
    id: Annotated[str, Field(description="For `/jobs/{job}`.")]
    status: Annotated[jobs.Status, Field(description="The last three are final.")]
    progress: Annotated[Progress, Field(description="In fits, or pieces of a search.")]
    note: Annotated[str | None, Field(description="Why a running job is waiting.")]
    model: Annotated[str | None, Field(description="Its model's id, once it has succeeded.")]
    error: Annotated[jobs.Failure | None, Field(description="Why it failed.")]
    warnings: Annotated[list[Notice], Field(description="From reading a table sent with it.")]
    dataset: Annotated[str, Field(description="Its table's id.")]
    spec: Annotated[dict[str, Any], Field(description="With its defaults filled in.")]
    created_at: Annotated[datetime, Field(description="When it was accepted.")]
    started_at: Annotated[datetime | None, Field(description="When a worker took it.")]
    ended_at: Annotated[datetime | None, Field(description="When it ended.")]


@router.post("", status_code=202, response_model=Job, openapi_extra=JOB_BODY)
async def submit_job(
    request: Request,
    service: Services,
    options: Options,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Train a model: a JSON spec, or a multipart `file` with its `spec`."""
    async with _received(request, service) as sent:
        submit = partial(_submit, service, sent, options, idempotency_key)
        job = await on_thread(request, "storing", submit)
    if wait:
        job = await while_client_waits(request, service.watcher.wait(job, wait))
    return json_answer(shown(job), 202, location(request.scope, f"/jobs/{job.id}"))


@router.get("", response_model=Page[Job])
def list_jobs(service: Services, paging: Paging, status: StatusInQuery = None) -> Response:
    """The jobs, newest first."""
    return paging.answer(partial(service.store.jobs.newest, status=status), shown)


@router.get("/{job}", response_model=Job)
async def describe_job(
    request: Request, service: Services, job: JobInPath, wait: Wait = 0
) -> Response:
    """The job as it stands. Once it has succeeded, `model` is its model's id."""
    if not wait:
        return json_answer(shown(await run_in_threadpool(service.store.jobs.get, job)))
    waiting = service.watcher.wait(await _followed(service, job), wait)
    return json_answer(shown(await while_client_waits(request, waiting)))


async def _followed(service: Services, job: JobInPath) -> jobs.Job:
    return service.watcher.last_seen(job) or await run_in_threadpool(service.store.jobs.get, job)


@router.get("/{job}/events", response_class=EventSourceResponse)
async def follow_job(
    service: Services, found: Annotated[jobs.Job, Depends(_followed)]
) -> AsyncIterable[Job]:
    """The job as it stands, then again whenever it changes, until it ends."""
    async with aclosing(service.watcher.follow(found)) as states:
        async for state in states:
            yield shown(state)


@router.post("/{job}/cancel", response_model=Job)
def cancel_job(service: Services, job: JobInPath) -> Response:
    """Stop a job that has not ended. Any other is a 409."""
    return json_answer(shown(service.store.jobs.cancel(job)))


@router.delete("/{job}", status_code=204)
def delete_job(service: Services, job: JobInPath) -> None:
    """Remove an ended job, and any table that came with it. Its model stays."""
    service.store.jobs.remove(job)


def shown(job: jobs.Job) -> Job:
    return Job(
        id=job.id,
        status=job.status,
        progress=Progress(done=job.done, total=job.total),
        note=job.note,
        model=job.model,
        error=job.error,
        warnings=job.warnings,
        dataset=job.dataset,
        spec=job.spec,
        created_at=moment(job.created_at),
        started_at=None if job.started_at is None else moment(job.started_at),
        ended_at=None if job.ended_at is None else moment(job.ended_at),
    )


@asynccontextmanager
async def _received(request: Request, service: Service) -> AsyncIterator[_Sent]:
    if is_form(request):
        async with received_form(request, service, "file", "spec") as parts:
            yield _Sent(required_part(parts, "spec"), parts.get("file"))
    else:
        async with received_json(request, service) as body:
            yield _Sent(body, None)


def _submit(service: Service, sent: _Sent, options: ReadOptions, key: str | None) -> jobs.Job:
    fingerprint = None
    if key:
        key, digests = _digest(key.encode()), f"{_digest(sent.spec)} {_digest(sent.file or b'')}"
        fingerprint = _digest(f"{digests} {options}".encode())
        if earlier := service.store.jobs.with_key(key, fingerprint):
            return earlier
    with service.store.blobs.scratch(made=False) as folder:
        spec, table = service.readers.call("storing", _read, sent, options, folder)
        return service.submitter.submit(Submission(spec, table, key or None, fingerprint))


def _read(sent: _Sent, reading: Reading, folder: Path) -> tuple[JobSpec, NewTable | None]:
    """Return the spec, and write the table that came with it."""
    spec, data = _parse_spec(whole_json(sent.spec, reading.limits), reading.limits)
    if sum(way is not None for way in (spec.dataset, data, sent.file)) != 1:
        raise InvalidInput(
            "invalid_spec",
            'Give the table in exactly one way: "dataset" (the id of a stored table), '
            '"data" (a JSON table), or a multipart "file".',
        )
    if spec.dataset is None:
        source = sent.file if data is None else data
        return spec, write_table(source, folder, reading.options, reading.limits)
    unset = vars(ReadOptions())
    if given := [name for name, value in vars(reading.options).items() if value != unset[name]]:
        raise InvalidInput(
            "unknown_parameter",
            f"A stored dataset is already read, so {quoted(given)} would do nothing. Give "
            "reading options to POST /datasets, or send the file with the job.",
        )
    return spec, None


def _parse_spec(body: bytes, limits: Limits) -> tuple[JobSpec, object]:
    """Return the spec and its inline table, whose rows must not pass through pydantic."""
    fields = decode_json(body, limits)
    if not isinstance(fields, dict):
        raise InvalidInput("invalid_spec", 'The spec is a JSON object, such as {"target": ...}.')
    if not isinstance(data := fields.pop("data", None), dict | list | None):
        raise InvalidInput(
            "invalid_spec",
            'data is a JSON table, such as {"rows": [...]} or {"columns": {...}}. Send a file '
            'as the multipart "file", or to /datasets.',
        )
    try:
        return JobSpec.model_validate(fields), data
    except ValidationError as error:
        raise InvalidInput("invalid_spec", describe_mistakes(error.errors(), fields)) from error


def _digest(content: Content) -> str:
    return checksum(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
