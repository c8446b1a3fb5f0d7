"""Passes creates and deletes, and those updates that change one label."""

from dataclasses import dataclass, field

import pintle


@pintle.config
@dataclass
class Config:
    """The predicate's `config` in the manifest."""

    label: str = field(metadata={"description": "The label whose changes pass."})


@pintle.predicate
def accept(old: pintle.Object | None, new: pintle.Object, config: Config) -> bool:
    if old is None:
        # Each start and swap shows every object as a create. Drop those, and nothing reconciles.
        return True
    return old.label(config.label) != new.label(config.label)
