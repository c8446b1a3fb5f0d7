"""The API server of `pintle.testing`."""

import copy
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ._errors import ApiError
from ._host import Options, Target, Verb
from ._model import Key, Kind, Object, Owner
from ._patch import merged

Document = dict[str, Any]


class Stored:
    """One version of an object, as a handle."""

    def __init__(self, body: Mapping[str, Any], cluster: str = "") -> None:
        self._body: Document = json.loads(json.dumps(dict(body)))
        self._metadata: Document = self._body.get("metadata", {})
        self._cluster = cluster

    def kind(self) -> Kind:
        return Kind.of(self._body.get("apiVersion", ""), self._body.get("kind", ""), self._cluster)

    def name(self) -> str:
        return str(self._metadata.get("name", ""))

    def namespace(self) -> str:
        return str(self._metadata.get("namespace", ""))

    def uid(self) -> str:
        return str(self._metadata.get("uid", ""))

    def generation(self) -> int:
        return int(self._metadata.get("generation", 0))

    def resource_version(self) -> str:
        return str(self._metadata.get("resourceVersion", ""))

    def label(self, key: str) -> str | None:
        return dict(self.labels()).get(key)

    def labels(self) -> list[tuple[str, str]]:
        return sorted(self._metadata.get("labels", {}).items())

    def annotation(self, key: str) -> str | None:
        return dict(self.annotations()).get(key)

    def annotations(self) -> list[tuple[str, str]]:
        return sorted(self._metadata.get("annotations", {}).items())

    def owners(self) -> list[Owner]:
        references = self._metadata.get("ownerReferences", [])
        return [Owner(r["apiVersion"], r["kind"], r["name"], r["uid"], r.get("controller", False)) for r in references]

    def finalizers(self) -> list[str]:
        return list(self._metadata.get("finalizers", []))

    def deleting(self) -> bool:
        return "deletionTimestamp" in self._metadata

    def field(self, pointer: str) -> str | None:
        start, *steps = pointer.split("/")
        value: Any = self._body
        try:
            for step in steps:
                step = step.replace("~1", "/").replace("~0", "~")
                value = value[int(step) if isinstance(value, list) and step.isdecimal() else step]
        except (LookupError, TypeError):
            return None
        return None if start else json.dumps(value)

    def to_json(self) -> str:
        return json.dumps(self._body)

    def document(self) -> Document:
        """A copy to change."""
        return copy.deepcopy(self._body)


