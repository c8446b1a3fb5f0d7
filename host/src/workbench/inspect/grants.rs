//! From a description to the rules that its manifest must grant.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{ApiResource, GroupVersionKind};
use pintle_core::{
    Access, Grant, KindRef,
    description::{Description, Kinds, Route, Watch},
};
use smol_str::SmolStr;

use crate::workbench::crds::CrdFile;

/// The order in which people write them. Any others follow.
const USUAL_VERBS: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];

/// What it declares and what its watches and finalizers imply, in few rules, with a note on each guess.
pub fn needed_by(description: &Description, crds: &[CrdFile]) -> (Vec<Grant>, Vec<String>) {
    let mut notes = BTreeSet::new();
    let mut grants = description.grants.clone();
    for watch in &description.watches {
        for kind in kinds_of(watch) {
            let crd = crds.iter().find(|crd| crd.defines(&kind));
            let (plural, doubt) = plural_of(&kind, crd);
            notes.extend(doubt);
            let namespace = &watch.query.namespace;
            let rule = |resource: SmolStr, verbs: &[&str]| Grant {
                api_groups: vec![kind.group.clone()],
                resources: vec![resource],
                verbs: verbs.iter().map(SmolStr::new).collect(),
                namespaces: Vec::from_iter((!namespace.is_empty()).then(|| namespace.clone())),
                cluster: kind.cluster.clone(),
                ..Grant::default()
            };
            grants.push(rule(plural.clone(), verbs_for(&watch.route)));
            if watch.route != (Route::Own {}) {
                continue;
            }
            grants.extend((!description.finalizers.is_empty()).then(|| rule(plural.clone(), &["patch"])));
            // A custom kind's status is its reconciler's to write. That of a built-in kind seldom is.
            let is_guess = crd.is_none() && watch.kinds.every().is_none() && !is_built_in(&kind);
            if is_guess || crd.is_some_and(CrdFile::has_status) {
                grants.push(rule(format!("{plural}/status").into(), &["patch"]));
                notes.extend(is_guess.then(|| format!("It is guessed to write the status of {kind}.")));
            }
        }
    }
    (merged(&grants), notes.into_iter().collect())
}

/// `*` stands for any group or kind.
fn kinds_of(watch: &Watch) -> Vec<KindRef> {
    let in_cluster =
        |group: &str, kind: &str| KindRef { cluster: watch.kinds.cluster().clone(), ..KindRef::new(group, "", kind) };
    match &watch.kinds {
        Kinds::One(one) => vec![in_cluster(&one.group, &one.kind)],
        Kinds::Every(every) => match &every.allow {
            Some(patterns) => patterns.iter().map(|pattern| in_cluster(&pattern.group, &pattern.kind)).collect(),
            None => vec![in_cluster("*", "*")],
        },
    }
}

fn verbs_for(route: &Route) -> &'static [&'static str] {
    match route {
        // A reconcile starts by reading its own object.
        Route::Own {} => &["get", "list", "watch"],
        // Only the controller's own children carry its label, and it must make and prune them.
        Route::OwnerLabel {} | Route::Children {} => &["get", "list", "watch", "create", "patch", "delete"],
        Route::None {} | Route::Owner { .. } | Route::Map { .. } => &["list", "watch"],
    }
}

/// Only a cluster knows for sure, but Kubernetes' own kinds follow the rules of English.
pub fn plural_of(kind: &KindRef, crd: Option<&CrdFile>) -> (SmolStr, Option<String>) {
    if kind.kind == "*" {
        return ("*".into(), Some("A wildcard covers what is granted, so narrow `*` to what you want.".into()));
    }
    if let Some(plural) = crd.and_then(CrdFile::plural) {
        return (plural.into(), None);
    }
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(&kind.group, "", &kind.kind)).plural;
    let doubt = (!is_built_in(kind)).then(|| format!("The resource of {kind} is guessed to be {plural}."));
    (plural.into(), doubt)
}

fn is_built_in(kind: &KindRef) -> bool {
    !kind.group.contains('.') || kind.group.ends_with(".k8s.io")
}

