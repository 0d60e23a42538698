"""Storing a table through HTTP, beside its format's own library merely parsing the file."""

import gzip
import http.client
import json
import shutil
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import openpyxl
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from python_calamine import CalamineWorkbook
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.harness import PeakMemory, Result, best_of, service

ROWS_IN_100_MB = 670_000
# An upload also receives, types, writes and syncs the table, and may take twice the peer's time.
TWICE_AS_LONG = 0.5


def mixed_table(rows):
    """Twelve columns of fractions, four of whole numbers, two categories and a date."""
    random = np.random.default_rng(0)
    cities = pa.array(["Paris", "Berlin", "Rome", "Madrid", "Oslo"])
    columns = {f"x{j}": random.normal(100, 30, rows).round(4) for j in range(12)}
    columns |= {f"count{j}": random.integers(0, 10_000, rows) for j in range(4)}
    columns |= {f"city{j}": cities.take(random.integers(0, 5, rows)) for j in range(2)}
    return pa.table(columns | {"day": random.integers(18_000, 20_000, rows).astype("M8[D]")})


def number_table(rows, columns):
    values = np.random.default_rng(0).standard_normal((columns, rows)).round(5)
    return pa.table(list(values), names=[f"x{j}" for j in range(columns)])


def post(server, path):
    """Send the file from the kernel, as a client on another machine would cost us nothing."""
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request("POST", "/datasets", headers={"Content-Length": path.stat().st_size})
    with path.open("rb") as file:
        connection.sock.sendfile(file)
    answer = connection.getresponse()
    body = answer.read()
    connection.close()
    assert answer.status == 201, body
    return answer.headers["Location"]


def time_upload(server, path):
    """Return the best time, and the peak memory of a first, watched run.

    Each copy is deleted before the next run, as the peer's is: a virtual machine is slow to hand
    out memory that it has never used, for the file cache too.
    """
    with PeakMemory(server.process) as peak:
        server.http.delete(post(server, path))
    return best_of(partial(post, server, path), server.http.delete).seconds, peak.bytes


def large_csv():
    with tempfile.TemporaryDirectory() as folder, service("--no-worker") as server:
        path = Path(folder) / "table.csv"
        pyarrow.csv.write_csv(mixed_table(ROWS_IN_100_MB), path)
        seconds, memory = time_upload(server, path)
        peer = best_of(lambda: len(pyarrow.csv.read_csv(path))).seconds
        work = "Upload a 100 MB CSV file"
        yield Result(work, seconds, "pyarrow.csv", peer, TWICE_AS_LONG, memory=memory)

        rows = path.read_bytes().partition(b"\n")[2]
        with path.open("ab") as file:
            file.writelines([rows] * 9)
        large, memory = time_upload(server, path)
        work = "Upload a 1 GB CSV file"
        yield Result(f"{work}, over the 100 MB one", large / seconds, target=10, unit="times")
        yield Result(f"{work}, peak memory", memory / 1e6, target=1000, unit="MB")


def compare(work, make_table, write, peer_name, read):
    with tempfile.TemporaryDirectory() as folder, service("--no-worker") as server:
        write(make_table(), path := Path(folder) / "table")
        seconds, memory = time_upload(server, path)
        peer = best_of(lambda: read(path) is None).seconds
        work = f"Upload {work}, {path.stat().st_size / 1e6:.0f} MB"
        yield Result(work, seconds, peer_name, peer, None, memory=memory)


def write_continental(table, path):
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(delimiter=";"))
    path.write_bytes(path.read_bytes().replace(b".", b","))


def read_continental(path):
    parsing = pyarrow.csv.ParseOptions(delimiter=";")
    return pyarrow.csv.read_csv(path, None, parsing, pyarrow.csv.ConvertOptions(decimal_point=","))


def write_gzip(table, path):
    pyarrow.csv.write_csv(table, plain := path.with_suffix(".csv"))
    with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(source, packed)


def read_gzip(path):
    return pyarrow.csv.read_csv(pa.input_stream(path, compression="gzip"))


def write_json(table, path):
    path.write_bytes(orjson.dumps(table.to_pylist()))


def read_json(path):
    return pa.Table.from_pylist(json.loads(path.read_bytes()))


def write_json_lines(table, path):
    path.write_bytes(b"\n".join(map(orjson.dumps, table.to_pylist())))


def write_workbook(table, path):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [table.column_names, *zip(*table.to_pydict().values(), strict=True)]:
        sheet.append(row)
    book.save(path)


def read_workbook(path):
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


def write_libsvm(table, path):
    label, *features = (column.to_numpy() for column in table.columns)
    dump_svmlight_file(np.maximum(np.array(features).T, 0), np.sign(label), str(path))


_LONG, _MEDIUM = partial(mixed_table, ROWS_IN_100_MB), partial(mixed_table, 100_000)
_CSV = pyarrow.csv.write_csv, "pyarrow.csv", pyarrow.csv.read_csv
_PARQUET = pyarrow.parquet.write_table, "pyarrow.parquet", pyarrow.parquet.read_table
_OTHERS = {
    "commas": (
        "CSV with decimal commas",
        _LONG,
        write_continental,
        "pyarrow.csv",
        read_continental,
    ),
    "gzip": ("gzipped CSV", _LONG, write_gzip, "pyarrow.csv", read_gzip),
    "wide": ("CSV of 500 × 10,000", partial(number_table, 500, 10_000), *_CSV),
    "parquet": ("Parquet", _LONG, *_PARQUET),
    "json": ("JSON rows", _MEDIUM, write_json, "json and pyarrow", read_json),
    "jsonl": ("JSON Lines", _MEDIUM, write_json_lines, "pyarrow.json", pyarrow.json.read_json),
    "xlsx": ("xlsx", partial(mixed_table, 20_000), write_workbook, "calamine", read_workbook),
    "libsvm": (
        "LIBSVM text",
        partial(number_table, 50_000, 100),
        write_libsvm,
        "scikit-learn",
        load_svmlight_file,
    ),
}

CASES = {"csv": large_csv}
CASES |= {name: partial(compare, *case) for name, case in _OTHERS.items()}
