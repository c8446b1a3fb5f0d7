//! From a policy to its lifecycles.

use super::*;

#[test]
fn two_policies_share_a_source_kind_and_each_takes_its_own_along() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.source("core");
    fleet.policy("all", "{}");
    let selector = r#"'{{ eq .source.metadata.name "edge" }}'"#;
    fleet.policy("some", &format!("source: {{group: example.com, resource: widgets, selectorTemplate: {selector}}}"));
    fleet.wait_for_only(&["all-core", "all-edge", "some-edge"]);
    assert_eq!(fleet.host.requests().resource("widgets").open_watches().len(), 1);

    fleet.delete(POLICY, "all");
    fleet.wait_for_only(&["some-edge"]);
    fleet.secret("edge", json!({"token": "second"}));
    fleet.wait_for_token("some-edge", "second");
}

#[test]
fn lifecycles_are_repaired_and_follow_a_new_name() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.policy("p", "{}");
    let first = fleet.wait_for_import("p-edge");

    fleet.patch(LIFECYCLE, "p-edge", json!({"spec": {"creationCondition": "false"}}));
    eventually(|| assert_eq!(fleet.get(LIFECYCLE, "p-edge")["spec"]["creationCondition"], "true"));

    fleet.delete(LIFECYCLE, "p-edge");
    let second = eventually(|| {
        let second = fleet.wait_for_import("p-edge");
        assert_ne!(uid(&second), uid(&first));
        second
    });
    assert_eq!(&second["metadata"]["ownerReferences"][0]["uid"], uid(&fleet.get(LIFECYCLE, "p-edge")));

    fleet.policy("p", "nameTemplate: 'new-{{ .source.metadata.name }}'");
    fleet.wait_for_only(&["new-edge"]);
}

#[test]
fn what_went_while_the_host_was_down_is_cleaned_up() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.source("core");
    fleet.policy("p", "{}");
    fleet.policy("q", "{}");
    fleet.wait_for_only(&["p-core", "p-edge", "q-core", "q-edge"]);

    fleet.host.stop();
    fleet.delete("Widget", "core");
    fleet.delete(LIFECYCLE, "q-core");
    fleet.delete(POLICY, "q");
    fleet.secret("edge", json!({"token": "second"}));
    fleet.host.restart();
    fleet.wait_for_only(&["p-edge"]);
    fleet.wait_for_token("p-edge", "second");
}

#[test]
fn two_sources_that_give_one_name_are_reported_and_the_first_keeps_it() {
    let fleet = Fleet::new();
    fleet.source("older");
    fleet.policy("p", "nameTemplate: shared");
    let first = fleet.wait_for_import("shared");

    fleet.source("newer");
    let parts = ["default/newer", "the name shared", "default/older"];
    fleet.wait_for_problem(POLICY, "p", "Reconciling", "NameConflict", &parts);
    fleet.wait_for_warning("p", "NameConflict", &parts);
    assert_eq!(fleet.get(PEDIA, "shared"), first);

    fleet.delete("Widget", "older");
    eventually(|| assert_eq!(fleet.get(PEDIA, "shared")["spec"]["apiserver"], "https://newer.example.com"));
    assert_ne!(uid(&fleet.get(PEDIA, "shared")), uid(&first), "it would hold the other cluster's objects");
    fleet.wait_for(POLICY, "p", "Reconciling", "Success");
}

#[test]
fn a_name_that_another_policy_holds_is_reported_and_taken_once_it_is_free() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.policy("p", "{}");
    fleet.policy("q", "{}");
    fleet.wait_for_only(&["p-edge", "q-edge"]);

    let q = fleet.policy("q", "nameTemplate: p-edge");
    fleet.wait_for_problem(POLICY, "q", "Reconciling", "NameConflict", &["p-edge", "outside this policy"]);
    fleet.assert_nothing_was_deleted();

    fleet.delete(POLICY, "p");
    fleet.wait_for_only(&["p-edge"]);
    eventually(|| assert_eq!(&fleet.get(LIFECYCLE, "p-edge")["metadata"]["ownerReferences"][0]["uid"], uid(&q)));
    fleet.wait_for(POLICY, "q", "Reconciling", "Success");
}

#[test]
fn what_clusterpedias_own_controller_left_is_taken_over() {
    let fleet = Fleet::new();
    fleet.host.stop();
    fleet.source("edge");
    let policy = fleet.policy("p", "{}");
    let [kept, _] = ["edge", "gone"].map(|widget| {
        let name = format!("p-{widget}");
        let mut inherited = lifecycle(&name, widget);
        inherited["metadata"]["ownerReferences"] = json!([owner_reference(&policy)]);
        inherited["metadata"]["finalizers"] = json!(["clusterpedia.io/pediacluster-lifecycle-controller"]);
        let owners = json!([owner_reference(&fleet.create(inherited))]);
        fleet.create(json!({"kind": PEDIA, "metadata": {"name": name, "ownerReferences": owners}, "spec": {}}))
    });

    fleet.host.restart();
    fleet.wait_for_token("p-edge", "first");
    fleet.wait_for_only(&["p-edge"]);
    assert_eq!(uid(&fleet.get(PEDIA, "p-edge")), uid(&kept));
    fleet.delete("Widget", "edge");
    fleet.wait_for_only(&[]);
}

#[test]
fn a_policy_sleeps_through_a_change_of_a_field_that_its_selector_and_name_do_not_read() {
    let fleet = Fleet::new();
    fleet.secret("unrelated", json!({"token": "first"}));
    fleet.apply_example("secrets");
    fleet.wait_for_import("default-edge");
    // After a restart, no echo of the plugin's own writes is on its way.
    fleet.host.restart();
    eventually(|| assert!(fleet.host.reconciles(PLUGIN) >= 2));
    let rotate = |name: &str, token: &str| fleet.patch("Secret", name, json!({"stringData": {"token": token}}));
    rotate("cluster-edge", "second");
    fleet.wait_for_token("default-edge", "second");
    let last_event_woke = |name: &str| {
        let text = fleet.host.ask(&["explain", "secret", name, "-n", "default", "-o", "json"]).success();
        serde_json::from_str::<Value>(&text).unwrap()["controllers"][0]["lastEvent"]["keysWoken"].take()
    };
    fleet.host.wait_until_idle(PLUGIN);

    rotate("unrelated", "second");
    rotate("cluster-edge", "third");
    fleet.wait_for_token("default-edge", "third");
    assert_eq!([last_event_woke("unrelated"), last_event_woke("cluster-edge")], [Value::Null, json!(1)]);

    fleet.label("Secret", "unrelated", "example.com/secret-type", "cluster");
    fleet.patch("Secret", "unrelated", json!({"stringData": {"server": "https://other.example.com"}}));
    fleet.wait_for_only(&["default-edge", "default-unrelated"]);
}
