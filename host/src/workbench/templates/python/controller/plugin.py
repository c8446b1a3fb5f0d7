"""Keeps a ConfigMap for each Greeting."""

from dataclasses import dataclass, field

import pintle


@pintle.config
@dataclass
class Config:
    """The manifest's `config`."""

    salutation: str = field(metadata={"description": "What each greeting starts with."})


@pintle.on.startup
def declare(settings: pintle.Settings) -> None:
    settings.needs.append({"apiGroups": ["example.com"], "resources": ["greetings/status"], "verbs": ["patch"]})


@pintle.on.reconcile("example.com/v1", "Greeting", owns=[("v1", "ConfigMap")])
def greet(body: pintle.Object, patch: pintle.Patch, cluster: pintle.Cluster, config: Config) -> None:
    """Runs whenever the Greeting changes, or its ConfigMap, or anything else that it read from `cluster`."""
    data = {"message": f"{config.salutation}, {body['spec']['who']}!"}

    found = cluster.get("v1", "ConfigMap", body.name, namespace=body.namespace)
    # The cache may not have heard yet of one that somebody else has just made.
    found = found or cluster.get("v1", "ConfigMap", body.name, namespace=body.namespace, live=True)
    if found and all(owner.uid != body.uid for owner in found.owners):
        patch.set_condition("Ready", False, "NameTaken", "Another ConfigMap has the name")
        return
    if not found or found.field("/data/message") != data["message"]:
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "data": data}
        pintle.adopt(config_map, body)
        cluster.apply(config_map, force=True)
    patch.set_condition("Ready", True, "Greeted", "The ConfigMap is up to date")
