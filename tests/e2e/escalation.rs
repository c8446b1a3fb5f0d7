//! What the API server asks of a writer beyond the verb, it is the plugin that must have.

use crate::rig::*;

const RBAC: &str = "rbac.authorization.k8s.io";
const GET_CONFIG_MAPS: &str = "{apiGroups: [''], resources: [configmaps], verbs: [get]}";
const GET_SECRETS: &str = "{apiGroups: [''], resources: [secrets], verbs: [get]}";

/// Grants to watch Widgets, to get ConfigMaps, to write roles and bindings, and these besides.
fn granting(rules: &str) -> String {
    format!(
        "grants: [{{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}}, {GET_CONFIG_MAPS},
            {{apiGroups: [{RBAC}], resources: [roles, rolebindings], verbs: [create, update, patch]}}, {rules}]"
    )
}

/// Takes one step, with a Widget that is gone before a swap could run it again.
fn once(bench: &Bench, step: &str) -> Value {
    let name = unique("probe");
    let result = bench.reconciled(&bench.widget(&name, &format!("steps: [{step}]")))["results"][0].take();
    bench.api.delete("Widget", &name);
    bench.wait_for(json!({"name": name, "exists": false}));
    result
}

fn write(bench: &Bench, verb: &str, kind: &str, name: &str, body: &str) -> Value {
    once(bench, &format!("{verb}: {{group: {RBAC}, kind: {kind}, name: {name}, body: {body}}}"))
}

fn binding(kind: &str, role: &str) -> String {
    format!("{{roleRef: {{apiGroup: {RBAC}, kind: {kind}, name: {role}}}, subjects: [{{kind: User, name: guest}}]}}")
}

#[track_caller]
fn assert_denied(result: Value, parts: &[&str]) {
    assert_eq!(result["error"], "NotGranted", "{result}");
    assert_contains(result["message"].clone(), parts);
}

#[track_caller]
fn assert_written(result: Value) {
    assert!(result["error"].is_null(), "{result}");
}

#[test]
fn a_plugin_binds_a_role_only_with_its_own_bind_or_the_roles_rights() {
    let bench = Bench::running(&granting(""));
    let admin = binding("ClusterRole", "cluster-admin");
    for verb in ["create", "update", "apply"] {
        assert_denied(write(&bench, verb, "RoleBinding", "admin", &admin), &[r#"["bind"]"#, "cluster-admin"]);
    }
    assert_denied(write(&bench, "create", "RoleBinding", "early", &binding("Role", "reader")), &["does not exist"]);
    assert_eq!(bench.api.names("RoleBinding"), [""; 0]);

    assert_written(write(&bench, "create", "Role", "reader", &format!("{{rules: [{GET_CONFIG_MAPS}]}}")));
    assert_written(write(&bench, "apply", "RoleBinding", "reader", &binding("Role", "reader")));
    // On hearing `AlreadyExists`, a replacement would delete the binding that is there.
    assert_denied(write(&bench, "create", "RoleBinding", "reader", &admin), &["cluster-admin"]);
    assert_eq!(write(&bench, "create", "RoleBinding", "reader", &binding("Role", "reader"))["error"], "AlreadyExists");

    bench.load(&granting(&format!(
        "{{apiGroups: [{RBAC}], resources: [clusterroles], resourceNames: [cluster-admin], verbs: [bind]}}"
    )));
    // The first creates it, and the second finds it there.
    (0..2).for_each(|_| assert_written(write(&bench, "update", "RoleBinding", "admin", &admin)));
    assert_eq!(bench.api.names("RoleBinding"), ["admin", "reader"]);
}

#[test]
fn a_patch_is_judged_by_what_it_comes_to() {
    let bench = Bench::running(&granting(""));
    let mut theirs = yaml(&binding("ClusterRole", "cluster-admin"));
    (theirs["kind"], theirs["metadata"]) = (json!("RoleBinding"), json!({"name": "theirs"}));
    bench.api.apply(theirs);
    assert_denied(write(&bench, "patch", "RoleBinding", "theirs", "{subjects: [{kind: User, name: me}]}"), &["bind"]);
    assert_written(write(&bench, "patch", "RoleBinding", "theirs", "{metadata: {finalizers: [example.com/a]}}"));
    let stored = bench.api.get("RoleBinding", "theirs");
    assert_eq!(stored["subjects"][0]["name"], "guest");
    assert_eq!(stored["metadata"]["finalizers"], json!(["example.com/a"]));

    // On the condition with which the host creates a child.
    let only_if_absent = format!("{{metadata: {{resourceVersion: '1'}}, rules: [{GET_CONFIG_MAPS}]}}");
    assert_written(write(&bench, "apply", "Role", "reader", &only_if_absent));
    let wider = format!("{{rules: [{GET_SECRETS}]}}");
    assert_denied(write(&bench, "patch", "Role", "reader", &wider), &[r#"["escalate"]"#, r#"["secrets"]"#]);
    assert_eq!(bench.api.get("Role", "reader")["rules"][0]["resources"], json!(["configmaps"]));

    bench.load(&granting(&format!("{{apiGroups: [{RBAC}], resources: [roles], verbs: [escalate]}}")));
    assert_written(write(&bench, "patch", "Role", "reader", &wider));
    assert_eq!(bench.api.get("Role", "reader")["rules"][0]["resources"], json!(["secrets"]));
}

#[test]
fn a_certificate_is_approved_only_for_a_signer_in_the_grants() {
    let group = "apiGroups: [certificates.k8s.io], namespaces: []";
    let approvals = format!("{{{group}, resources: [certificatesigningrequests/approval], verbs: [patch]}}");
    let (bench, name) = (Bench::running(&granting(&approvals)), unique("request"));
    let request = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate().unwrap());
    let request = k8s_openapi::ByteString(request.unwrap().pem().unwrap().into());
    let spec = json!({"request": request, "signerName": "example.com/web", "usages": ["client auth"]});
    bench.api.apply(json!({"kind": "CertificateSigningRequest", "metadata": {"name": name}, "spec": spec}));
    let approve = format!(
        "{{patch: {{group: certificates.k8s.io, kind: CertificateSigningRequest, namespace: '', name: {name},
            subresource: approval, body: {{status: {{conditions: [{{type: Approved, status: 'True'}}]}}}}}}}}"
    );
    let verdict = || bench.api.get("CertificateSigningRequest", &name)["status"]["conditions"][0]["type"].clone();

    assert_denied(once(&bench, &approve), &["signers", "approve", "example.com/web"]);
    assert_eq!(verdict(), Value::Null);
    let signers = format!("{{{group}, resources: [signers], resourceNames: [example.com/*], verbs: [approve]}}");
    bench.load(&granting(&format!("{approvals}, {signers}")));
    assert_written(once(&bench, &approve));
    assert_eq!(verdict(), "Approved");
}

