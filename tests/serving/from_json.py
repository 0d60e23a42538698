"""Prediction from a JSON export, by the rules of docs/exports.md and the standard library alone."""

import math
from datetime import UTC, datetime, timedelta
from itertools import combinations


def predict(model, row):
    """Return the prediction, the probabilities and the distances."""
    row = {f["name"]: cell_of(f, row[f["name"]]) for f in model["features"]}
    numbers = [number_of(entry, row[entry["feature"]]) for entry in model["numbers"]]
    x = [term_of(entry, numbers, row) for entry in model["terms"]]
    decision, classes = model["decision"], model["classes"]
    values = [value_of(machine, decision, x) for machine in decision["machines"]]
    norms = [machine["norm"] for machine in decision["machines"]]
    distances = [v / n if n else 0 for v, n in zip(values, norms, strict=True) if n is not None]
    if classes is None:
        return math.exp(values[0]) if model["log_target"] else values[0], None, distances
    if len(classes) == 2:
        winner, scores = int(values[0] > 0), values
    elif decision["kind"] == "linear":
        winner, scores = values.index(max(values)), values
    else:
        winner, scores = vote(values, len(classes))
    return classes[winner], probabilities_of(model["calibration"], scores), distances


def cell_of(feature, cell):
    if cell is None or cell in feature.get("missing", ()):
        return None
    if feature["type"] != "datetime":
        return cell
    moment = datetime.fromisoformat("1970-01-01T" * feature.get("clock", False) + cell)
    if moment.tzinfo and not feature.get("local"):
        moment = moment.astimezone(UTC)
    return moment.replace(tzinfo=None)


def number_of(entry, cell):
    if isinstance(cell, datetime) and entry.get("calendar") == "time":
        cell = (cell - datetime(1970, 1, 1)) % timedelta(days=1) / timedelta(hours=1)
    elif isinstance(cell, datetime):
        cell = (cell - datetime(1970, 1, 1)) / timedelta(days=1)
    if cell is not None and entry["transform"]:
        cell = getattr(math, entry["transform"])(cell)
    return ((entry["fill"] if cell is None else cell) - entry["centre"]) / entry["divisor"]


def term_of(entry, numbers, row):
    if entry["kind"] == "product":
        product = math.prod(numbers[place] for place in entry["numbers"])
        return (product - entry["centre"]) / entry["divisor"]
    cell = row[entry["feature"]]
    if entry["kind"] == "missing":
        return cell is None
    if cell is not None and entry["calendar"]:
        cell = {"month": cell.month, "weekday": cell.weekday(), "hour": cell.hour}[
            entry["calendar"]
        ]
    return cell in entry["levels"]


def value_of(machine, decision, x):
    if decision["kind"] == "kernel":
        x = [kernel_of(decision, decision["support_vectors"][i], x) for i in machine["vectors"]]
    return machine["intercept"] + dot(machine["weights"], x)


def kernel_of(decision, *points):
    kernel = decision["kernel"]
    u, v = ([a - o for a, o in zip(point, decision["origin"], strict=True)] for point in points)
    if kernel["name"] == "rbf":
        return math.exp(-kernel["gamma"] * math.dist(u, v) ** 2)
    return (kernel["gamma"] * dot(u, v) + kernel["coef0"]) ** kernel["degree"]


def vote(values, classes):
    votes, counts = [0] * classes, [[] for _ in range(classes)]
    for (a, b), value in zip(combinations(range(classes), 2), values, strict=True):
        votes[b if value > 0 else a] += 1
        counts[a].append(-value)
        counts[b].append(value)
    winner = max(range(classes), key=lambda c: (votes[c], sum(counts[c])))
    scores = [min(own) for own in counts]
    for other, score in enumerate(scores):
        if other != winner and score >= scores[winner]:
            scores[winner] = score + 0.000001 * (1 + abs(score))
    return winner, scores


def probabilities_of(calibration, scores):
    if calibration is None:
        return None
    pairs = zip(scores, calibration["offsets"], strict=True)
    z = [calibration["slope"] * score + offset for score, offset in pairs]
    odds = [math.exp(own) for own in ([0, *z] if len(z) == 1 else z)]
    return [own / sum(odds) for own in odds]


def dot(u, v):
    return sum(a * b for a, b in zip(u, v, strict=True))
