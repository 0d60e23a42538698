"""The settings that bound a table and a job, in the forms that lower layers take."""

from foldwise.core.context import Budget
from foldwise.errors import TooLarge
from foldwise.settings import Settings
from foldwise.tables import Limits


def table_limits(settings: Settings) -> Limits:
    return Limits(
        decompressed_bytes=settings.max_decompressed_bytes,
        columns=settings.max_columns,
        json_bytes=settings.max_json_bytes,
    )


def job_budget(settings: Settings) -> Budget:
    return Budget(
        threads=settings.worker_threads,
        memory=int(settings.worker_memory),
        candidates=settings.max_candidates,
    )


def past_memory(settings: Settings) -> TooLarge:
    return TooLarge(
        "table_too_large",
        f"Reading the table takes more than {settings.api_memory.human_readable()} of memory, the "
        "limit set by FOLDWISE_API_MEMORY. Send it as CSV, JSON Lines or Parquet, which are read "
        "a piece at a time; send less; or raise the limit.",
    )
