//! From a spec to the rights that it needs in one cluster, and who needs which.

use pintle_core::{
    Grant, OWN_GROUP,
    manifest::{ArtifactRef, ClusterSource, ComponentSource, KeyRef, ServiceAccount, Spec},
};
use smol_str::SmolStr;

/// What an informer needs. The host selects an object by name, and RBAC matches that selector against `resourceNames`.
const FOLLOW: [&str; 2] = ["list", "watch"];

const BUILT_IN_GROUPS: [&str; 22] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

pub struct Needs {
    /// None if the plugin acts as the host, or in another cluster as its kubeconfig's user.
    pub account: Option<ServiceAccount>,
    /// The grants, and the right to each object that the manifest names.
    pub plugin: Vec<Grant>,
    /// With an account: to fill the caches, to keep its webhooks, and to act as that account.
    pub host: Vec<Grant>,
}

impl Needs {
    pub fn of(name: &str, spec: &Spec, cluster: &str) -> Self {
        let rules = spec.grants.0.iter().cloned().chain(named_objects(spec));
        let mut plugin: Vec<_> = rules.filter(|rule| rule.cluster == cluster).collect();
        let account = spec.service_account.clone().filter(|_| cluster.is_empty());
        let as_account = |it: &ServiceAccount| one("serviceaccounts", &["get", "impersonate"], &it.namespace, &it.name);
        let mut host: Vec<_> = plugin.iter().filter_map(for_caches).chain(account.iter().map(as_account)).collect();
        let of_the_host = if account.is_some() { &mut host } else { &mut plugin };
        of_the_host.extend(for_webhooks(name, spec).into_iter().filter(|_| cluster.is_empty()));
        Self { account, plugin, host }
    }

    /// Spells out `*` as every group but our own, which is what it means in a grant. Tells whether there was one.
    pub fn name_groups(&mut self, served: Option<&[SmolStr]>) -> bool {
        let mut all = served.map_or_else(|| BUILT_IN_GROUPS.map(SmolStr::new).into(), <[_]>::to_vec);
        // Their CRDs may be yet to come.
        all.extend(self.plugin.iter().flat_map(|rule| rule.api_groups.clone()));
        all.retain(|group| group != "*" && group != OWN_GROUP);
        let is_wild = |rule: &&mut Grant| rule.api_groups.iter().any(|group| group == "*");
        let mut has_any = false;
        for Grant { api_groups: groups, .. } in self.plugin.iter_mut().chain(&mut self.host).filter(is_wild) {
            groups.retain(|group| group != "*");
            groups.extend(all.iter().cloned());
            groups.sort();
            groups.dedup();
            has_any = true;
        }
        has_any
    }
}

fn named_objects(spec: &Spec) -> impl Iterator<Item = Grant> {
    let follow = |resource, entry: &KeyRef| one(resource, &FOLLOW, &entry.namespace, &entry.name);
    let components = spec.sources().filter_map(move |source| match source {
        ComponentSource::ConfigMap(entry) => Some(follow("configmaps", entry)),
        ComponentSource::Oci(ArtifactRef { pull_secret: Some(it), .. }) => {
            Some(one("secrets", &["get"], &it.namespace, &it.name))
        }
        ComponentSource::Oci(_) | ComponentSource::File(_) => None,
    });
    let kubeconfigs = spec.clusters.values().filter_map(|cluster| match cluster {
        ClusterSource::Secret(entry) => Some(entry),
        ClusterSource::Kubeconfig(_) => None,
    });
    components.chain(kubeconfigs.chain(spec.secrets.values()).map(move |entry| follow("secrets", entry)))
}

/// The host points each converted CRD at itself, holds the Controller with a finalizer, and asks whether objects are
/// left. `pintle diff` lists what admission covers, but for Secrets and wildcards.
fn for_webhooks(name: &str, spec: &Spec) -> Vec<Grant> {
    let rule = |group: &str, resource: &str, verb: &str, names: &[SmolStr]| Grant {
        api_groups: vec![group.into()],
        resources: vec![resource.into()],
        verbs: vec![verb.into()],
        resource_names: names.into(),
        ..Grant::default()
    };
    let mut rules = Vec::new();
    if !spec.conversion.is_empty() {
        rules.push(rule("apiextensions.k8s.io", "customresourcedefinitions", "patch", &spec.conversion));
        rules.push(rule(OWN_GROUP, "controllers", "patch", &[name.into()]));
    }
    rules.extend(
        spec.conversion
            .iter()
            .filter_map(|crd| crd.split_once('.'))
            .map(|(plural, group)| rule(group, plural, "list", &[])),
    );
    for entry in &spec.admission {
        for group in entry.api_groups.iter().filter(|group| *group != "*") {
            let plain = entry.resources.iter().filter(|it| !it.contains(['*', '/']) && *it != "secrets");
            rules
                .extend(plain.map(|it| Grant { namespaces: entry.namespaces.clone(), ..rule(group, it, "list", &[]) }));
        }
    }
    rules
}

/// Only what may be watched is ever cached.
fn for_caches(rule: &Grant) -> Option<Grant> {
    let resources: Vec<_> = rule.resources.iter().filter(|resource| !resource.contains('/')).cloned().collect();
    let is_cached = !resources.is_empty() && rule.verbs.iter().any(|verb| verb == "watch" || verb == "*");
    is_cached.then(|| Grant { resources, verbs: FOLLOW.map(SmolStr::new).into(), ..rule.clone() })
}

fn one(resource: &str, verbs: &[&str], namespace: &str, name: &str) -> Grant {
    Grant {
        api_groups: vec!["".into()],
        resources: vec![resource.into()],
        verbs: verbs.iter().map(SmolStr::new).collect(),
        resource_names: vec![name.into()],
        namespaces: vec![namespace.into()],
        cluster: SmolStr::default(),
    }
}
