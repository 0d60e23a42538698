"""Settling a column of labels: a category with its levels, or text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from foldwise.errors import quoted
from foldwise.tables.columns import FORMAT, Column, ColumnType
from foldwise.tables.prose import are_sentences, is_free_text
from foldwise.tables.tally import Tally

# Among fewer values than this, all may differ by chance.
FEWEST_IDS = 10
_NEARLY_ALL = 0.9
_COUNT = re.compile(r"[0-9]+(\.0{1,2})?")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid|uuid|guid|pid))|.*[a-z](Id|ID)")
_COUNTER_NAME = re.compile(r"#|no\.?|nr\.?|index|order|row[\W_]?(no|num|number|names?)?", re.I)
_CODE_HINT = re.compile("code|zip|plz|fips|naics|zcta", re.IGNORECASE)
_CODE_NAME = re.compile(
    r"\b((zip|post(al)?|area|country|county|state|region)code|zip|plz|fips|naics|zcta) ?\d?$"
    r"|(?<!\bof )\bcode$|^code postal$"
)
_WORD_EDGE = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class Finding(NamedTuple):
    """Something to tell the user about one column. Findings of one code make one warning."""

    code: str
    detail: str = ""


class Settled(NamedTuple):
    column: Column
    findings: tuple[Finding, ...] = ()
    levels: dict[str, int] | None = None  # a category's, with their counts
    respelled: dict[str, str] | None = None  # from a rarer spelling of a level to the commonest
    kept: bool = True

    def noting(self, code: str, detail: str = "") -> Settled:
        return self._replace(findings=(*self.findings, Finding(code, detail)))


def may_be_id(name: str) -> bool:
    return len(name) < 100 and bool(_ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name))


def may_be_code(name: str) -> bool:
    if len(name) >= 100 or not _CODE_HINT.search(name):  # Splitting every name slows wide tables.
        return False
    return bool(_CODE_NAME.search(_WORD_EDGE.sub(" ", name).strip().lower()))


def is_id(name: str, tally: Tally) -> bool:
    """Whole numbers are ids only if the name says so too, since x may well be 1, 2, 3."""
    if tally.overflowed:
        return bool(_ID_NAME.fullmatch(name))
    levels = tally.levels()
    if len(levels) < max(FEWEST_IDS, sum(levels.values())) or not are_counts(levels):
        return False
    numbers = list(map(float, levels))
    return bool(_ID_NAME.fullmatch(name)) or max(numbers) - min(numbers) == len(numbers) - 1


def are_counts(spellings: Iterable[str]) -> bool:
    return all(map(_COUNT.fullmatch, spellings))


def settle_labels(name: str, tally: Tally, asked: ColumnType | None) -> Settled:
    levels = tally.levels()
    filled = sum(levels.values())
    distinct = tally.overflowed or (filled >= FEWEST_IDS and len(levels) > _NEARLY_ALL * filled)
    if asked == "text" or (not asked and are_sentences(levels)):
        return Settled(Column(name, "text"))
    if distinct and not asked:
        return _as_text(name, tally)
    by_value = not tally.overflowed and _stay_apart(levels, Column(name, "category", by_value=True))
    column = Column(name, "category", folded=not asked, by_value=by_value, format=FORMAT)
    if asked:
        return Settled(column, levels=None if tally.overflowed else levels)
    return _folded(column, levels)


def _as_text(name: str, tally: Tally) -> Settled:
    findings = () if is_free_text(tally.sample) else (Finding("text_column"),)
    return Settled(Column(name, "text"), findings)


def _stay_apart(levels: Iterable[str], column: Column) -> bool:
    keys = list(map(column.level_key, levels))
    return len(set(keys)) == len(keys)


def _folded(column: Column, levels: dict[str, int]) -> Settled:
    """Give each level its commonest spelling; on a tie, the one that sorts first."""
    commonest: dict[str, str] = {}
    counts: dict[str, int] = {}
    respelled = {}
    for spelling in sorted(levels, key=lambda level: (-levels[level], level.isupper(), level)):
        usual = commonest.setdefault(column.level_key(spelling), spelling)
        counts[usual] = counts.get(usual, 0) + levels[spelling]
        if usual != spelling:
            respelled[spelling] = usual
    findings = []
    if respelled:
        pairs = [f"{quoted([rare])} as {quoted([usual])}" for rare, usual in respelled.items()]
        findings.append(Finding("levels_merged", ", ".join(pairs[:3])))
    if alike := _alike(counts):
        findings.append(Finding("levels_kept_apart", quoted(alike, 3)))
    return Settled(column, tuple(findings), counts, respelled or None)


def _alike(levels: Iterable[str]) -> list[str]:
    """Return the first group of levels that differ only in case."""
    groups: dict[str, list[str]] = {}
    for level in levels:
        groups.setdefault(level.casefold(), []).append(level)
    return next((sorted(group) for group in groups.values() if len(group) > 1), [])
