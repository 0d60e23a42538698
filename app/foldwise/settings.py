"""Every setting, each read from a FOLDWISE_* variable."""

import ipaddress
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from foldwise import logs
from foldwise.core import machine
from foldwise.errors import InvalidInput

Size = Annotated[ByteSize, Field(gt=0)]
Key = Annotated[str | None, Field(repr=False, pattern=r"^[!-~]+$")]
_PREFIX = r"^(/[A-Za-z0-9._~-]+)*$"


def _as_prefix(path: str) -> str:
    return f"/{path.strip('/')}".rstrip("/")


def _half_of_memory() -> ByteSize:
    """Half, since the API, mapped datasets and the system's file cache need the rest."""
    return ByteSize(machine.memory() // 2)


def _api_memory(settings: dict[str, Any]) -> ByteSize:
    """A share of a quarter of the memory. The largest JSON that is accepted needs about 3 GiB."""
    share = machine.memory() // (4 * settings.get("processes", 1))
    return ByteSize(min(max(share, 512 * 2**20), 4 * 2**30))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOLDWISE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    processes: PositiveInt = 1
    api_memory: Size = Field(default_factory=_api_memory)
    model_cache_bytes: Size = ByteSize(2**30)
    root_path: Annotated[str, BeforeValidator(_as_prefix), Field(pattern=_PREFIX)] = ""
    client_timeout_seconds: float = Field(60, gt=0)
    log_level: logs.Level = "info"
    log_format: logs.Format | None = None

    api_key: Key = None
    api_key_file: Path | None = None
    predict_key: Key = None

    data_dir: Path = Path("foldwise-data")
    database_url: str | None = Field(None, repr=False, pattern=r"^postgres(ql)?(\+psycopg)?://")
    storage_url: str | None = None
    database_timeout_seconds: int = Field(5, ge=2)  # The driver's least.
    storage_timeout_seconds: float = Field(20, gt=0)

    worker_threads: PositiveInt = Field(default_factory=machine.cores)
    worker_memory: Size = Field(default_factory=_half_of_memory)
    warm_up: bool = True
    # Under the ten seconds that Docker allows between SIGTERM and SIGKILL.
    stop_seconds: float = Field(4, ge=0)
    # With a heartbeat every second, a dead worker's jobs move well within half a minute.
    worker_timeout_seconds: float = Field(15, ge=3)

    max_upload_bytes: Size = ByteSize(2 * 2**30)
    max_decompressed_bytes: Size = ByteSize(8 * 2**30)
    max_json_bytes: Size = ByteSize(256 * 2**20)
    max_columns: PositiveInt = 100_000
    max_candidates: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 10_000

    @model_validator(mode="after")
    def _read_key_file(self) -> Self:
        if self.api_key is None and self.api_key_file is not None:
            self.api_key = _stored_key(self.api_key_file)
        return self

    @property
    def embedded(self) -> bool:
        """Whether the catalog is a SQLite file in the data folder."""
        return self.database_url is None

    def check_access(self) -> None:
        """Refuse to serve in a way that leaves the API open to strangers."""
        if self.api_key is None and not is_loopback(self.host):
            raise InvalidInput(
                "key_required",
                f"Other machines can reach {self.host}, and no key is set. "
                "Set FOLDWISE_API_KEY, or listen on 127.0.0.1.",
            )
        if self.predict_key is not None and self.api_key in (None, self.predict_key):
            raise InvalidInput(
                "key_required",
                "FOLDWISE_PREDICT_KEY restricts nothing unless FOLDWISE_API_KEY is set to "
                "a different key.",
            )


def read_settings() -> Settings:
    """Read the environment. A mistake is reported without its value, which may be a secret."""
    try:
        return Settings()
    except ValidationError as error:
        own = (e for e in error.errors() if e["type"] != "default_factory_not_called")
        mistakes = (f"FOLDWISE_{str(e['loc'][0]).upper()}: {e['msg']}." for e in own)
        raise InvalidInput("invalid_setting", " ".join(mistakes)) from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _stored_key(path: Path) -> str:
    """Read the key in a file, first making one that only its owner can read if there is none."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)  # Whole or not at all, and the first of several wins.
    if key := path.read_text().strip():
        return key
    raise InvalidInput("invalid_setting", f"{path} is empty. Put a key in it, or remove it.")
