//! The Rust SDK's replay, on recordings that the real host made.

#[path = "../../fixtures/sdk-tour/src/lib.rs"]
pub mod fixture;

use std::time::Duration;

use pintle_sdk::{Action, Context, Controller, Key, Kind, Result, Selector, Watch, http, runtime, testing::Recording};

use super::{replay::frozen, *};

#[test]
fn a_components_recording_replays_on_its_own_source_and_departs_on_another() {
    let (api, host, _) = muted_tour();
    let recorded = host.record(&["tour", &format!("Widget/{}/web", api.namespace)]);
    recorded.assert_replays(&Component::fixture("sdk-tour"), &["api.patch", "api.apply", "runtime.now"]);
    let replay = Recording::read(&recorded.0).unwrap().replay(fixture::tour).unwrap();
    replay.assert_identical();
    assert_eq!(replay.result.unwrap(), Action::Done);

    let renamed = Recording::parse(&recorded.text().replace("example.com/tour", "example.com/old")).unwrap();
    let departure = renamed.replay(fixture::tour).unwrap().departure.unwrap();
    assert_eq!(departure.replayed["call"], "api.patch");
    assert_contains(departure.to_string(), &["example.com/old", "example.com/tour"]);
}

/// Takes the steps of the frozen recording, by way of the SDK.
fn every_call(cx: &Context, key: &Key) -> Result<Action> {
    let (widgets, maps) = (key.kind(), Kind::new("", "", "ConfigMap"));
    let query = |kind| cx.objects(kind).in_namespace(&key.namespace);
    let write = |name| cx.write_to(&maps, &key.namespace, name);
    let data = |value| json!({"data": {"a": value}});
    runtime::now();

    let widget = query(&widgets).get(&key.name)?.unwrap();
    write("notes").create(&data("1"))?;
    query(&maps).live().get("notes")?;
    query(&maps).labels(&Selector::parse("!b,a notin (y,x)")?).fields("metadata.name==notes").live().list()?;
    query(&widgets).metadata_only().list()?;
    write("notes").force().apply(&data("2"))?;
    write("notes").update(&data("3"))?;
    assert_eq!(write("absent").delete().unwrap_err().code(), Some(404));
    assert!(cx.kinds_in("example.com")?.iter().any(|served| served.plural == "widgets" && served.synced));
    cx.stale_groups()?;
    let url: String = widget.field("/spec/steps/9/http/url")?.unwrap();
    assert_eq!(http::post(url).bearer(&runtime::secret_text("token")?).body("news").send()?.text()?, "hello");
    let stamp = json!({"status": {"stamp": runtime::now().as_nanosecond().to_string()}});
    cx.write_to(&widgets, &key.namespace, &key.name).subresource("status").merge_patch(&stamp)?;
    let random = json!(k8s_openapi::ByteString(runtime::random_bytes(4)));
    assert!(frozen().text().contains(&random.to_string()));
    cx.warning(&widget, "Visited", "scripted");
    let hour = Duration::from_secs(3600);
    cx.enqueue_after(&Key { name: "later".into(), ..key.clone() }, hour)?;
    Ok(Action::RequeueAfter(hour))
}

#[test]
fn the_sdk_spells_every_call_as_version_1_does() {
    let widgets = || Watch::kind(&Kind::new("example.com", "", "Widget"));
    let mut file = frozen().json();
    // The SDK names the version of an object that it has read, which the fixture leaves out.
    let calls = file["calls"].as_array_mut().unwrap();
    calls.iter_mut().find(|it| it["call"] == "api.record-event").unwrap()["question"]["version"] = json!("v1");
    let recording = Recording::parse(&file.to_string()).unwrap();
    recording.replay(|_: &Value| Controller::new().reconcile_keys(widgets(), every_call)).unwrap().assert_identical();
}

#[test]
fn the_sdk_says_why_it_cannot_read_a_file() {
    let newer = json!({"format": "pintle-recording", "version": 2}).to_string();
    for (text, cause) in [(&frozen().text()[..500], "truncated"), ("{}", "not a Pintle"), (&*newer, "version 2")] {
        assert_contains(Recording::parse(text).err().unwrap().message(), &[cause]);
    }
}
