"""The durable queue, as its clients see it.

The names and arguments here are stored with waiting jobs, so later releases must keep them.
"""

from typing import Literal

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import WorkflowSerializationFormat as Serialization

from foldwise.storage.database import Connection, Database, reaching_database
from foldwise.storage.jobs import Job
from foldwise.storage.migrate import migration_lock

APPLICATION = "foldwise"
# DBOS's default changes with the source, which would strand waiting jobs at every upgrade.
APPLICATION_VERSION = "1"
WORKFLOW = "train"

# Every worker runs jobs from both lanes at once, so a short job never waits for a long one.
Lane = Literal["short", "long"]
# Estimated seconds on one core: about as long as anyone will watch for an answer.
SHORT_SECONDS = 3
# Short jobs run beside a long one, which may be using all of the worker's memory budget.
SHORT_MEMORY_SHARE = 1 / 8
# The most workers that share a job. Each needs a workflow, which costs a row at submission and a
# claim later, even if the job is cancelled.
_MOST_SHARES = 32


@reaching_database()
def connect(database: Database) -> DBOSClient:
    """Return a client, which enqueues but never runs anything."""
    with migration_lock(database):  # Its own lock is a session's, which a pooler does not keep.
        DBOS.migrate(database.url)
    return DBOSClient(
        system_database_engine=database.engine,
        application_name=APPLICATION,
        serializer=DBOSPortableJSONSerializer(),
        retry_connection_errors=False,
    )


def enqueue(client: DBOSClient, connection: Connection, job: Job, lane: Lane) -> None:
    """Queue a workflow for each share of a job's pieces, or one for all of the job."""
    for piece in range(min(job.pieces, _MOST_SHARES)) or [None]:
        options = EnqueueOptions(
            workflow_name=WORKFLOW,
            workflow_id=job.id if piece is None else f"{job.id}.{piece}",
            queue_name=lane,
            app_version=APPLICATION_VERSION,
            serialization_type=Serialization.PORTABLE,
        )
        client.enqueue_in_transaction(connection, options, job.id, lane, piece)


def share_from(job: Job, piece: int) -> range:
    """Return the pieces that the workflow queued for this one computes."""
    return range(piece, job.pieces, _MOST_SHARES)


def job_of(workflow: str) -> str:
    return workflow.partition(".")[0]