#[test]
fn an_admission_policy_takes_only_parameters_that_its_author_may_read() {
    let (group, name) = ("admissionregistration.k8s.io", unique("policy"));
    let policies = format!("{{apiGroups: [{group}], resources: ['*'], verbs: [create], namespaces: []}}");
    let bench = Bench::running(&granting(&policies));
    let create = |kind: &str, spec: &Value| {
        let call = json!({"group": group, "kind": kind, "namespace": "", "name": name, "body": {"spec": spec}});
        once(&bench, &json!({"create": call}).to_string())
    };
    let policy = yaml(
        "{paramKind: {apiVersion: v1, kind: Secret}, validations: [{expression: 'true'}], matchConstraints:
            {resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], resources: [none], operations: [CREATE]}]}}",
    );
    assert_denied(create("ValidatingAdmissionPolicy", &policy), &[r#"["secrets"]"#, "parameters"]);
    bench.api.apply(json!({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": policy}));

    let reference = json!({"namespace": bench.api.namespace, "name": "s", "parameterNotFoundAction": "Allow"});
    let binding = json!({"policyName": name, "validationActions": ["Audit"], "paramRef": reference});
    assert_denied(create("ValidatingAdmissionPolicyBinding", &binding), &[r#"["secrets"]"#, &bench.api.namespace]);
    bench.load(&granting(&format!("{policies}, {GET_SECRETS}")));
    assert_written(create("ValidatingAdmissionPolicyBinding", &binding));
    // Or the shared server would watch all Secrets for the rest of the run.
    bench.api.delete("ValidatingAdmissionPolicy", &name);
}

#[test]
fn a_finalizer_goes_on_a_role_that_the_host_may_patch_and_not_read() {
    let cluster = Cluster::shared();
    let user = cluster.user_without_rights();
    cluster.allow(
        &user,
        yaml(&format!(
            "[{{apiGroups: [example.com, apiextensions.k8s.io, apiregistration.k8s.io], resources: ['*'], verbs: ['*']}},
              {{apiGroups: [{RBAC}], resources: [roles], verbs: [patch]}}]"
        )),
    );
    let bench = Bench::with(Host::as_user(&cluster, user));
    bench.load(&granting(""));
    bench.api.apply(json!({"kind": "Role", "metadata": {"name": "theirs"}, "rules": [yaml(GET_SECRETS)]}));
    assert_written(write(&bench, "patch", "Role", "theirs", "{metadata: {finalizers: [example.com/a]}}"));
    assert_eq!(bench.api.get("Role", "theirs")["metadata"]["finalizers"], json!(["example.com/a"]));
}
