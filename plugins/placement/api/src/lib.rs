//! What `placement`, on the hub, and `member-agent`, on a member, must agree on.
//!
//! They meet in two kinds. In a Work, the hub writes the spec and the agent the status. In a
//! MemberCluster, the agent writes its own entry of `status.agentStatus` and the hub the conditions.

pub mod apply_strategy;
pub mod fields;
pub mod member;
pub mod orders;
pub mod work;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
use sha2::{Digest, Sha256};

pub const PLACEMENT_GROUP: &str = "placement.kubernetes-fleet.io";
pub const CLUSTER_GROUP: &str = "cluster.kubernetes-fleet.io";
pub const VERSION: &str = "v1beta1";

pub fn placement_kind() -> Kind {
    Kind::new(PLACEMENT_GROUP, VERSION, "ClusterResourcePlacement")
}

pub fn namespace_kind() -> Kind {
    Kind::new("", "v1", "Namespace")
}

pub fn crd_kind() -> Kind {
    Kind::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition")
}

/// Whether a kind that discovery lacks is really gone. Its API may only be down, and an API server
/// that has just started lists custom and aggregated kinds late.
pub fn is_uninstalled(cluster: &Cluster, kind: &Kind) -> Result<bool> {
    let Kind { group, kind, .. } = kind;
    if cluster.stale_groups()?.contains(group) {
        return Ok(false);
    }
    let defining = format!("spec.group={group},spec.names.kind={kind}");
    if !cluster.objects(&crd_kind()).fields(&defining).list()?.is_empty() {
        return Ok(false);
    }
    if !cluster.kinds_in(group)?.is_empty() {
        return Ok(true);
    }
    let services = cluster.objects(&Kind::new("apiregistration.k8s.io", "v1", "APIService"));
    Ok(services.fields(&format!("spec.group={group}")).list()?.is_empty())
}

/// Whether Kubernetes makes this object by itself, in each cluster.
pub fn is_made_by_kubernetes(object: &Object) -> Result<bool> {
    let kind = object.kind();
    Ok(match (kind.group.as_str(), kind.kind.as_str()) {
        ("" | "events.k8s.io", "Event") => true,
        ("", "ConfigMap") => object.name() == "kube-root-ca.crt",
        ("", "ServiceAccount") => object.name() == "default",
        ("", "Secret") => {
            object.field::<String>("/type")?.is_some_and(|it| it == "kubernetes.io/service-account-token")
        }
        ("", "Endpoints") => object.label("endpoints.kubernetes.io/managed-by").is_some(),
        ("discovery.k8s.io", "EndpointSlice") => {
            object.label("endpointslice.kubernetes.io/managed-by").is_some_and(|it| it.ends_with(".k8s.io"))
        }
        _ => false,
    })
}

/// The first 32 hex digits of the SHA-256 of a document.
pub fn digest(document: &Value) -> String {
    Sha256::digest(document.to_string())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A few of many names, for a message: `a, b, c and 4 more`.
pub fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(5).map(|name| name.to_string()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// False if any is false, else unknown if any is unknown.
pub fn all_true(states: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    states
        .into_iter()
        .min_by_key(|state| match state {
            Some(false) => 0,
            None => 1,
            Some(true) => 2,
        })
        .unwrap_or(Some(true))
}
