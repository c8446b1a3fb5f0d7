"""Conditions as JSON."""

from typing import Any

from ._model import Condition


def as_json(condition: Condition, generation: int | None) -> dict[str, Any]:
    """Without `lastTransitionTime`."""
    status = "Unknown" if condition.status is None else str(bool(condition.status))
    fields = {"type": condition.type, "status": status, "reason": condition.reason, "message": condition.message}
    observed = generation if condition.observed_generation is None else condition.observed_generation
    return fields if observed is None else {**fields, "observedGeneration": observed}


def updated(old: list[dict[str, Any]], wanted: list[dict[str, Any]], now: str) -> list[dict[str, Any]]:
    """As the host's `set-conditions` leaves the list."""
    conditions = {it.get("type"): it for it in old}
    for condition in wanted:
        last = conditions.get(condition["type"], {})
        since = last.get("lastTransitionTime", now) if last.get("status") == condition["status"] else now
        conditions[condition["type"]] = {**condition, "lastTransitionTime": since}
    return list(conditions.values())
