//! A host that runs the fixture `family`, and the steps of its README.

use std::ops::Deref;

use parking_lot::Mutex;
use reqwest::Method;
use sha2::{Digest, Sha256};

use super::{FAR, NEAR, pattern::Variables, uid};
use crate::rig::*;

pub const OWNER: &str = "Widget ns1/w";

/// Two new namespaces, for which names, bodies and patterns say `ns1` and `ns2`.
pub struct Namespaces {
    pub ns1: Api,
    pub ns2: Api,
    variables: Mutex<Variables>,
}

impl Namespaces {
    pub fn new() -> Self {
        let cluster = Cluster::shared();
        Self { ns1: cluster.new_namespace(), ns2: cluster.new_namespace(), variables: Mutex::default() }
    }

    /// A manifest's spec for the Widgets of `ns1`.
    pub fn spec(&self, mut config: Value) -> Value {
        if config["namespace"].is_null() {
            config["namespace"] = json!("ns1");
        }
        let grants = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        self.localize(&json!({"reconciler": {"file": "family.wasm"}, "config": config, "grants": grants}))
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Value {
        let (api, kind, name) = self.locate(name);
        api.get(kind, name)
    }

    #[track_caller]
    pub fn put(&self, name: &str, body: Value) -> Value {
        let (api, object) = self.manifest(name, &body);
        api.create(object)
    }

    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) -> Value {
        let (api, kind, name) = self.locate(name);
        let subresource = if patch["status"].is_null() { "" } else { "/status" };
        api.patch(kind, &format!("{name}{subresource}"), self.fill(&patch))
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.delete_with(name, "Background");
    }

    #[track_caller]
    pub fn delete_with(&self, name: &str, propagation: &str) {
        let (api, kind, name) = self.locate(name);
        let path = format!("{}?propagationPolicy={propagation}", api.path(kind, name));
        api.request(Method::DELETE, &path, None).unwrap();
    }

    /// Waits until each named object matches its pattern.
    pub fn expect(&self, patterns: Value) {
        let patterns = self.localize(&patterns);
        eventually(|| self.variables.lock().expect(&patterns, |name| self.get(name)));
    }

    /// The same without waiting, for what must never have been otherwise.
    #[track_caller]
    pub fn assert(&self, patterns: Value) {
        self.variables.lock().expect(&self.localize(&patterns), |name| self.get(name));
    }

    fn locate<'a>(&self, name: &'a str) -> (Api, &'a str, &'a str) {
        let (kind, path) = name.split_once(' ').expect("KIND NAMESPACE/NAME");
        let (namespace, name) = path.split_once('/').expect("KIND NAMESPACE/NAME");
        (self.ns1.within(&self.localize_text(namespace)), kind, name)
    }

    fn manifest(&self, name: &str, body: &Value) -> (Api, Value) {
        let (api, kind, name) = self.locate(name);
        let mut object = self.fill(body);
        object["kind"] = json!(kind);
        object["metadata"]["name"] = json!(name);
        (api, object)
    }

    fn fill(&self, body: &Value) -> Value {
        self.variables.lock().substitute(&self.localize(body))
    }

    pub fn localize(&self, value: &Value) -> Value {
        serde_json::from_str(&self.localize_text(&value.to_string())).unwrap()
    }

    fn localize_text(&self, text: &str) -> String {
        text.replace("ns1", &self.ns1.namespace).replace("ns2", &self.ns2.namespace)
    }
}

pub struct Family {
    pub host: Host,
    pub proxy: Proxy,
    /// The controller's. Children are watched in all namespaces, so each test needs its own.
    pub name: String,
    namespaces: Namespaces,
}

impl Family {
    /// Runs the controller with this config in YAML.
    pub fn running(config: &str) -> Self {
        Self::with(config, |host| host)
    }

    pub fn with(config: &str, tune: impl FnOnce(Host) -> Host) -> Self {
        let cluster = Cluster::shared();
        let proxy = Proxy::to(&cluster);
        // Behind a frozen watch, each reconcile would wait in vain to see the last one's writes.
        let host = tune(Host::new(&cluster).through(&proxy).timer("own-writes-wait", "1s"));
        host.write("family.wasm", Component::fixture("family").precompiled());
        let family = Self { host, proxy, name: unique("family"), namespaces: Namespaces::new() };
        family.restart_with(config, |_| {});
        family
    }

