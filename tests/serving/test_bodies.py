"""A caller's columns as they are sent."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from foldwise.client.bodies import body_of

CELLS = np.array([0.5, np.nan, np.inf, -0.0, 2, 3, 4, 5, 6, np.nan, 7])


@pytest.mark.parametrize(
    "cells",
    [
        CELLS,
        CELLS[::-2],
        CELLS[2:9],
        CELLS[:0],
        pd.Series(CELLS),
        pd.Series(CELLS, dtype="Float64"),
        np.ma.masked_greater(np.arange(11.0), 8),
    ],
)
def test_doubles_and_their_gaps_are_sent_as_arrow_would_read_them(cells):
    sent = pa.ipc.open_stream(b"".join(body_of({"x": cells}))).read_all()
    sent.validate(full=True)
    assert sent.equals(pa.table({"x": pa.array(cells, from_pandas=True)}))
