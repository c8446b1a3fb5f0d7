//! Which requests an entry of `spec.admission` covers.
//!
//! The API server is told the same, but its copy lags. So the host checks each request itself.

use pintle_core::{
    HookRole, OWN_GROUP,
    manifest::{AdmissionRule, Operation},
};
use serde_json::{Value, json};
use smol_str::SmolStr;

/// `*` leaves these out. The host needs them to load a fix, and to answer a hook's own reads.
const SPARED_GROUPS: [&str; 3] = [OWN_GROUP, "authentication.k8s.io", "authorization.k8s.io"];

/// What a request is about.
#[derive(Clone, Copy, Debug)]
pub struct Attributes<'a> {
    pub operation: Operation,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// What a cluster could not recover without.
#[derive(Clone, Debug)]
pub struct Exemptions {
    /// A hook sees these only if its entry names them.
    namespaces: Vec<SmolStr>,
    /// And these never. Each is a group, a resource, a namespace and a name.
    objects: Vec<[SmolStr; 4]>,
}

impl Exemptions {
    /// Takes the namespace that the host runs in, and its own objects.
    pub fn new(home: Option<&str>, objects: &[[&str; 4]]) -> Self {
        let crds = ["controllers.pintle.dev", "namespacedcontrollers.pintle.dev"]
            .map(|name| ["apiextensions.k8s.io", "customresourcedefinitions", "", name]);
        Self {
            namespaces: ["kube-system", "kube-node-lease"].into_iter().chain(home).map(SmolStr::new).collect(),
            objects: objects.iter().chain(&crds).map(|parts| parts.map(SmolStr::new)).collect(),
        }
    }

    pub fn covers(&self, rule: &AdmissionRule, role: HookRole, request: &Attributes<'_>) -> bool {
        let is_in_place = match (request.group, request.resource) {
            ("", "namespaces") => rule.namespaces.is_empty() && !lists(&self.namespaces, request.name),
            _ if rule.namespaces.is_empty() => !lists(&self.namespaces, request.namespace),
            _ => lists(&rule.namespaces, request.namespace),
        };
        operations(rule, role).contains(&request.operation)
            && names(rule, request.group, request.resource, request.subresource)
            && is_in_place
            && self.objects.iter().all(|own| *own != [request.group, request.resource, request.namespace, request.name])
    }

    pub(super) fn namespace_selector(&self, rule: &AdmissionRule) -> Value {
        let (operator, names) =
            if rule.namespaces.is_empty() { ("NotIn", &self.namespaces) } else { ("In", &rule.namespaces) };
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": names}]})
    }

    /// What a webhook's rules cannot say, in CEL.
    pub(super) fn match_conditions(&self, rule: &AdmissionRule) -> Vec<Value> {
        let is_spared = |group: &&str| lists(&rule.api_groups, "*") && !lists(&rule.api_groups, group);
        let groups: Vec<_> = SPARED_GROUPS.into_iter().filter(is_spared).collect();
        let objects: Vec<_> =
            self.objects.iter().filter(|[group, resource, ..]| names(rule, group, resource, "")).collect();
        let object = "[request.resource.group, request.resource.resource, \
            has(request.namespace) ? request.namespace : '', has(request.name) ? request.name : '']";
        let conditions =
            [("spared-groups", "request.resource.group", json!(groups)), ("own-objects", object, json!(objects))];
        let needed = conditions.into_iter().filter(|(.., list)| *list != json!([]));
        needed
            .map(|(name, subject, list)| json!({"name": name, "expression": format!("!({subject} in {list})")}))
            .collect()
    }
}

/// Those for which the entry lets a hook in this role be called.
pub fn operations(rule: &AdmissionRule, role: HookRole) -> Vec<Operation> {
    let is_open = |operation| role == HookRole::Validate || (rule.mutate && operation != Operation::Delete);
    Operation::ALL.into_iter().filter(|operation| rule.has(*operation) && is_open(*operation)).collect()
}

pub(super) fn is_group(listed: &str, group: &str) -> bool {
    listed == group || (listed == "*" && !SPARED_GROUPS.contains(&group))
}

/// Whether the entry is about this resource, in any namespace and for any operation.
pub fn names(rule: &AdmissionRule, group: &str, resource: &str, subresource: &str) -> bool {
    let is_resource = |path: &SmolStr| {
        let listed = path.split_once('/').unwrap_or((path, ""));
        ["*", resource].contains(&listed.0) && ["*", subresource].contains(&listed.1)
    };
    rule.api_groups.iter().any(|listed| is_group(listed, group)) && rule.resources.iter().any(is_resource)
}

fn lists(list: &[SmolStr], item: &str) -> bool {
    list.iter().any(|listed| listed == item)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `request` is OPERATION GROUP RESOURCE SUBRESOURCE NAMESPACE NAME, with `-` for none.
    fn covers(rule: &str, role: HookRole, request: &str) -> bool {
        let parts: Vec<_> = request.split(' ').map(|part| part.trim_start_matches('-')).collect();
        let [operation, group, resource, subresource, namespace, name] = parts[..] else { panic!("{request}") };
        let operation = serde_json::from_value(operation.into()).unwrap();
        let request = Attributes { operation, group, resource, subresource, namespace, name };
        Exemptions::new(Some("home"), &[["", "secrets", "shop", "keys"]]).covers(
            &serde_saphyr::from_str(rule).unwrap(),
            role,
            &request,
        )
    }

    #[test]
    fn everything_leaves_out_what_a_cluster_needs_to_recover() {
        let all = "{apiGroups: ['*'], resources: ['*/*'], operations: ['*']}";
        for (request, expected) in [
            ("CREATE - pods - shop a", true),
            ("UPDATE - nodes status - a", true),
            ("DELETE - namespaces - shop shop", true),
            ("CREATE apiextensions.k8s.io customresourcedefinitions - - widgets.example.com", true),
            ("CREATE - pods - home a", false),
            ("UPDATE - secrets - shop keys", false),
            ("CREATE - pods - kube-system a", false),
            ("UPDATE coordination.k8s.io leases - kube-node-lease a", false),
            ("CREATE - namespaces - - home", false),
            ("UPDATE pintle.dev controllers - - a", false),
            ("CREATE authorization.k8s.io selfsubjectaccessreviews - - -", false),
            ("UPDATE apiextensions.k8s.io customresourcedefinitions - - controllers.pintle.dev", false),
        ] {
            assert_eq!(covers(all, HookRole::Validate, request), expected, "{request}");
        }
    }

    #[test]
    fn an_entry_covers_just_what_it_names_and_mutation_only_if_it_says_so() {
        let rule = |more: &str| format!("{{apiGroups: [''], resources: [pods], operations: [CREATE, DELETE], {more}}}");
        for (more, role, request, expected) in [
            ("namespaces: [kube-system]", HookRole::Validate, "CREATE - pods - kube-system a", true),
            ("namespaces: [kube-system]", HookRole::Validate, "CREATE - pods - shop a", false),
            ("", HookRole::Validate, "UPDATE - pods - shop a", false),
            ("", HookRole::Validate, "CREATE - pods eviction shop a", false),
            ("", HookRole::Validate, "CREATE - secrets - shop a", false),
            ("", HookRole::Mutate, "CREATE - pods - shop a", false),
            ("mutate: true", HookRole::Mutate, "CREATE - pods - shop a", true),
            ("mutate: true", HookRole::Mutate, "DELETE - pods - shop a", false),
        ] {
            assert_eq!(covers(&rule(more), role, request), expected, "{more} {role} {request}");
        }
    }
}