    /// Starts the host anew, with another config and any other changes to the manifest's spec.
    pub fn restart_with(&self, config: &str, edit: impl FnOnce(&mut Value)) {
        self.host.kill();
        let mut spec = self.spec(yaml(&format!("{{{config}}}")));
        edit(&mut spec);
        self.host.write_manifest(&self.name, &self.localize(&spec));
        self.restart();
    }

    pub fn restart(&self) {
        self.host.restart();
        self.host.wait_until_ready(&self.name);
    }

    /// Creates the owner with this spec, and waits until it has been reconciled.
    pub fn create(&self, spec: Value) {
        self.reconciled(&self.put_owner(spec));
    }

    /// The same without waiting.
    pub fn put_owner(&self, spec: Value) -> Value {
        self.put(OWNER, json!({"metadata": {"labels": {"family": "yes"}}, "spec": spec}))
    }

    /// Creates an owner of `NEAR` and `FAR`, and binds their UIDs to `$near` and `$far`.
    pub fn create_both(&self) {
        self.create(json!({"children": {NEAR: {}, FAR: {}}}));
        self.assert_both_stay();
    }

    #[track_caller]
    pub fn assert_both_stay(&self) {
        self.assert(json!({NEAR: uid("$near"), FAR: uid("$far")}));
    }

    /// Patches the owner's spec, and waits until that has been reconciled.
    pub fn change(&self, spec: Value) {
        self.reconciled(&self.patch(OWNER, json!({"spec": spec})));
    }

    /// Waits for a whole reconcile that begins after now.
    pub fn settle(&self) {
        self.change(json!({"nudge": unique("nudge")}));
    }

    pub fn reconciled(&self, owner: &Value) {
        self.expect(json!({OWNER: {"status": {"generation": owner["metadata"]["generation"]}}}));
    }

    /// The number of reconciles since the host's start.
    pub fn reconciles(&self) -> f64 {
        self.host.metrics().get("controller_runtime_reconcile_total").unwrap_or_default()
    }

    /// Writes a child of the owner, as another replica of the host would have. It is applied, since
    /// another test's CRD may have refreshed the host's served kinds, and the host may have been first.
    pub fn plant(&self, child: &str, body: Value) -> Value {
        let (api, object) = self.manifest(child, &self.marked(&self.name, "w", child, body));
        api.apply(object)
    }

    /// A body with the marks of wit/README.md, for a child of a core kind and a Widget in `ns1`.
    pub fn marked(&self, controller: &str, owner: &str, child: &str, mut body: Value) -> Value {
        let digest = |text: &str| hex::encode(&Sha256::digest(self.localize_text(text))[..16]);
        let (kind, path) = child.split_once(' ').unwrap();
        let key = format!("/example.com/Widget/ns1/{owner}");
        let owner_uid = self.ns1.get("Widget", owner)["metadata"]["uid"].take();
        body["metadata"] = json!({
            "labels": {
                "pintle.dev/controller": controller,
                "pintle.dev/owner": digest(&key),
                "pintle.dev/child": digest(path),
            },
            "annotations": {
                "pintle.dev/owner-key": key,
                "pintle.dev/owner-uid": owner_uid.as_str().unwrap_or("long-gone"),
                "pintle.dev/child-kind": format!("/{kind}"),
            },
        });
        body
    }

    /// Waits out the grace period, by the delete of a new child whose owner never was.
    pub fn outlast_grace(&self) {
        let stray = format!("Secret ns2/{}", unique("stray"));
        self.put(&stray, self.marked(&self.name, &unique("nobody"), &stray, json!({})));
        self.expect(json!({stray: null}));
    }

    /// The names of the objects that the host has asked to delete, over all its restarts.
    pub fn deletes(&self) -> Vec<String> {
        self.host.requests().verb("delete").iter().map(|request| request.name.clone()).collect()
    }

    /// Freezes the watches that match, once there is one.
    pub fn freeze_watch(&self, pattern: &str) {
        let pattern = format!("{pattern} watch=true");
        eventually(|| assert!(!self.proxy.requests(&pattern).is_empty(), "no request matches {pattern:?}"));
        self.proxy.freeze(&pattern);
    }
}

impl Deref for Family {
    type Target = Namespaces;

    fn deref(&self) -> &Namespaces {
        &self.namespaces
    }
}