class Store:
    def __init__(self, timestamp: Callable[[], str]) -> None:
        self.objects: dict[Key, Stored] = {}
        self.version = 0
        self._timestamp = timestamp
        #: The last apply by UID, subresource and manager, whose fields the next one may drop.
        self.applied: dict[tuple[str, str, str], Document] = {}
        #: The keys of the objects that were deleted, in order.
        self.removed: list[Key] = []
        #: The UIDs of those whose delete orphaned their dependents.
        self.orphaning = set[str]()

    def select(self, target: Target, options: Options) -> list[Object]:
        """Takes an empty namespace or name for any."""
        wanted = target.key
        return [
            Object(stored)
            for key, stored in sorted(self.objects.items(), key=lambda entry: entry[0])
            if key == replace(wanted, namespace=wanted.namespace or key.namespace, name=wanted.name or key.name)
            and _matches(options.get("labelSelector", ""), stored.label)
            and _matches(options.get("fieldSelector", ""), _fields_of(stored))
        ]

    def write(self, verb: Verb, target: Target, body: Any, options: Options) -> Object:
        if verb in ("json", "strategic") or target.subresource not in ("", "status"):
            raise NotImplementedError("pintle.testing has only merge patches, and only the status subresource")
        exists = target.key in self.objects
        applier = target.subresource, options.get("manager", "")
        if verb == "create" and exists:
            raise ApiError("AlreadyExists", f"{target.kind.kind} {target.name!r} already exists", code=409)
        if verb == "create" or (verb == "apply" and not (exists or options.get("uid") or target.subresource)):
            new = self._created(target, body)
        else:
            old = self._checked(target, options, body.get("metadata", {}))
            last = self.applied.get((old["metadata"]["uid"], *applier), {}) if verb == "apply" else {}
            asked = body if verb == "update" else merged(merged(old, _dropped(last, body)), body)
            new = _revised(old, asked, target.subresource)
        if verb == "apply" and not options.get("dryRun"):
            self.applied[new["metadata"]["uid"], *applier] = body
        return self._commit(target, new, options)

    def delete(self, target: Target, options: Options) -> None:
        body = self._checked(target, options, {})
        body["metadata"].setdefault("deletionTimestamp", self._timestamp())
        if options.get("propagation") == "Orphan" and not options.get("dryRun"):
            self.orphaning.add(body["metadata"]["uid"])
            self._collect(body["metadata"]["uid"])
        self._commit(target, body, options)

    def _collect(self, owner: str) -> None:
        """The garbage collector: each dependent loses this owner, and goes if it was its last."""
        for key in [key for key, stored in self.objects.items() if any(it.uid == owner for it in stored.owners())]:
            if stored := self.objects.get(key):
                target = Target(stored.kind(), key.namespace, key.name)
                others = [it for it in stored.document()["metadata"]["ownerReferences"] if it["uid"] != owner]
                if others or owner in self.orphaning:
                    self.write("merge", target, {"metadata": {"ownerReferences": others or None}}, {})
                else:
                    self.delete(target, {})

    def _created(self, target: Target, body: Document) -> Document:
        prefix = body.get("metadata", {}).get("generateName")
        if not target.name and not prefix:
            raise ApiError("Invalid", f"a {target.kind.kind} needs a name", code=422)
        name = target.name or f"{prefix}{self.version:05}"
        metadata = {"name": name, "uid": f"uid-{self.version}", "generation": 1, "creationTimestamp": self._timestamp()}
        return merged(merged({}, body), {"metadata": metadata})

    def _checked(self, target: Target, options: Options, metadata: Document) -> Document:
        what = f"{target.kind.kind} {target.name!r}"
        if target.key not in self.objects:
            raise ApiError("NotFound", f"{what} not found", code=404)
        old = self.objects[target.key].document()
        for name in ("uid", "resourceVersion"):
            if any(given.get(name) not in (None, "", old["metadata"][name]) for given in (options, metadata)):
                raise ApiError("Conflict", f"{what} has been modified", code=409)
        return old

    def _commit(self, target: Target, body: Document, options: Options) -> Object:
        metadata = body["metadata"]
        key = replace(target.key, name=metadata["name"])
        is_unchanged = key in self.objects and self.objects[key].document() == body
        if options.get("dryRun") or is_unchanged:
            return Object(Stored(body, key.cluster))
        self.version += 1
        metadata["resourceVersion"] = str(self.version)
        self.objects[key] = stored = Stored(body, key.cluster)
        if stored.deleting() and not stored.finalizers():
            del self.objects[key]
            self.removed.append(key)
            self._collect(stored.uid())
        return Object(stored)


def _revised(old: Document, asked: Document, subresource: str) -> Document:
    """Undoes what a request may not change, and counts the generation."""
    main, status = (old, asked) if subresource else (asked, old)
    new = merged({}, {**main, "status": status.get("status")})
    servers = ("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp")
    new["metadata"] = merged(new["metadata"], {name: old["metadata"].get(name) for name in servers})
    if any(old.get(name) != new.get(name) for name in (old.keys() | new.keys()) - {"metadata", "status"}):
        new["metadata"]["generation"] += 1
    return new


def _dropped(before: Document, after: Any) -> Document:
    """A merge patch that removes what `before` has and `after` lacks."""
    kept = after if isinstance(after, dict) else {}
    nested = {name: _dropped(value, kept.get(name)) for name, value in before.items() if isinstance(value, dict)}
    return dict.fromkeys(before.keys() - kept.keys()) | nested


def _fields_of(stored: Stored) -> Callable[[str], str]:
    def value_at(path: str) -> str:
        text = stored.field("/" + path.replace(".", "/")) or '""'
        return str(json.loads(text)) if text.startswith('"') else text

    return value_at


_REQUIREMENT = re.compile(r"\s*(!?)([\w./-]+)\s*(?:(==?|!=)\s*([^,]*?)|\s(in|notin)\s*\((.*?)\))?\s*(?:,|$)")


def _matches(selector: str, value_of: Callable[[str], str | None]) -> bool:
    while selector:
        requirement = _REQUIREMENT.match(selector)
        if requirement is None:
            raise ApiError("InvalidArgument", f"cannot parse the selector at {selector!r}")
        absent, name, operator, value, set_operator, values = requirement.groups()
        found = value_of(name)
        if operator or set_operator:
            allowed = [value] if operator else [it.strip() for it in values.split(",")]
            holds = (found in allowed) != (operator == "!=" or set_operator == "notin")
        else:
            holds = (found is None) == bool(absent)
        if not holds:
            return False
        selector = selector[requirement.end() :]
    return True
