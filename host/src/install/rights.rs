//! What a spec lets its plugin do, in plain words.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use pintle_core::{
    Access, Grant,
    description::MAX_NEEDED_ACCESSES,
    manifest::{AdmissionRule, ClusterSource, ComponentSource, FailurePolicy, KeyRef, Operation, Spec},
};

/// Each line goes after "it may".
#[derive(Debug, Default, PartialEq)]
pub struct RightsChange {
    pub added: Vec<String>,
    pub kept: Vec<String>,
    pub removed: Vec<String>,
}

pub fn compare(old: Option<&Spec>, new: &Spec) -> anyhow::Result<RightsChange> {
    let count = old.into_iter().chain([new]).flat_map(|spec| &spec.grants.0).map(Grant::access_count);
    ensure!(
        count.fold(0, usize::saturating_add) <= 2 * MAX_NEEDED_ACCESSES,
        "the grants come to more than {MAX_NEEDED_ACCESSES} combinations"
    );
    Ok(RightsChange {
        added: lines(new, old, false),
        kept: lines(new, old, true),
        removed: old.map(|old| lines(old, Some(new), false)).unwrap_or_default(),
    })
}

/// The rights of `spec` that `other` has too, or with `shared` false those that it lacks.
fn lines(spec: &Spec, other: Option<&Spec>, shared: bool) -> Vec<String> {
    let accesses = spec.grants.0.iter().flat_map(Grant::accesses);
    let mut lines = of_accesses(accesses.filter(|it| other.is_some_and(|other| other.grants.allows(it)) == shared));
    let others = other.map(beyond_grants).unwrap_or_default();
    lines.extend(beyond_grants(spec).into_iter().filter(|line| others.contains(line) == shared));
    lines
}

/// One line for all the resources that have the same verbs in the same place.
fn of_accesses<'a>(accesses: impl Iterator<Item = Access<'a>>) -> Vec<String> {
    let mut verbs = BTreeMap::<_, BTreeSet<_>>::new();
    for Access { cluster, verb, group, resource, subresource, namespace, name } in accesses {
        let named = if name.is_empty() { String::new() } else { format!(" named {name}") };
        let what = objects(group, resource, subresource) + &named;
        verbs.entry((cluster, namespace, what)).or_default().insert(word_for(verb));
    }
    let mut by_line = BTreeMap::<_, Vec<_>>::new();
    for ((cluster, namespace, what), verbs) in verbs {
        by_line.entry((cluster, namespace, verbs)).or_default().push(what);
    }
    let lines = by_line.into_iter().map(|((cluster, namespace, verbs), what)| {
        let place = match (namespace, cluster) {
            ("", "") => "anywhere in the cluster".into(),
            ("", _) => format!("anywhere in the cluster {cluster}"),
            (_, "") => format!("in the namespace {namespace}"),
            _ => format!("in the namespace {namespace} of the cluster {cluster}"),
        };
        format!("{} {}, {place}", listed(verbs.iter().map(|(_, word)| word)), listed(&what))
    });
    lines.collect()
}

/// With its rank in a sentence.
fn word_for(verb: &str) -> (u8, &str) {
    match verb {
        "get" | "list" | "watch" => (0, "read"),
        "create" => (1, "create"),
        "update" | "patch" => (2, "change"),
        "delete" | "deletecollection" => (3, "delete"),
        "bind" => (4, "give anyone"),
        "escalate" => (4, "put any right into"),
        "impersonate" => (4, "act as"),
        "*" => (5, "do anything to"),
        other => (4, other),
    }
}

fn objects(group: &str, resource: &str, subresource: &str) -> String {
    let whole = match (group, resource) {
        ("*", "*") => "objects of every kind, Secrets too".into(),
        ("", "*") => "objects of every core kind, Secrets too".into(),
        (_, "*") => format!("objects of every kind in {group}"),
        ("*", _) => format!("{resource} of every API group"),
        ("", _) => resource.into(),
        _ => format!("{resource}.{group}"),
    };
    if subresource.is_empty() { whole } else { format!("the {subresource} of {whole}") }
}

