"""Advice as a change to the job's spec, so that it can be sent as it stands."""

import json
from typing import Any, NamedTuple

from foldwise.errors import Notice
from foldwise.tuning.compatibility import objection
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.spec import JobSpec


class Advice(NamedTuple):
    text: str
    change: dict[str, Any] | None = None  # fields that replace the spec's; null removes one

    def __str__(self) -> str:
        if self.change is None:
            return f"{self.text}."
        return f"{self.text}: {json.dumps(self.change, ensure_ascii=False)}"


class Concern(NamedTuple):
    """A warning whose remedy is also the diagnosis's advice."""

    code: str
    fact: str
    advice: Advice

    def notice(self) -> Notice:
        return Notice(code=self.code, message=f"{self.fact} {self.advice}")


def written(spec: JobSpec, change: dict[str, Any]) -> dict[str, Any]:
    """Return the changed spec, with no `name`: an untried model must not become a new version."""
    fields = spec.model_dump(mode="json", exclude_defaults=True, exclude={"name", "inferred"})
    inferred = {"method"} if "cv.method" in spec.inferred else set()
    fields["cv"] = spec.cv.model_dump(exclude_none=True, exclude=inferred)
    return {name: value for name, value in (fields | change).items() if value is not None}


def is_sendable(advice: Advice, outcome: Outcome) -> bool:
    """Whether the rest of the spec allows the change, as `monotone` does not a higher degree."""
    if advice.change is None:
        return True
    spec = JobSpec.model_validate(written(outcome.prepared.spec, advice.change))
    models = (model for model in spec.models if model.type != "auto")
    return not any(objection(spec, model, outcome.prepared.size.classes) for model in models)


def changed_model(outcome: Outcome, **changes: Any) -> dict[str, Any]:
    """Return the selected model with some options changed; None leaves one to its default."""
    options = outcome.selected.search.options.model_dump(mode="json", exclude_defaults=True)
    return {"model": {k: value for k, value in (options | changes).items() if value is not None}}


def other_model(outcome: Outcome, kind: str, **options: Any) -> dict[str, Any]:
    """Return another type of model, without the fields that only the selected one may take."""
    given = outcome.prepared.spec.model_dump(exclude_defaults=True)
    dropped = dict.fromkeys(given.keys() & {"penalty_factors"})
    return {"model": {"type": kind, **options}, **dropped}


def changed_preprocessing(outcome: Outcome, **changes: Any) -> dict[str, Any]:
    settings = outcome.prepared.spec.preprocessing.model_dump(exclude_defaults=True) | changes
    return {"preprocessing": {k: value for k, value in settings.items() if value is not None}}
