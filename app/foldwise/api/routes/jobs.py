"""Starting, following and ending training jobs."""

import asyncio
import hashlib
from collections.abc import AsyncIterable
from contextlib import aclosing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse
from pydantic import ValidationError
from typing_extensions import TypedDict

from foldwise.api.answers import Page, Paging, json_answer, moment
from foldwise.api.openapi import JOB_BODY
from foldwise.api.problems import describe_mistakes
from foldwise.api.service import Service, Services
from foldwise.api.uploads import (
    Content,
    Options,
    is_form,
    read_json_body,
    received_form,
    required_part,
)
from foldwise.errors import InvalidInput, Notice
from foldwise.jobs.submission import Submission
from foldwise.storage import jobs
from foldwise.storage.files import checksum
from foldwise.tables import ReadOptions, decode_json
from foldwise.tuning.spec import JobSpec

router = APIRouter(prefix="/jobs", tags=["Jobs"])

Wait = Annotated[
    float, Query(ge=0, le=86400, description="Seconds to hold the answer while the job runs.")
]
IdempotencyKey = Annotated[
    str | None, Header(description="Repeating a request with the same key returns the same job.")
]


class Progress(TypedDict):
    done: int
    total: int


class Job(TypedDict):
    id: str
    status: jobs.Status
    progress: Progress
    note: str | None
    model: str | None
    error: jobs.Failure | None
    warnings: list[Notice]
    dataset: str
    spec: dict[str, Any]
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@router.post("", status_code=202, response_model=Job, openapi_extra=JOB_BODY)
async def submit_job(
    request: Request,
    service: Services,
    options: Options,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Train a model: a JSON spec, or a multipart `file` with its `spec`."""
    submit = partial(_submit, service, options, idempotency_key)
    if is_form(request):
        async with received_form(request, service, "file", "spec") as parts:
            job = await asyncio.to_thread(submit, required_part(parts, "spec"), parts.get("file"))
    else:
        job = await asyncio.to_thread(submit, await read_json_body(request, service.settings), None)
    if wait:
        job = await service.watcher.wait(job.id, wait, job)
    return json_answer(shown(job), 202, {"Location": f"/jobs/{job.id}"})


@router.get("", response_model=Page[Job])
def list_jobs(service: Services, paging: Paging, status: jobs.Status | None = None) -> Response:
    return paging.answer(partial(service.store.jobs.newest, status=status), shown)


@router.get("/{job}", response_model=Job)
async def describe_job(service: Services, job: str, wait: Wait = 0) -> Response:
    return json_answer(shown(await service.watcher.wait(job, wait)))


def _existing(service: Services, job: str) -> str:
    return service.store.jobs.get(job).id


@router.get("/{job}/events", response_class=EventSourceResponse)
async def follow_job(
    service: Services, job_id: Annotated[str, Depends(_existing)]
) -> AsyncIterable[Job]:
    """The job as it stands, then again whenever it changes, until it ends."""
    last = None
    async with aclosing(service.watcher.follow(job_id)) as states:
        async for state in states:
            if (current := shown(state)) != last:
                yield (last := current)


@router.post("/{job}/cancel", response_model=Job)
def cancel_job(service: Services, job: str) -> Response:
    return json_answer(shown(service.store.jobs.cancel(job)))


@router.delete("/{job}", status_code=204)
def delete_job(service: Services, job: str) -> None:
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


def _submit(
    service: Service, options: ReadOptions, key: str | None, body: Content, file: Content | None
) -> jobs.Job:
    fingerprint = None
    if key:
        key = _digest(key.encode())
        fingerprint = _digest(f"{_digest(body)} {_digest(file or b'')} {options}".encode())
        if earlier := service.store.jobs.with_key(key, fingerprint):
            return earlier
    spec, data = _parse_spec(service, body)
    if data is not None and file is not None:
        raise InvalidInput("invalid_spec", 'Give the table as "data" or as a "file", not both.')
    table = file if data is None else data
    return service.submitter.submit(Submission(spec, table, options, key or None, fingerprint))


def _parse_spec(service: Service, body: Content) -> tuple[JobSpec, object]:
    """Return the spec and its inline table, whose rows must not pass through pydantic."""
    if isinstance(body, Path):
        service.limits.check("json_bytes", body.stat().st_size)
        body = body.read_bytes()
    fields = decode_json(body, service.limits)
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
        raise InvalidInput("invalid_spec", describe_mistakes(error.errors())) from error


def _digest(content: Content) -> str:
    return checksum(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
