"""An S3 bucket, whose every call has a deadline and a bounded buffer."""

import asyncio
import errno
import os
import time
from collections.abc import Coroutine
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import fsspec

from foldwise.errors import FoldwiseError, InvalidInput, Unavailable

# Left alone, s3fs holds ten parts of 50 MiB for each file.
_PART_BYTES, _PARTS_AT_ONCE, _FILES_AT_ONCE = 8 * 2**20, 4, 2
_MOST_PARTS = 10_000
# What s3fs makes of a 403, a 400, a 405 and a 501: asking again would change nothing.
_PERMANENT = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOSYS)
_CHECK_SECONDS = 0.25


class _Progress(fsspec.Callback):  # type: ignore[misc]
    at = 0.0

    def call(self, *_: object, **__: object) -> None:
        if self.value:
            self.at = time.monotonic()


class ObjectStore:
    """It uses s3fs's coroutines, which unlike its blocking calls can be cancelled."""

    def __init__(self, url: str, seconds: float) -> None:
        if not url.startswith(("s3://", "s3a://")):
            detail = "FOLDWISE_STORAGE_URL is a folder, or s3://bucket/prefix."
            raise InvalidInput("invalid_setting", detail)
        # Amazon's other clients read this variable; botocore reads only AWS_DEFAULT_REGION.
        config = {"region_name": os.environ.get("AWS_REGION") or None}
        options = {
            "use_listings_cache": False,
            "skip_instance_cache": True,
            "config_kwargs": config,
        }
        try:
            self._s3, self._root = fsspec.url_to_fs(url.rstrip("/"), **options)
        except (ImportError, ValueError) as error:
            raise InvalidInput("invalid_setting", f"FOLDWISE_STORAGE_URL: {error}.") from error
        self._seconds = seconds
        self._large_files = asyncio.Semaphore(_FILES_AT_ONCE)
        self._large_progress = _Progress()  # Shared, since a file that waits its turn makes none.

    def download(self, key: str, path: Path) -> None:
        progress = _Progress()
        source = f"{self._root}/{key}"
        self._call(self._s3._get_file(source, str(path), progress, max_concurrency=1), progress)

    def upload(self, path: Path, key: str) -> None:
        if path.stat().st_size <= _PART_BYTES:
            call, progress = self._s3._put_file(str(path), f"{self._root}/{key}"), None
        else:
            call, progress = self._upload_in_parts(path, key), self._large_progress
        try:
            self._call(call, progress)
        except FileNotFoundError as error:  # The bucket has gone.
            raise self._failed(error) from error

    def remove(self, key: str) -> None:
        self._call(self._s3._rm_file(f"{self._root}/{key}"))

    def listing(self, kind: str) -> dict[str, float]:
        """Return each key of one kind, with the time it was written."""
        try:
            found = self._call(self._s3._find(f"{self._root}/{kind}", detail=True))
        except FileNotFoundError:  # A first start: there is no bucket yet.
            self._call(self._make_bucket())
            return {}
        return {
            f"{kind}/{name.rpartition('/')[2]}": details["LastModified"].timestamp()
            for name, details in found.items()
            # s3fs lists the folder itself if its first file appears while it looks.
            if details["type"] == "file"
        }

    async def _upload_in_parts(self, path: Path, key: str) -> None:
        part = max(_PART_BYTES, path.stat().st_size // _MOST_PARTS + 1)
        async with self._large_files:
            target = f"{self._root}/{key}"
            await self._s3._put_file(str(path), target, self._large_progress, part, _PARTS_AT_ONCE)

    async def _make_bucket(self) -> None:
        """Amazon wants the region named, unless it is its first."""
        region = (await self._s3.set_session()).meta.region_name
        named = None if region in ("us-east-1", "aws-global") else region
        await self._s3._mkdir(self._root, region_name=named)

    def _call[Result](
        self, call: Coroutine[Any, Any, Result], progress: _Progress | None = None
    ) -> Result:
        """Wait for as long as the store makes progress."""
        began, future = time.monotonic(), asyncio.run_coroutine_threadsafe(call, self._s3.loop)
        while not wait([future], _CHECK_SECONDS).done:
            if time.monotonic() - max(began, progress.at if progress else 0) > self._seconds:
                future.cancel()
                raise self._failed(f"no answer in {self._seconds:g} s")
        try:
            return future.result()
        except Exception as error:  # The S3 client's errors share no base class.
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> Exception:
        number = getattr(error, "errno", None)
        if isinstance(error, FileNotFoundError) or number in (errno.ENOSPC, errno.EDQUOT):
            return error
        if isinstance(error, PermissionError) or number in _PERMANENT:
            return FoldwiseError(
                "storage_refused",
                f"The object store refused a request at {self._root} ({error}). Check that the "
                "credentials are current, and may list, read, write and delete there.",
            )
        return self._failed(error)

    def _failed(self, cause: object) -> Unavailable:
        detail = f"The object store failed at {self._root} ({cause}). Try again shortly."
        return Unavailable("storage_unavailable", detail)
