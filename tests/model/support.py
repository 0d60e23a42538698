"""A trained model made ready to serve, with no server."""

from foldwise.serving.predictor import Predictor, Reading
from foldwise.storage.models import StoredModel
from foldwise.tables import Limits, ReadOptions

READING = Reading(ReadOptions(), Limits(), None)


def served(trained, name="m_a"):
    summary = {"metric": trained.report["metric"]}
    return Predictor(StoredModel(name, None, None, "", "", summary, 0.0), trained.model)


def drifted(predictor, table):
    """Return the names of the columns that drifted, and whether the predictions did."""
    drift = predictor.drift(table, READING)
    return [c["name"] for c in drift["columns"] if c["drifted"]], drift["predictions"]["drifted"]
