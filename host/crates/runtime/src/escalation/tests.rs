use pintle_core::Grants;
use serde_json::json;

use super::*;

const WRITE: Access =
    Access { cluster: "", verb: "patch", group: RBAC, resource: "roles", subresource: "", namespace: "a", name: "it" };
const CLUSTER_ROLE: Access = Access { resource: "clusterroles", namespace: "", ..WRITE };
const BINDING: Access = Access { resource: "rolebindings", ..WRITE };
const REQUEST: Access = Access { group: CERTIFICATES, resource: "certificatesigningrequests", ..CLUSTER_ROLE };

const GET_PODS: &str = "{apiGroups: [''], resources: [pods], verbs: [get]}";
const GET_ALL: &str = "{apiGroups: ['*'], resources: ['*'], verbs: [get]}";

impl Author for Grants {
    fn allows(&self, access: &Access<'_>) -> bool {
        Grants::allows(self, access)
    }

    fn plural(&self, group: &str, kind: &str) -> Option<SmolStr> {
        ((group, kind) == ("", "Secret")).then(|| "secrets".into())
    }
}

fn grants(rules: &str) -> Grants {
    serde_saphyr::from_str(&format!("[{rules}]")).unwrap()
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn role(rules: &str) -> Value {
    yaml(&format!("{{metadata: {{name: it}}, rules: [{rules}]}}"))
}

fn making(new: Value) -> ProposedWrite {
    ProposedWrite { new, ..ProposedWrite::default() }
}

/// Empty if there is none.
fn refusal(rules: &str, write: Access<'_>, change: &ProposedWrite) -> String {
    let verdict = EscalationReview::of(write, &grants(rules)).map_or(Ok(()), |review| review.verdict(change));
    verdict.err().map(|error| error.message).unwrap_or_default()
}

#[track_caller]
fn assert_needs(rule: &str, write: Access<'_>, change: &ProposedWrite) {
    assert_ne!(refusal("", write, change), "");
    assert_eq!(refusal(rule, write, change), "");
}

#[test]
fn a_role_gives_only_what_its_author_holds_there() {
    let in_a = "{apiGroups: [''], resources: [pods], verbs: [get], namespaces: [a]}";
    let by_name = "{apiGroups: [''], resources: [pods], verbs: [get], resourceNames: [web]}";
    assert_needs(in_a, WRITE, &making(role(GET_PODS)));
    assert_needs(by_name, WRITE, &making(role(by_name)));
    for (held, write, given) in [
        (in_a, Access { namespace: "b", ..WRITE }, GET_PODS),
        (in_a, CLUSTER_ROLE, GET_PODS),
        (GET_PODS, Access { cluster: "hub", ..WRITE }, GET_PODS),
        (by_name, WRITE, GET_PODS),
        (GET_PODS, WRITE, "{apiGroups: [''], resources: [pods, pods/log], verbs: [get]}"),
        (GET_PODS, WRITE, "{apiGroups: [''], resources: [pods], verbs: ['*']}"),
        (GET_PODS, WRITE, "{apiGroups: [''], resources: ['*'], verbs: [get]}"),
        (GET_ALL, WRITE, GET_ALL),
    ] {
        assert!(refusal(held, write, &making(role(given))).ends_with("which the role gives"), "{held} {given}");
    }
}

#[test]
fn what_no_grant_can_hold_needs_escalate() {
    let escalate = format!("{{apiGroups: [{RBAC}], resources: [clusterroles], verbs: [escalate]}}");
    let many: Vec<_> = (0..101).map(|number| number.to_string()).collect();
    let aggregated = json!({"aggregationRule": {"clusterRoleSelectors": [{}]}});
    for (cause, change) in [
        ("nonResourceURLs", making(role("{nonResourceURLs: [/metrics], verbs: [get]}"))),
        ("aggregationRule", making(aggregated.clone())),
        ("aggregationRule", ProposedWrite { old: Some(aggregated), ..making(role("")) }),
        ("over 10000", making(json!({"rules": [{"apiGroups": many, "resources": many, "verbs": ["get"]}]}))),
    ] {
        assert!(refusal(GET_ALL, CLUSTER_ROLE, &change).contains(cause), "{cause}");
        assert_needs(&escalate, CLUSTER_ROLE, &change);
    }
}

#[test]
fn a_binding_needs_bind_on_its_role_or_the_roles_rights() {
    let new = yaml("roleRef: {kind: ClusterRole, name: view}");
    let bind = |what| format!("{{apiGroups: [{RBAC}], verbs: [bind], namespaces: [a], {what}}}");
    let seen = ProposedWrite { referent: Some(role(GET_PODS)), ..making(new.clone()) };
    assert_needs(GET_PODS, BINDING, &seen);
    assert_needs(&bind("resources: [clusterroles], resourceNames: [view]"), BINDING, &making(new.clone()));
    assert_ne!(refusal(&bind("resources: [clusterroles], resourceNames: [edit]"), BINDING, &seen), "");
    assert_ne!(refusal(&bind("resources: [roles]"), BINDING, &seen), "");
    assert!(refusal(GET_PODS, BINDING, &making(new)).ends_with("or the host may not get it"));
}

#[test]
fn owners_and_finalizers_need_nothing_more_and_a_label_does() {
    let with = |field: &str, value: Value| {
        let mut new = role(GET_PODS);
        new["metadata"][field] = value;
        refusal("", CLUSTER_ROLE, &ProposedWrite { old: Some(role(GET_PODS)), ..making(new) })
    };
    assert_eq!(with("finalizers", json!(["example.com/a"])), "");
    assert_eq!(with("ownerReferences", json!([{"name": "a"}])), "");
    assert_ne!(with("labels", json!({"pintle.dev/aggregate-to-host": "true"})), "");
}

#[test]
fn a_signer_is_granted_by_its_name_or_its_domain() {
    let old = yaml("spec: {signerName: example.com/web}");
    let signed = yaml("{spec: {signerName: example.com/web}, status: {certificate: YQ==}}");
    let change = ProposedWrite { old: Some(old.clone()), ..making(signed) };
    for (verb, write) in [
        ("approve", Access { subresource: "approval", ..REQUEST }),
        ("sign", Access { subresource: "status", ..REQUEST }),
        ("sign", Access { resource: "podcertificaterequests", subresource: "status", namespace: "a", ..REQUEST }),
        ("attest", Access { resource: "clustertrustbundles", ..REQUEST }),
    ] {
        let rule = |name| {
            format!("{{apiGroups: [{CERTIFICATES}], resources: [signers], verbs: [{verb}], resourceNames: [{name}]}}")
        };
        assert_needs(&rule("example.com/web"), write, &change);
        assert_needs(&rule("example.com/*"), write, &change);
        assert!(refusal(&rule("example.com/mail"), write, &change).ends_with(r#"for "example.com/web""#));
    }
    let unchanged = ProposedWrite { old: Some(old.clone()), ..making(old) };
    assert_eq!(refusal("", Access { subresource: "status", ..REQUEST }, &unchanged), "");
    assert_eq!(refusal("", Access { resource: "clustertrustbundles", ..REQUEST }, &making(yaml("spec: {}"))), "");
}

#[test]
fn a_policys_parameters_must_be_readable() {
    let read =
        |verb, scope| format!("{{apiGroups: [''], resources: [secrets], verbs: [{verb}], namespaces: [{scope}]}}");
    let policy = yaml("spec: {paramKind: {apiVersion: v1, kind: Secret}}");
    for resource in ["validatingadmissionpolicies", "mutatingadmissionpolicies"] {
        let write = Access { group: ADMISSION, resource, ..CLUSTER_ROLE };
        assert_needs(&read("get", ""), write, &making(policy.clone()));
        assert_ne!(refusal(&read("get", "a"), write, &making(policy.clone())), "");
        assert_eq!(refusal("", write, &ProposedWrite { old: Some(policy.clone()), ..making(policy.clone()) }), "");
        assert_eq!(refusal("", write, &making(yaml("spec: {}"))), "");
    }
    for resource in ["validatingadmissionpolicybindings", "mutatingadmissionpolicybindings"] {
        let write = Access { group: ADMISSION, resource, ..CLUSTER_ROLE };
        let binding = |reference| making(yaml(&format!("spec: {{policyName: p, paramRef: {reference}}}")));
        let (named, selected) = ("{namespace: a, name: s}", "{namespace: a, selector: {}}");
        assert_needs(&read("get", "a"), write, &ProposedWrite { referent: Some(policy.clone()), ..binding(named) });
        assert_needs(&read("list", "a"), write, &ProposedWrite { referent: Some(policy.clone()), ..binding(selected) });
        assert!(refusal(&read("get", "a"), write, &binding(named)).contains(r#"resources: ["*"]"#));
    }
}

#[test]
fn only_a_write_that_could_be_refused_is_reviewed() {
    let all = format!("{{apiGroups: [{RBAC}], resources: [roles, clusterroles], verbs: [escalate, bind]}}");
    for write in [WRITE, CLUSTER_ROLE, BINDING] {
        assert!(EscalationReview::of(write, &grants("")).is_some());
        assert!(EscalationReview::of(write, &grants(&all)).is_none());
        assert!(EscalationReview::of(Access { verb: "delete", ..write }, &grants("")).is_none());
        assert!(EscalationReview::of(Access { group: "example.com", ..write }, &grants("")).is_none());
    }
}
