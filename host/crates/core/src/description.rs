//! What a controller's `describe` returns. `wit/description.schema.json` documents each field.

use std::{num::NonZeroU32, sync::Arc};

use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::{
    FieldSelector, Grant, Hook, HookRole, Key, KindPattern, KindRef, LabelSelector, Projection, Query, Resource,
    ServedKind, marks, request::ReadOptions,
};

/// Each combination of group, resource, verb, namespace and name is checked at load.
pub const MAX_NEEDED_ACCESSES: usize = 100_000;
/// Of each of watches, predicates and hooks. Each costs the host an informer or a few metric series.
const MAX_ENTRIES: usize = 1000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Description {
    pub watches: Vec<Watch>,
    pub predicates: Vec<DescribedPredicate>,
    pub finalizers: Vec<String>,
    pub grants: Vec<Grant>,
    pub hooks: Vec<Hook>,
    pub resync_seconds: Option<NonZeroU32>,
    pub lasting_instance: bool,
    start_key: Option<SmolStr>,
}

impl Description {
    /// The watches of children are narrowed to those of `controller`.
    pub fn parse(json: &str, controller: &str) -> Result<Self, String> {
        let mut description: Self = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| error.to_string())?;
        for watch in description.watches.iter_mut().filter(|watch| watch.route == Route::Children {}) {
            watch.query.labels = std::mem::take(&mut watch.query.labels).and_equals(marks::CONTROLLER, controller);
            watch.projection.managed_fields = true;
        }
        if description.grants.iter().map(Grant::access_count).fold(0, usize::saturating_add) > MAX_NEEDED_ACCESSES {
            return Err(format!("grants: they come to more than {MAX_NEEDED_ACCESSES} combinations"));
        }
        let on_watches: usize = description.watches.iter().map(|watch| watch.predicates.len()).sum();
        let counts = [
            ("watches", description.watches.len()),
            ("predicates", description.predicates.len() + on_watches),
            ("hooks", description.hooks.len()),
        ];
        if let Some((entries, count)) = counts.into_iter().find(|(_, count)| *count > MAX_ENTRIES) {
            return Err(format!("it has {count} {entries}, and the limit is {MAX_ENTRIES}"));
        }
        if description.start_key.as_ref().is_some_and(|name| name.len() > Key::MAX_BYTES) {
            return Err(format!("startKey: it is longer than {} bytes", Key::MAX_BYTES));
        }
        for (index, hook) in description.hooks.iter().enumerate() {
            hook.check().map_err(|cause| format!("hooks[{index}]: {cause}"))?;
        }
        match description.predicates.iter().position(|predicate| predicate.kinds.is_none()) {
            Some(index) => Err(format!("predicates[{index}]: `kinds` is required outside a watch")),
            None => Ok(description),
        }
    }

    /// For a tenant, every namespace means its own. An empty `namespace` changes nothing.
    pub fn confined_to(mut self, namespace: &SmolStr) -> Self {
        for watch in self.watches.iter_mut().filter(|watch| watch.query.namespace.is_empty()) {
            watch.query.namespace = namespace.clone();
        }
        for grant in self.grants.iter_mut().filter(|grant| grant.namespaces.is_empty() && !namespace.is_empty()) {
            grant.namespaces.push(namespace.clone());
        }
        self
    }

    pub fn routed_to<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Watch> {
        self.watches.iter().filter(move |watch| watch.route == *route)
    }

    pub fn hooks_to(&self, role: HookRole) -> impl Iterator<Item = &Hook> + Clone {
        self.hooks.iter().filter(move |hook| hook.role == role)
    }

    pub fn start_key(&self) -> Option<Key> {
        self.start_key.clone().map(|name| Key { name, ..Key::default() })
    }

    pub fn has_children(&self) -> bool {
        self.routed_to(&Route::Children {}).next().is_some()
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WatchFields")]
pub struct Watch {
    pub kinds: Kinds,
    pub if_scope: Option<Scope>,
    pub query: Query,
    pub projection: Projection,
    pub predicates: Vec<DescribedPredicate>,
    pub route: Route,
    pub prune_on_leave: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Scope {
    Namespaced,
    Cluster,
}

impl Watch {
    /// False if it is meant for a kind of the other scope.
    pub fn suits(&self, resource: &Resource) -> bool {
        self.if_scope.is_none_or(|scope| (scope == Scope::Namespaced) == resource.namespaced)
    }

    /// Whether the key is of its kinds and namespace. Its selectors may still leave the object out.
    pub fn covers(&self, key: &Key) -> bool {
        self.kinds.include(key) && (self.query.namespace.is_empty() || self.query.namespace == key.namespace)
    }

    /// Those of a read that this watch's own informer answers.
    pub fn read_options(&self) -> ReadOptions {
        let (Query { labels, fields, .. }, Projection { metadata_only, managed_fields }) =
            (self.query.clone(), self.projection);
        ReadOptions {
            label_selector: labels,
            field_selector: fields,
            metadata_only,
            managed_fields,
            ..ReadOptions::default()
        }
    }
}

#[derive(Debug)]
pub enum Kinds {
    One(KindRef),
    Every(EveryKind),
}

impl Kinds {
    pub fn cluster(&self) -> &SmolStr {
        match self {
            Self::One(KindRef { cluster, .. }) | Self::Every(EveryKind { cluster, .. }) => cluster,
        }
    }

    pub fn every(&self) -> Option<&EveryKind> {
        match self {
            Self::One(_) => None,
            Self::Every(every) => Some(every),
        }
    }

    /// As far as names tell. Versions and the labels of CRDs take discovery.
    pub fn include(&self, key: &Key) -> bool {
        let names = |pattern: &KindPattern| pattern.names(&key.group, &key.kind);
        *self.cluster() == key.cluster
            && match self {
                Self::One(kind) => kind.group == key.group && kind.kind == key.kind,
                Self::Every(EveryKind { allow, skip, .. }) => {
                    !key.kind.is_empty()
                        && allow.as_ref().is_none_or(|allow| allow.iter().any(names))
                        && !skip.iter().any(|pattern| pattern.version.is_empty() && names(pattern))
                }
            }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EveryKind {
    pub cluster: SmolStr,
    pub allow: Option<Vec<KindPattern>>,
    pub skip: Vec<KindPattern>,
    pub crd_labels: Option<LabelSelector>,
}

impl EveryKind {
    /// The version in which to watch `kind`, if it is a member: the best one that is allowed.
    pub fn pick<'a>(&self, kind: &'a ServedKind) -> Option<&'a Arc<Resource>> {
        let listed = |patterns: &[KindPattern], resource| patterns.iter().any(|pattern| pattern.matches(resource));
        let labelled = self.crd_labels.as_ref().is_none_or(|selector| {
            kind.crd_labels.as_ref().is_some_and(|labels| selector.matches(|key| labels.get(key).map(String::as_str)))
        });
        let allowed =
            kind.versions.iter().find(|version| self.allow.as_ref().is_none_or(|allow| listed(allow, version)))?;
        (labelled && kind.is_watchable() && !listed(&self.skip, allowed)).then_some(allowed)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct WatchFields {
    kind: Option<KindRef>,
    every_kind: Option<EveryKind>,
    if_scope: Option<Scope>,
    namespace: SmolStr,
    label_selector: LabelSelector,
    field_selector: FieldSelector,
    metadata_only: bool,
    managed_fields: bool,
    predicates: Vec<DescribedPredicate>,
    route: Option<Route>,
    prune_on_leave: bool,
}

impl TryFrom<WatchFields> for Watch {
    type Error = &'static str;

    fn try_from(fields: WatchFields) -> Result<Self, Self::Error> {
        let kinds = match (fields.kind, fields.every_kind) {
            (Some(one), None) => Kinds::One(one),
            (None, Some(every)) => Kinds::Every(every),
            _ => return Err("a watch takes exactly one of `kind` and `everyKind`"),
        };
        let route = fields.route.unwrap_or(Route::Own {});
        if fields.prune_on_leave && route != (Route::Own {}) {
            return Err("`pruneOnLeave` goes only with a watch that routes to self");
        }
        if fields.if_scope.is_some() && kinds.every().is_some() {
            return Err("`ifScope` goes only with `kind`");
        }
        Ok(Self {
            kinds,
            if_scope: fields.if_scope,
            query: Query { namespace: fields.namespace, labels: fields.label_selector, fields: fields.field_selector },
            projection: Projection { metadata_only: fields.metadata_only, managed_fields: fields.managed_fields },
            predicates: fields.predicates,
            route,
            prune_on_leave: fields.prune_on_leave,
        })
    }
}

// Serde refuses unknown fields only in variants that have braces.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "to", deny_unknown_fields, rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Route {
    #[serde(rename = "self")]
    Own {},
    None {},
    OwnerLabel {},
    Children {},
    Owner {
        #[serde(default)]
        group: SmolStr,
        kind: SmolStr,
        #[serde(default)]
        any_owner: bool,
    },
    Map {
        #[serde(default)]
        callback: SmolStr,
    },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DescribedPredicate {
    pub builtin: Option<SmolStr>,
    pub config: Value,
    pub callback: Option<SmolStr>,
    pub kinds: Option<Vec<KindPattern>>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn grants_that_multiply_out_of_bounds_are_refused() {
        let many = vec!["x"; 100];
        let description = json!({"grants": [{"apiGroups": many, "resources": many, "verbs": many}]});
        assert!(Description::parse(&description.to_string(), "test").unwrap_err().contains("combinations"));
    }

    #[test]
    fn the_published_schema_and_the_parser_agree() {
        let mut schemas = boon::Schemas::new();
        let mut compiler = boon::Compiler::new();
        let schema = serde_json::from_str(include_str!("../../../../wit/description.schema.json")).unwrap();
        compiler.add_resource("description.json", schema).unwrap();
        let schema = compiler.compile("description.json", &mut schemas).unwrap();

        let any = json!([{"group": "*", "version": "v1", "kind": "*"}]);
        let pod = json!({"cluster": "hub", "group": "", "version": "v1", "kind": "Pod"});
        let everything = json!({
            "watches": [
                {"kind": pod, "namespace": "a", "labelSelector": "a=b", "fieldSelector": "a=b", "metadataOnly": true,
                 "managedFields": true, "predicates": [{"builtin": "any", "config": {"of": []}}], "route": {"to": "self"}},
                {"everyKind": {"cluster": "hub", "allow": any, "skip": any, "crdLabels": "a"}, "route": {"to": "none"}},
                {"kind": pod, "pruneOnLeave": true, "ifScope": "Namespaced"},
                {"kind": pod, "route": {"to": "children"}},
                {"kind": pod, "route": {"to": "owner-label"}},
                {"kind": pod, "route": {"to": "owner", "group": "apps", "kind": "ReplicaSet", "anyOwner": true}},
                {"kind": pod, "route": {"to": "map", "callback": "m"}},
            ],
            "predicates": [{"callback": "p", "kinds": any}],
            "finalizers": ["a/b"],
            "grants": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": ["a"], "namespaces": ["a"], "cluster": "hub"}],
            "hooks": [
                {"type": "validate", "kind": any[0], "callback": "v"},
                {"type": "convert", "kind": {"group": "a.io", "version": "v1", "kind": "A"}, "to": "v2"},
            ],
            "resyncSeconds": 1,
            "lastingInstance": true,
            "startKey": "start",
        });
        for (description, valid) in [
            (everything, true),
            (json!({}), true),
            (json!({"watch": []}), false),
            (json!({"watches": [{}]}), false),
            (json!({"watches": [{"kind": pod, "everyKind": {}}]}), false),
            (json!({"watches": [{"kind": pod, "route": {"to": "self", "kind": "Pod"}}]}), false),
            (json!({"predicates": [{"callback": "p"}]}), false),
            (json!({"resyncSeconds": 0}), false),
            (json!({"hooks": [{"type": "convert", "kind": any[0]}]}), false),
            (json!({"hooks": [{"type": "mutate", "kind": any[0], "to": "v2"}]}), false),
        ] {
            assert_eq!(schemas.validate(&description, schema).is_ok(), valid, "schema on {description}");
            assert_eq!(Description::parse(&description.to_string(), "test").is_ok(), valid, "parser on {description}");
        }
    }
}