fn beyond_grants(spec: &Spec) -> Vec<String> {
    let entry = |KeyRef { namespace, name, key }: &KeyRef| format!("the key {key} of the Secret {namespace}/{name}");
    let mut lines: Vec<_> = spec.admission.iter().flat_map(of_admission).collect();
    lines.extend(spec.conversion.iter().map(|crd| format!("convert {crd} between its versions")));
    lines.extend(spec.secrets.values().map(|secret| format!("read {}", entry(secret))));
    lines.extend(spec.allowed_hosts.0.iter().map(|host| format!("send HTTP to {host}")));
    lines.extend(spec.clusters.iter().map(|(name, source)| match source {
        ClusterSource::Secret(secret) => format!("reach the cluster {name}, with {}", entry(secret)),
        ClusterSource::Kubeconfig(path) => format!("reach the cluster {name}, with {}", path.display()),
    }));
    for source in spec.sources() {
        lines.extend(
            match source {
                ComponentSource::ConfigMap(_) => Some(format!("run the code in the {source}")),
                ComponentSource::Oci(artifact) => artifact.pull_secret.as_ref().map(|secret| {
                    let registry = artifact.reference.split('/').next().unwrap_or_default();
                    format!(
                        "be pulled from {registry} with the login in the Secret {}/{}",
                        secret.namespace, secret.name
                    )
                }),
                ComponentSource::File(_) => None,
            }
            .filter(|line| !lines.contains(line)),
        );
    }
    lines
}

fn of_admission(rule: &AdmissionRule) -> Vec<String> {
    let may = if rule.mutate { "see, refuse and rewrite" } else { "see and refuse" };
    let operations = listed(Operation::ALL.iter().filter(|it| rule.has(**it)).map(|it| it.name().to_lowercase()));
    let place = if rule.namespaces.is_empty() { String::new() } else { format!(" in {}", listed(&rule.namespaces)) };
    let failure = if rule.failure_policy == FailurePolicy::Fail { ", which fails if the plugin does" } else { "" };
    let kinds = rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |path| (group, path)));
    let line = |(group, path): (&smol_str::SmolStr, &smol_str::SmolStr)| {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        format!("{may} anyone's {operations} of {}{place}{failure}", objects(group, resource, subresource))
    };
    kinds.map(line).collect()
}

fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(fields: &str) -> Spec {
        serde_saphyr::from_str(&format!("{{reconciler: {{file: a.wasm}}, {fields}}}")).unwrap()
    }

    #[test]
    fn an_upgrade_tells_new_rights_from_those_that_stay_and_those_that_go() {
        let old = spec(
            "allowedHosts: [a.test], grants: [
                {apiGroups: [''], resources: [configmaps, secrets], verbs: [list, watch], namespaces: [shop]},
                {apiGroups: [apps], resources: ['*'], verbs: [list]}]",
        );
        let new = spec(
            "admission: [{apiGroups: [''], resources: [pods], operations: [CREATE, UPDATE], mutate: true}], grants: [
                {apiGroups: [''], resources: [configmaps, secrets], verbs: [list, watch, patch, delete], namespaces: [shop]},
                {apiGroups: [apps], resources: [deployments/scale], verbs: [list]}]",
        );
        let RightsChange { added, kept, removed } = compare(Some(&old), &new).unwrap();
        assert_eq!(
            added,
            [
                "change and delete configmaps and secrets, in the namespace shop",
                "see, refuse and rewrite anyone's create and update of pods, which fails if the plugin does",
            ]
        );
        assert_eq!(
            kept,
            [
                "read the scale of deployments.apps, anywhere in the cluster",
                "read configmaps and secrets, in the namespace shop",
            ]
        );
        assert_eq!(removed, ["read objects of every kind in apps, anywhere in the cluster", "send HTTP to a.test"]);
    }
}
