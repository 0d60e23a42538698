"""Requests to the service, repeated where that is safe, and its refusals as exceptions."""

import io
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
import orjson

from foldwise.client.files import Content
from foldwise.errors import FoldwiseError, InvalidInput, Unavailable

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SENT_AT_ONCE = 2**19
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
# After these the service has done nothing. After the others it may have.
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_NOT_STARTED = (429,)
_IN_PASSING = (502, 503, 504)


class RequestFailed(FoldwiseError):
    """The service refused a request, or failed at it."""

    status: int
    request_id: str | None


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float, retry_seconds: float) -> None:
        self.url = _checked(url)
        self.retry_seconds = retry_seconds
        self._has_answered = False
        local, secure = self.url.host in _LOOPBACK, self.url.scheme == "https"
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            # Rows meant for this machine must not travel to a proxy that the environment names.
            trust_env=not local,
            # Loading certificates is most of a command's start, and plain HTTP has no use for them.
            verify=secure,
        )

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, **request: Any) -> Any:
        with self.stream(method, path, **request) as answer:
            return orjson.loads(answer.read() or b"null")

    @contextmanager
    def stream(
        self, method: str, path: str, *, repeatable: bool = True, **request: Any
    ) -> Iterator[httpx.Response]:
        """Yield a successful answer, whose body is yet to be read."""
        try:
            with closing(self._answer(method, path, repeatable, request)) as answer:
                if not answer.is_success:
                    raise _refusal(answer)
                yield answer
        except httpx.TransportError as error:
            raise Unavailable(
                "unreachable",
                f"No answer from {self.url.copy_with(userinfo=b'')} ({error}). Start the service "
                "with `foldwise serve`, or set FOLDWISE_URL to its address.",
            ) from error

    def _answer(
        self, method: str, path: str, repeatable: bool, request: dict[str, Any]
    ) -> httpx.Response:
        deadline, pause = time.monotonic() + self.retry_seconds, _FIRST_PAUSE
        while True:
            in_time = time.monotonic() + pause < deadline
            try:
                answer = self._send(method, path, **request)
            except httpx.TransportError as error:
                if not (in_time and self._may_pass(error, repeatable)):
                    raise
            else:
                self._has_answered, status = True, answer.status_code
                if not (in_time and status in _NOT_STARTED + _IN_PASSING * repeatable):
                    return answer
                answer.close()
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _may_pass(self, error: httpx.TransportError, repeatable: bool) -> bool:
        if isinstance(error, _NOT_SENT):
            return self._has_answered  # Otherwise the address is more likely wrong than restarting.
        return repeatable and isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError)

    def _send(
        self,
        method: str,
        path: str,
        body: Content | None = None,
        form: dict[str, Content] | None = None,
        params: dict[str, Any] | None = None,
        **request: Any,
    ) -> httpx.Response:
        """Open files afresh for each try, so that a second one sends them from the start."""
        with ExitStack() as files:

            def opened(content: Content) -> Any:
                if isinstance(content, Path):
                    return files.enter_context(content.open("rb"))
                return io.BytesIO(b"".join(content) if isinstance(content, list) else content)

            if isinstance(body, Path):
                request["content"] = opened(body)
            elif body is not None:
                pieces = body if isinstance(body, list) else [memoryview(body)]
                length = {"Content-Length": str(sum(map(len, pieces)))}
                request |= {
                    "content": _chunks(pieces),
                    "headers": request.get("headers", {}) | length,
                }
            if form:
                request["files"] = {name: (name, opened(part)) for name, part in form.items()}
            given = {name: value for name, value in (params or {}).items() if value is not None}
            built = self._http.build_request(method, path, params=given, **request)
            return self._http.send(built, stream=True)


def _chunks(pieces: list[memoryview]) -> Iterator[bytes]:
    """Join small pieces and cut long ones, of which httpx copies the rest after each write."""
    held, size = list[memoryview](), 0
    for piece in pieces:
        for start in range(0, len(piece), _SENT_AT_ONCE):
            held.append(piece[start : start + _SENT_AT_ONCE])
            if (size := size + len(held[-1])) >= _SENT_AT_ONCE:
                yield b"".join(held)
                held, size = [], 0
    yield b"".join(held)


def _checked(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InvalidInput("invalid_url", f'"{url}" is no address. Write http://127.0.0.1:8000.')
    return parsed


def _refusal(answer: httpx.Response) -> RequestFailed:
    status = answer.status_code
    try:
        document = orjson.loads(answer.read())
        error = RequestFailed(
            document.get("code", "refused"), document.get("error") or document["detail"]
        )
    except ValueError, KeyError, AttributeError:  # A proxy, or some other service, answered.
        error = RequestFailed(
            "http_error", f"{answer.url.host} answered with HTTP status {status}."
        )
    error.status, error.request_id = status, answer.headers.get("x-request-id")
    return error
