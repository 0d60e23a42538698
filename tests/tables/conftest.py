import pytest

from foldwise.tables.formats import delimited, json_table, libsvm, raw


@pytest.fixture
def small_batches(monkeypatch):
    """Cut a file of a few kilobytes as one of gigabytes is cut."""
    monkeypatch.setattr(delimited, "_SMALLEST_PIECE", 1)
    monkeypatch.setattr(json_table, "_PIECE_BYTES", 200)
    monkeypatch.setattr(libsvm, "_PIECE_BYTES", 200)
    monkeypatch.setattr(raw, "_WIDE_BATCH_CELLS", 64)