/// The same accesses, with one rule for all the resources that have the same verbs in one scope.
fn merged(grants: &[Grant]) -> Vec<Grant> {
    let mut verbs_by_resource: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for Access { cluster, verb, group, resource, subresource, namespace, name } in
        grants.iter().flat_map(Grant::accesses)
    {
        let rank = USUAL_VERBS.iter().position(|usual| *usual == verb).unwrap_or(USUAL_VERBS.len());
        let resource = if subresource.is_empty() { resource.to_owned() } else { format!("{resource}/{subresource}") };
        verbs_by_resource.entry(([cluster, group, namespace, name], resource)).or_default().insert((rank, verb));
    }
    let mut resources_by_verbs: BTreeMap<_, Vec<SmolStr>> = BTreeMap::new();
    for ((scope @ [cluster, group, ..], resource), verbs) in &verbs_by_resource {
        let everywhere = [*cluster, *group, "", ""];
        let implied = verbs_by_resource.get(&(everywhere, resource.clone())).filter(|_| *scope != everywhere);
        let verbs = implied.map_or_else(|| verbs.clone(), |implied| verbs - implied);
        if !verbs.is_empty() {
            resources_by_verbs.entry((*scope, verbs)).or_default().push(resource.into());
        }
    }
    let unless_empty = |text: &str| Vec::from_iter((!text.is_empty()).then(|| SmolStr::new(text)));
    let rules = resources_by_verbs.into_iter().map(|(([cluster, group, namespace, name], verbs), resources)| Grant {
        api_groups: vec![group.into()],
        resources,
        verbs: verbs.into_iter().map(|(_, verb)| verb.into()).collect(),
        resource_names: unless_empty(name),
        namespaces: unless_empty(namespace),
        cluster: cluster.into(),
    });
    rules.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn watches_and_declared_grants_come_to_few_rules_and_no_wider_ones() {
        let description = json!({
            "watches": [
                {"kind": {"kind": "Secret"}, "namespace": "a"},
                {"kind": {"kind": "Pod"}},
                {"kind": {"kind": "Pod"}, "namespace": "a", "route": {"to": "none"}},
                {"kind": {"kind": "ConfigMap"}, "namespace": "a", "route": {"to": "none"}},
                {"everyKind": {"cluster": "hub", "allow": [{"group": "a.io", "kind": "Policy"}]}, "route": {"to": "map"}},
            ],
            "grants": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"], "namespaces": ["a"]}],
        });
        let (grants, notes) = needed_by(&Description::parse(&description.to_string(), "test").unwrap(), &[]);
        let (read, follow) = (["get", "list", "watch"], ["list", "watch"]);
        let expected = json!([
            {"apiGroups": [""], "resources": ["pods"], "verbs": read},
            {"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": read, "namespaces": ["a"]},
            {"apiGroups": ["a.io"], "resources": ["policies"], "verbs": follow, "cluster": "hub"},
        ]);
        assert_eq!(json!(grants), expected);
        assert_eq!(notes, ["The resource of Policy.a.io in cluster hub is guessed to be policies."]);
    }

    #[test]
    fn a_reconciled_kind_needs_its_finalizers_and_if_it_is_custom_its_status() {
        let description = json!({
            "watches": [
                {"kind": {"group": "a.io", "kind": "Policy"}},
                {"kind": {"kind": "Service"}},
                {"kind": {"group": "b.io", "kind": "Input"}, "route": {"to": "none"}},
            ],
            "finalizers": ["a.io/clean-up"],
        });
        let (grants, notes) = needed_by(&Description::parse(&description.to_string(), "test").unwrap(), &[]);
        let own = ["get", "list", "watch", "patch"];
        let expected = json!([
            {"apiGroups": [""], "resources": ["services"], "verbs": own},
            {"apiGroups": ["a.io"], "resources": ["policies"], "verbs": own},
            {"apiGroups": ["a.io"], "resources": ["policies/status"], "verbs": ["patch"]},
            {"apiGroups": ["b.io"], "resources": ["inputs"], "verbs": ["list", "watch"]},
        ]);
        assert_eq!(json!(grants), expected);
        assert_eq!(notes[0], "It is guessed to write the status of Policy.a.io.");
    }
}
