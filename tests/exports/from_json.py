"""Prediction from a JSON export, by the rules of docs/exports.md and no code of ours."""

import math
import unicodedata
from bisect import bisect
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import combinations, pairwise

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]"
WORD = regex.compile(rf"(?:(?!{UNSPACED})\w){{2,}}|(?=\w){UNSPACED}\p{{M}}*")


def predict(model, row):
    """Return the prediction, the probabilities and the distances."""
    row = {f["name"]: cell_of(f, row[f["name"]]) for f in model["features"]}
    numbers = [number_of(entry, row[entry["feature"]]) for entry in model["numbers"]]
    by_entry = [(entry, terms_of(entry, numbers, row)) for entry in model["terms"]]
    x = [term for _, terms in by_entry for term in terms]
    decision, classes = model["decision"], model["classes"]
    if decision["kind"] == "additive":
        values = additive_values(decision, row | {own["feature"]: terms for own, terms in by_entry})
    else:
        values = [value_of(machine, decision, x) for machine in decision["machines"]]
    for offset in model.get("offsets", ()):
        cell = row[offset["feature"]]
        values = [values[0] + offset["sign"] * (math.log(cell) if offset["log"] else cell)]
    norms = [machine.get("norm") for machine in decision["machines"]]
    distances = [v / n if n else 0 for v, n in zip(values, norms, strict=True) if n is not None]
    if classes is None:
        return math.exp(values[0]) if model["log_target"] else values[0], None, distances
    if len(classes) == 2:
        winner, scores = int(values[0] > 0), values
    elif decision["kind"] != "kernel":
        winner, scores = values.index(max(values)), values
    else:
        winner, scores = vote(values, len(classes))
    probabilities = probabilities_of(model["calibration"], scores)
    if threshold := model.get("threshold"):
        reached = probabilities[threshold["class"]] >= threshold["probability"]
        winner = threshold["class"] if reached else 1 - threshold["class"]
    return classes[winner], probabilities, distances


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
    value = unscaled(entry, cell)
    return ((entry["fill"] if value is None else value) - entry["centre"]) / entry["divisor"]


def unscaled(entry, cell):
    if isinstance(cell, datetime) and entry.get("calendar") == "time":
        cell = (cell - datetime(1970, 1, 1)) % timedelta(days=1) / timedelta(hours=1)
    elif isinstance(cell, datetime):
        cell = (cell - datetime(1970, 1, 1)) / timedelta(days=1)
    if cell is not None and entry["transform"]:
        cell = getattr(math, entry["transform"])(cell)
    return cell


def terms_of(entry, numbers, row):
    if entry["kind"] == "sparse":
        cell, pairs = (
            row[entry["feature"]] or {},
            zip(entry["indices"], entry["factors"], strict=True),
        )
        return [cell.get(str(index), 0) * factor for index, factor in pairs]
    if entry["kind"] != "words":
        return [term_of(entry, numbers, row)]
    found = WORD.findall(unicodedata.normalize("NFKC", row[entry["feature"]] or "").lower())
    counts, words = Counter([*found, *pairwise(found)]), entry["words"]
    keys = [*words, *((words[a], words[b]) for a, b in entry["pairs"])]
    pairs = zip(keys, entry["idf"], strict=True)
    terms = [counts[key] and (1 + math.log(counts[key])) * idf for key, idf in pairs]
    length = math.hypot(*terms) or 1
    return [term / length for term in terms]


def term_of(entry, numbers, row):
    if entry["kind"] == "product":
        product = math.prod(numbers[place] for place in entry["numbers"])
        return (product - entry["centre"]) / entry["divisor"]
    cell = row[entry["feature"]]
    if entry["kind"] == "missing":
        return cell is None
    return level_of(entry, cell) in entry["levels"]


def level_of(entry, cell):
    if cell is not None and entry["calendar"]:
        cell = {"month": cell.month, "weekday": cell.weekday(), "hour": cell.hour}[
            entry["calendar"]
        ]
    return cell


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


def additive_values(decision, row):
    nodes = [nodes_of(axis, row[axis["feature"]]) for axis in decision["axes"]]
    values = [
        machine["intercept"] + sum(table_of(table, nodes) for table in machine["tables"])
        for machine in decision["machines"]
    ]
    if not (kernel := decision["kernel"]):
        return values
    point = [table_of(table, nodes) for table in kernel["tables"]]
    point += [plane["intercept"] + dot(plane["weights"], values) for plane in kernel["planes"]]

    def distance(other):
        return sum(min(abs(a - b), c) for a, b, c in zip(point, other, kernel["caps"], strict=True))

    cells = sorted(kernel["cells"], key=lambda cell: distance(cell["centre"]))
    away = [distance(cell["centre"]) for cell in cells]
    shares = [(away[2] - own + 0.001) ** 2 for own in away[:2]] if len(cells) > 1 else [1]
    for cell, share in zip(cells, shares, strict=False):
        near = [math.exp(-distance(landmark)) for landmark in cell["landmarks"]]
        for machine, weights in enumerate(cell["weights"]):
            values[machine] += dot(weights, near) * share / sum(shares)
    return values


def nodes_of(axis, cell):
    """Return the nodes that the cell touches, each with its share."""
    if "levels" in axis:
        found = (j for j, own in enumerate(axis["levels"]) if level_of(axis, cell) in own)
        return [(next(found, len(axis["levels"])), 1)]
    knots = axis["knots"]
    value = dot(axis["weights"], cell) if "weights" in axis else unscaled(axis, cell)
    if value is None:
        return [(len(knots), 1)]
    if (after := bisect(knots, value)) in (0, len(knots)):
        return [(max(after - 1, 0), 1)]
    along = (value - knots[after - 1]) / (knots[after] - knots[after - 1])
    return [(after - 1, 1 - along), (after, along)]


def table_of(table, nodes):
    values, (first, *others) = table["values"], (nodes[axis] for axis in table["axes"])
    if not others:
        return sum(share * values[i] for i, share in first)
    return sum(a * b * values[i][j] for i, a in first for j, b in others[0])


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
