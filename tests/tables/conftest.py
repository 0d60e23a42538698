import pytest

from foldwise.tables.formats import delimited, json_lines, libsvm, raw


@pytest.fixture
def small_batches(monkeypatch):
    """Cut a file of a few kilobytes as one of gigabytes is cut."""
    monkeypatch.setattr(delimited, "_SMALLEST_PIECE", 1)
    monkeypatch.setattr(json_lines, "_PIECE_BYTES", 200)
    monkeypatch.setattr(json_lines, "_SAMPLE_BYTES", 1)
    monkeypatch.setattr(json_lines, "_KEPT_BYTES", 1000)
    monkeypatch.setattr(libsvm, "_PIECE_BYTES", 200)
    monkeypatch.setattr(raw, "_WIDE_BATCH_CELLS", 64)
