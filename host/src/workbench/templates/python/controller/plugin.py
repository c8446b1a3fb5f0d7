"""Keeps a ConfigMap for each Greeting."""

from dataclasses import dataclass, field

import pintle


@pintle.config
@dataclass
class Config:
    """The manifest's `config`."""

    salutation: str = field(metadata={"description": "What each greeting starts with."})


@pintle.on.reconcile("example.com/v1", "Greeting", children=[("v1", "ConfigMap")])
def greet(body: pintle.Object, children: pintle.Children, patch: pintle.Patch, config: Config) -> None:
    """Runs whenever the Greeting changes, or its ConfigMap, or anything else that it read from a cache."""
    message = f"{config.salutation}, {body['spec']['who']}!"

    # It gets the Greeting's name and namespace.
    children.add({"apiVersion": "v1", "kind": "ConfigMap", "data": {"message": message}})
    # Writes only what differs, and leaves alone a ConfigMap of that name that is not ours.
    if children.apply().foreign:
        patch.set_condition("Ready", False, "NameTaken", "Another ConfigMap has the name")
    else:
        patch.set_condition("Ready", True, "Greeted", "The ConfigMap is up to date")
