"""H2O's GLM as a peer, in a cluster of one that listens on loopback alone."""

import importlib.util
import io
import os
import shutil
import subprocess
import tempfile
import urllib.request
import warnings
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from benchmarks.harness import MissingPeer, Timed, best_of
from tests.server import eventually, free_port

HOST = "127.0.0.1"


@contextmanager
def cluster():
    """A flatfile that lists only itself turns off H2O's search of the network for other nodes."""
    package, java = importlib.util.find_spec("h2o"), shutil.which("java")
    if not (package and java):
        raise MissingPeer("pip install h2o, and put java on the PATH")
    os.environ["DO_NOT_TRACK"] = "1"
    import h2o

    port, jar = free_port(), Path(package.origin).parent / "backend" / "bin" / "h2o.jar"
    url = f"http://{HOST}:{port}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nodes").write_text(f"{HOST}:{port}\n")
        command = [java, "-Xmx4g", "-Dsys.ai.h2o.telemetry.disabled=true", "-jar", jar]
        command += ["-ip", HOST, "-web_ip", HOST, "-port", str(port)]
        command += ["-flatfile", Path(folder, "nodes"), "-ice_root", folder, "-name", f"peer{port}"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        ) as process:
            try:
                eventually(lambda: _answers(url), pause=0.5)
                with redirect_stdout(io.StringIO()):
                    h2o.connect(url=url, verbose=False, telemetry=False)
                h2o.no_progress()
                yield h2o
                h2o.connection().close()
            finally:
                process.kill()


def h2o_glm(frame, folds, family, lambdas, l1_ratio) -> Timed:
    """Time the search alone, with the frame already loaded. Its value is the best mean deviance."""
    with warnings.catch_warnings(action="ignore"), cluster() as h2o:
        types = dict.fromkeys(frame.select_dtypes("category"), "enum")
        table = h2o.H2OFrame(frame.assign(fold=folds), column_types=types)

        def search():
            model = h2o.estimators.H2OGeneralizedLinearEstimator(
                family=family,
                link="log",
                alpha=l1_ratio,
                lambda_=list(lambdas),
                lambda_search=True,
                early_stopping=False,
                fold_column="fold",
            )
            model.train(x=list(frame.columns.drop("y")), y="y", training_frame=table)
            return model.mean_residual_deviance(xval=True)

        return best_of(search)


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(f"{url}/3/Cloud", timeout=5):
        return True
    return False
