"""R's cv.glmnet as a peer."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csc_array

from benchmarks.harness import MissingPeer, Timed


def cv_glmnet(x, y, folds, lambdas, l1_ratio=1.0, family="gaussian", sparse=False) -> Timed:
    """Return its best time, alone or on both cores, and its mean loss at each lambda.

    `folds` numbers each row's fold from 0, and `lambdas` descend. With `sparse`, x is stored
    that way and its columns are left in their own scale.
    """
    if not (rscript := shutil.which("Rscript")):
        raise MissingPeer("put Rscript, with glmnet and doParallel, on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        files = {"y": y, "folds": folds + 1, "lambdas": lambdas}
        if sparse:
            x = csc_array(x)
            files |= {"rows": x.indices + 1, "starts": x.indptr}
        for name, values in (files | {"x": x.data if sparse else x.T}).items():
            np.ascontiguousarray(values, np.float64).tofile(Path(folder, name))
        command = [rscript, Path(__file__).with_suffix(".R"), folder, family, str(l1_ratio)]
        command.append(str(sparse).upper())
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds, *losses = map(float, printed.split())
    return Timed(seconds, np.array(losses))
