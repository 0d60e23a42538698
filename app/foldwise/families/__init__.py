"""The model types. A new one is a file in this package and a line in `FAMILIES`."""

from foldwise.families.base import Family

FAMILIES: dict[str, Family] = {}
