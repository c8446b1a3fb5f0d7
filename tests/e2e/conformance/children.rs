//! The children, status and finalizers that the host keeps for a guest.

use reqwest::Method;

use super::stage::Stage;
use crate::rig::*;

/// A guest that is a parent, and a second namespace for its copies.
struct Parent {
    stage: Stage,
    far: Api,
    /// Children are watched in all namespaces, so each test's controller needs its own name.
    name: String,
}

impl Parent {
    fn running(guest: &Component) -> Self {
        let stage = Stage::with(Host::new(&Cluster::shared()), guest);
        let parent = Self { far: stage.api.new_namespace(), name: unique("parent"), stage };
        parent.load(false);
        parent
    }

    fn load(&self, prune_on_leave: bool) {
        let Stage { api, host } = &self.stage;
        let spec = json!({
            "reconciler": {"file": "guest.wasm"},
            "config": {"namespace": api.namespace, "parent": {"pruneOnLeave": prune_on_leave}},
            "grants": [{"apiGroups": ["", "example.com"], "resources": ["*"], "verbs": ["*"]}],
        });
        host.write_manifest(&self.name, &spec);
        host.wait_until_ready(&self.name);
    }

    /// Makes the Widget `name`, with the child `NAME-child` beside it and the copy `name` far away.
    fn raise(&self, name: &str) -> Value {
        let mut source = self.stage.config_map(name, json!({"of": name}));
        source["metadata"]["labels"] = json!({"tier": "web", "app.kubernetes.io/instance": "shop"});
        self.stage.api.apply(source);
        let spec = json!({
            "children": [self.stage.config_map(&format!("{name}-child"), json!({"a": "ü☃"}))],
            "copies": {"name": name, "namespaces": [self.far.namespace]},
        });
        let metadata = json!({"name": name, "labels": {"parent": ""}});
        let widget = self.stage.api.apply(json!({"kind": "Widget", "metadata": metadata, "spec": spec}));
        self.stage.reconciled(&widget);
        widget
    }

    fn children(&self, name: &str) -> [Value; 2] {
        [self.stage.api.get("ConfigMap", &format!("{name}-child")), self.far.get("ConfigMap", name)]
    }

    fn leave(&self, name: &str) {
        self.stage.api.label("Widget", name, "parent", Value::Null);
        eventually(|| assert_eq!(self.stage.api.get("Widget", name)["metadata"]["finalizers"], Value::Null));
    }
}

pub fn a_parent_gets_its_children_a_status_and_a_finalizer(guest: Component) {
    let parent = Parent::running(&guest);
    let api = &parent.stage.api;
    let widget = parent.raise("w");
    let [child, copy] = parent.children("w");
    assert_eq!([&child["data"], &copy["data"]], [&json!({"a": "ü☃"}), &json!({"of": "w"})]);
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], widget["metadata"]["uid"]);
    let labels =
        ["tier", "app.kubernetes.io/instance", "pintle.dev/controller"].map(|it| &copy["metadata"]["labels"][it]);
    assert_eq!(json!(labels), json!(["web", null, parent.name]));
    assert_eq!(api.get("Widget", "w")["metadata"]["finalizers"], json!(["example.com/parent"]));

    // It now wants only the source's name, which is foreign.
    let spec = json!({"children": [parent.stage.config_map("w", json!({}))], "copies": null});
    let status = parent.stage.reconciled(&api.patch("Widget", "w", json!({"spec": spec})));
    assert_eq!(status["foreign"], json!(["w"]));
    eventually(|| assert_eq!(parent.children("w"), [Value::Null, Value::Null]));
    assert_eq!(api.get("ConfigMap", "w")["data"], json!({"of": "w"}));
    eventually(|| {
        let ready = api.get("Widget", "w")["status"]["conditions"][0].take();
        let fields = ["type", "status", "reason", "message", "observedGeneration"].map(|field| &ready[field]);
        assert_eq!(json!(fields), json!(["Ready", "True", "Synced", "as asked", 2]));
    });
}

pub fn children_go_with_their_owner_but_outlast_one_that_orphans_them_or_leaves(guest: Component) {
    let parent = Parent::running(&guest);
    let Stage { api, host } = &parent.stage;
    for name in ["deleted", "orphaning", "leaving"] {
        parent.raise(name);
    }
    let kept = parent.children("leaving");
    parent.leave("leaving");
    api.delete("Widget", "deleted");
    api.request(Method::DELETE, &format!("{}?propagationPolicy=Orphan", api.path("Widget", "orphaning")), None)
        .unwrap();

    eventually(|| assert_eq!(api.names("Widget"), ["leaving"]));
    eventually(|| assert_eq!(parent.children("deleted"), [Value::Null, Value::Null]));
    let is_released = |it: &Value| it["data"].is_object() && it["metadata"]["labels"]["pintle.dev/owner"].is_null();
    eventually(|| assert!(parent.children("orphaning").iter().all(is_released)));
    assert_eq!(parent.children("leaving"), kept);
    // The garbage collector took the child that had an owner reference.
    assert_eq!(host.requests().verb("delete").len(), 1);

    parent.load(true);
    eventually(|| assert_eq!(parent.children("leaving"), [Value::Null, Value::Null]));
}

pub fn ensure_writes_what_differs_and_a_delete_follows_a_confirm(guest: Component) {
    let stage = Stage::running(&guest);
    let ensure = |value: &str, mut call: Value| {
        (call["call"], call["object"]) = (json!("edits.ensure"), stage.config_map("a", json!({"n": value})));
        let [result] = stage.results_of([call]);
        result
    };
    let stored = || stage.api.get("ConfigMap", "a");

    let absent = ensure("1", json!({"compareOnly": true}));
    assert_eq!(absent, json!({"object": null, "written": false, "differences": [""]}));
    let created = ensure("1", json!({}));
    let uid = &created["object"]["metadata"]["uid"];
    assert_eq!([&created["written"], uid], [&json!(true), &stored()["metadata"]["uid"]]);
    assert_eq!(ensure("1", json!({}))["error"]["reason"], "Conflict");
    let unchanged = ensure("1", json!({"uid": uid}));
    assert_eq!(json!([unchanged["written"], unchanged["differences"]]), json!([false, []]));
    assert_eq!(ensure("2", json!({"compareOnly": true}))["differences"], json!(["/data/n"]));

    stage.api.patch("ConfigMap", "a", json!({"data": {"theirs": "1"}}));
    assert_eq!(ensure("2", json!({"uid": uid, "exact": true}))["written"], true);
    assert_eq!(stored()["data"], json!({"n": "2"}));

    let delete = json!({"call": "api.delete", "object": stage.object("ConfigMap", "a"), "reason": "it was asked for"});
    assert_eq!(stage.results_of([json!({"call": "cache.confirm"}), delete]), [json!(true), Value::Null]);
    stage.host.wait_for_log(&["it was asked for", r#""level":"info""#]);
}
