"""Write Kubernetes predicates and controllers that run in the Pintle host.

For example:

    @pintle.on.reconcile("example.com/v1", "Greeting")
    def greet(spec, patch):
        patch.status["message"] = f"Hello, {spec['who']}!"
"""

from . import http, on
from ._children import ChildKind, Children, Report
from ._cluster import Cluster, adopt, info, warn
from ._config import config
from ._errors import AdmissionError, ApiError, PermanentError, TemporaryError
from ._model import Condition, Ensured, Event, Key, Kind, Object, Owner, ServedKind
from ._patch import Patch
from ._registry import (
    ANNOTATIONS_CHANGED,
    EVERYTHING,
    GENERATION_CHANGED,
    LABELS_CHANGED,
    RESOURCE_VERSION_CHANGED,
    Requeue,
    Settings,
    predicate,
)
from ._resource import resource
from ._runtime import (
    add_to_counter,
    changes,
    confirm,
    controller_name,
    discard_changes,
    enqueue,
    now,
    random_bytes,
    secret,
    set_gauge,
)

__all__ = [
    "ANNOTATIONS_CHANGED",
    "EVERYTHING",
    "GENERATION_CHANGED",
    "LABELS_CHANGED",
    "RESOURCE_VERSION_CHANGED",
    "AdmissionError",
    "ApiError",
    "ChildKind",
    "Children",
    "Cluster",
    "Condition",
    "Ensured",
    "Event",
    "Key",
    "Kind",
    "Object",
    "Owner",
    "Patch",
    "PermanentError",
    "Report",
    "Requeue",
    "ServedKind",
    "Settings",
    "TemporaryError",
    "add_to_counter",
    "adopt",
    "changes",
    "config",
    "confirm",
    "controller_name",
    "discard_changes",
    "enqueue",
    "http",
    "info",
    "now",
    "on",
    "predicate",
    "random_bytes",
    "resource",
    "secret",
    "set_gauge",
    "warn",
]
