"""uvicorn's HTTP connection, with deadlines, and with offers of another protocol declined.

By itself it waits for a client for ever. And it drops the body of a request that offers HTTP/2,
as those of Java's own client and of `curl --http2` do.
"""

import asyncio
import sys
from functools import cache
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from foldwise.settings import read_settings

# httptools would keep headers of any length.
_MOST_HEADER_BYTES = 2**18
# A timer for each request would slow predictions, so each connection is looked at now and then.
_LOOKS = 4


class Connection(HttpToolsProtocol):
    """Closed if it takes too long over a request's headers, or stalls in a body or an answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._in_body = False
        self._steps = self._header_bytes = self._stalled_looks = 0
        self._last_seen: tuple[int, int] | None = None
        self._body_start: int | None = None  # in the data that ended an offer's headers
        self._timer = self.loop.call_later(_look_seconds(), self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if not self._in_body:
            self._header_bytes += len(data)
        elif not self.cycle.response_complete:  # The rest of a refused body is no progress.
            self._steps += 1
        super().data_received(data)
        while (start := self._body_start) is not None:
            self._body_start, data = None, self._head_without_offer() + data[start:]
            self.parser = type(self.parser)(self)
            super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")

    def on_headers_complete(self) -> None:
        self._in_body, self._header_bytes = True, 0
        self._steps += 1
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_body = False
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._steps += 1
        super().resume_writing()

    def _should_upgrade(self) -> bool:
        """Have uvicorn leave every offer to the next method, and not only a WebSocket's."""
        return self.parser.get_method() != b"CONNECT"

    def handle_websocket_upgrade(self) -> None:
        """The parser has stopped after the headers, and its exception says where."""
        self._body_start = cast(Exception, sys.exception()).args[0]

    def _head_without_offer(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _look(self) -> None:
        seen = self._steps, self.transport.get_write_buffer_size()
        stalled = seen == self._last_seen and self._waits_for_client()
        self._last_seen, self._stalled_looks = seen, self._stalled_looks + 1 if stalled else 0
        if self._stalled_looks < _LOOKS:
            self._timer = self.loop.call_later(_look_seconds(), self._look)
        else:
            self.transport.abort()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete or self.transport.get_write_buffer_size():
            return True
        return self._in_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)


@cache
def _look_seconds() -> float:
    return read_settings().client_timeout_seconds / _LOOKS
