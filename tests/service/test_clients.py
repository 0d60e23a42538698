"""Clients that stall, hang up or come in crowds."""

import socket
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.server import PATIENCE, eventually, private_bytes
from tests.service.support import RIDGE, SPEC, Rig, as_csv, succeeded, table


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("clients"))


@pytest.fixture(scope="module")
def server(rig):
    with rig.server(client_timeout_seconds=1.5) as running:
        running.http.headers["Connection"] = "close"
        yield running


def send(server, text):
    client = socket.create_connection(("127.0.0.1", server.settings["port"]), PATIENCE)
    with suppress(ConnectionError):
        client.sendall(text.encode())
    return client


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"


def open_connections(server):
    return sum(each.status != psutil.CONN_LISTEN for each in server.process.net_connections())


def answered(server, status):
    return server.log.count(f'"status":{status}')


POST = "POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"


def test_silent_and_half_sent_requests_are_closed(server):
    starts = ["", "GET /jo", get("/health") + "GET /jobs HTTP/1.1\r\n", POST.format(99) + "x,y"]
    with ExitStack() as stack, send(server, "GET /jobs HTTP/1.1\r\nX: ") as dripping:
        for start in starts:
            stack.enter_context(send(server, start))

        def all_closed():
            with suppress(ConnectionError):
                dripping.send(b"x")
            return not open_connections(server)

        eventually(all_closed, 30)


def test_endless_headers_are_refused(server):
    with send(server, "GET /jobs HTTP/1.1\r\nX: " + "x" * 300_000) as client:
        assert b"too long" in client.recv(1000)


@pytest.mark.parametrize("rows", [3, 100_000])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_that_offers_http2_keeps_its_body(server, rows, chunked):
    """These are the headers that Java's HttpClient sends by default."""
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAEAAEAA",
    }
    body = b"x,y\n" + b"1,2\n" * rows
    for _ in range(2):
        content = iter([body]) if chunked else body
        answer = server.http.post("/datasets", content=content, headers=offer)
        assert (answer.status_code, answer.json().get("rows")) == (201, rows)


def test_an_offer_is_declined_in_one_packet_with_its_body_and_the_next_request(server):
    offer = POST.format(8).replace("Host:", "Connection: upgrade\r\nUpgrade: h2c\r\nHost:")
    with send(server, (offer + "x,y\n1,2\n") * 2) as client, client.makefile("rb") as answers:
        assert answers.read().count(b"HTTP/1.1 201") == 2


def test_a_slow_body_and_a_long_wait_are_not_cut_off(server, rig):
    job = server.submit(**SPEC, name="held-long-wait")
    with send(server, get(f"/jobs/{job['id']}?wait=2.5")) as waiting:
        with send(server, POST.format(24) + "x,y\n") as slow:
            for _ in range(5):
                time.sleep(0.5)
                slow.sendall(b"1,2\n")
            assert slow.recv(100).startswith(b"HTTP/1.1 201")
        assert waiting.recv(100).startswith(b"HTTP/1.1 200")
    rig.release("held-long-wait")


def test_stalled_readers_of_a_large_answer_hold_little_and_are_closed(server):
    header, _, rows = as_csv(table(1000)).partition(b"\n")
    dataset = server.upload(header + b"\n" + rows * 1000)
    model = server.train(**RIDGE, dataset=dataset, cv={"method": "kfold", "folds": 2})

    before = private_bytes([server.process])
    with ExitStack() as stack:
        request = get(f"/models/{model}/cv-predictions")
        for client in [stack.enter_context(send(server, request)) for _ in range(12)]:
            assert client.recv(100).startswith(b"HTTP/1.1 200")
        # Twelve copies of the table would take 300 MB.
        assert private_bytes([server.process]) - before < 150e6
        eventually(lambda: not open_connections(server), 60)


def test_waiters_and_streams_cost_nothing_and_end_when_they_hang_up(server, rig):
    job = server.submit(**SPEC, name="held-crowd")["id"]
    rig.child("held-crowd")
    with ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(send(server, get(f"/jobs/{job}?wait=1000")))
        for _ in range(150):
            assert stack.enter_context(send(server, get(f"/jobs/{job}/events"))).recv(100)
        used = sum(server.process.cpu_times()[:2])
        time.sleep(1)
        assert sum(server.process.cpu_times()[:2]) - used < 0.15
    eventually(lambda: answered(server, 499) == 500, 30)
    rig.release("held-crowd")
    succeeded(server, {"id": job})


def test_a_waiter_learns_that_its_job_was_deleted(server, rig):
    job = server.submit(**SPEC, name="held-deleted")["id"]
    with send(server, get(f"/jobs/{job}?wait=1000")) as waiting:
        server.http.post(f"/jobs/{job}/cancel")
        server.http.delete(f"/jobs/{job}")
        assert waiting.recv(100).startswith((b"HTTP/1.1 404", b"HTTP/1.1 200"))
