//! The host makes the writes of `children` and `edits`, and `diff`, `record` and both replays see each one.

use pintle_sdk::testing::Recording;

use super::{native::fixture, *};

/// Each write as `CALL KIND NAME`.
fn writes(recorded: &Recorded) -> Vec<String> {
    let recording = recorded.json();
    let is_write = |it: &&Value| ["api.apply", "api.patch", "api.delete"].contains(&it["call"].as_str().unwrap());
    let line = |it: &Value| [&it["call"], &it["question"]["kind"], &it["question"]["name"]].map(text).join(" ");
    entries(&recording, "calls").filter(is_write).map(line).collect()
}

#[track_caller]
fn assert_both_replay(recorded: &Recorded, calls: &[&str]) {
    recorded.assert_replays(&Component::fixture("sdk-tour"), calls);
    Recording::read(&recorded.0).unwrap().replay(fixture::tour).unwrap().assert_identical();
}

#[test]
fn each_write_of_a_sync_shows_in_a_diff_and_a_recording_and_no_secret_value_does() {
    let (api, host, spec) = muted_tour();
    let candidate = Candidate::new("tour", &spec, &[("tour.wasm", Component::fixture("sdk-tour"))]);
    // A diff writes nothing, so it can be repeated until the caches have the test's changes.
    let foresee = |expected: &[&str]| {
        eventually(|| {
            let shown = exited(1, host.ask(&["diff", "tour", "--candidate", &candidate.manifest(), "-o", "json"]));
            assert_hides(&shown, &["first-password", "second-password"]);
            let mut changes = changes(&serde_json::from_str(&shown).unwrap());
            changes.retain(|change| change.contains("Secret"));
            assert_eq!(changes, expected);
        });
    };
    let record = || host.record(&["tour", &format!("Widget/{}/web", api.namespace)]);
    secret(&api, "password", "first-password");
    api.patch("Widget", "web", json!({"spec": {"logins": ["changed", "dropped"]}}));
    foresee(&["create Secret changed", "create Secret dropped"]);
    assert_only_dry_runs(&host);
    record();

    secret(&api, "password", "second-password");
    api.patch("Widget", "web", json!({"spec": {"logins": ["added", "changed"]}}));
    foresee(&["create Secret added", "delete Secret dropped", "update Secret changed"]);
    assert_eq!(api.names("Secret"), ["changed", "dropped", "password"]);
    let recorded = record();
    assert_eq!(api.names("Secret"), ["added", "changed", "password"]);
    let expected =
        ["api.apply Secret added", "api.apply Secret changed", "api.delete Secret dropped", "api.patch Widget web"];
    assert_eq!(writes(&recorded), expected);
    assert_hides(&recorded.text(), &["first-password", "second-password"]);
    assert_both_replay(&recorded, &["children.sync", "cache.confirm"]);

    // `pintle replay` compares each step, and a native replay what the plugin wanted.
    let mut file = recorded.json();
    let mut calls = file["calls"].as_array_mut().unwrap().iter_mut();
    calls.find(|it| it["call"] == "api.delete").unwrap()["question"]["name"] = json!("another");
    fs::write(&recorded.0, file.to_string()).unwrap();
    assert_contains(exited(1, recorded.replay(&Component::fixture("sdk-tour"), &[])), &["api.delete", "another"]);
    let other_wish = Recording::parse(&file.to_string().replacen(r#""added""#, r#""other""#, 1)).unwrap();
    assert_eq!(other_wish.replay(fixture::tour).unwrap().departure.unwrap().replayed["call"], "children.sync");
}

#[test]
fn an_ensure_a_confirmed_delete_and_a_clean_up_replay() {
    let (api, host, _) = muted_tour();
    let metadata = json!({"name": "held", "finalizers": ["example.com/theirs", "example.com/tour"]});
    api.apply(json!({"kind": "Widget", "metadata": metadata, "spec": {"data": {}, "scratch": true}}));
    // Until the cache has the Widget, it is no key.
    let record = || eventually(|| host.record(&["tour", &format!("Widget/{}/held", api.namespace)]));
    let recorded = record();
    assert_contains(writes(&recorded).join(", "), &["api.apply ConfigMap scratch, api.delete ConfigMap scratch"]);
    assert_both_replay(&recorded, &["edits.ensure", "cache.confirm"]);

    api.delete("Widget", "held");
    eventually(|| assert_eq!(api.get("Widget", "held")["metadata"]["finalizers"], json!(["example.com/theirs"])));
    assert_both_replay(&record(), &["children.clean-up"]);
}
