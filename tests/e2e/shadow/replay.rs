//! `pintle replay` of stored files. These tests need no cluster.

use super::*;

/// The first host to record wrote this file, of the fixture `scripted`. Never change it: it stands
/// for the recordings that users keep.
pub fn frozen() -> Recorded {
    Recorded(checkout().join("tests/e2e/shadow/version-1.recording.json"))
}

fn replay_of(content: impl AsRef<[u8]>, plugin: &str) -> Output {
    let dir = temp_dir();
    let file = Recorded(dir.path().join("recording.json"));
    fs::write(&file.0, content).unwrap();
    file.replay(&Component::fixture(plugin), &[])
}

fn edited(edit: impl FnOnce(&mut Value)) -> String {
    let mut recording = frozen().json();
    edit(&mut recording);
    format!("{recording:#}")
}

fn calls(recording: &mut Value) -> &mut Vec<Value> {
    recording["calls"].as_array_mut().unwrap()
}

fn call<'a>(recording: &'a mut Value, name: &str) -> &'a mut Value {
    calls(recording).iter_mut().find(|call| call["call"] == name).unwrap()
}

#[test]
fn a_recording_in_version_1_still_replays() {
    assert_contains(frozen().replay(&Component::fixture("scripted"), &[]).success(), &["Identical"]);
}

#[test]
fn the_first_departure_is_shown_as_a_diff() {
    let departure = |edit: fn(&mut Value)| exited(1, replay_of(edited(edit), "scripted"));
    assert_contains(
        departure(|recording| {
            call(recording, "api.create")["question"]["body"]["data"]["a"] = json!("earlier");
            call(recording, "api.update")["question"]["name"] = json!("never-reached");
        }),
        &["Departs after 2 of", "--- recorded: api.create ConfigMap ", "\n-      a: earlier\n+      a: "],
    );
    assert_contains(
        departure(|recording| calls(recording).retain(|call| call["call"] != "runtime.enqueue")),
        &["--- recorded: the outcome requeue-after\n+++ replayed: runtime.enqueue Widget.example.com "],
    );
    assert_contains(
        departure(|recording| calls(recording).push(json!({"call": "runtime.secret", "question": {"name": "more"}}))),
        &["--- recorded: runtime.secret more\n+++ replayed: the outcome requeue-after\n"],
    );
    assert_contains(departure(|recording| recording["outcome"]["delayMs"] = json!(1)), &["\n-  delayMs: 1\n"]);
    // Without the clock's readings, the plugin stamps another time.
    assert_contains(
        departure(|recording| calls(recording).retain(|call| call["call"] != "runtime.now")),
        &["recorded: api.patch Widget", "stamp"],
    );
}

#[test]
fn more_or_fewer_log_lines_metrics_and_unused_random_bytes_are_no_departure() {
    let incidental = ["runtime.log", "runtime.add-to-counter", "runtime.random-bytes"];
    let recording = edited(|recording| {
        calls(recording).retain(|call| !incidental.iter().any(|name| call["call"] == *name));
        calls(recording).insert(3, json!({"call": "runtime.log", "question": {"message": "once more"}}));
        recording["addedLater"] = json!(true);
    });
    exited(0, replay_of(recording, "scripted"));
}

#[test]
fn a_file_that_cannot_be_replayed_exits_with_2_and_says_why() {
    let whole = frozen().text();
    for (content, cause) in [
        (String::new(), "it is empty"),
        (whole[..10].into(), "it is truncated"),
        (whole[..whole.len() / 2].into(), "it is truncated"),
        (whole.trim_end().strip_suffix('}').unwrap().into(), "it is truncated"),
        ("kind: Controller".into(), "not a Pintle recording"),
        ("\0asm".into(), "not a Pintle recording"),
        (json!({"kind": "Pod", "version": 1}).to_string(), "not a Pintle recording"),
        (json!({"format": "pintle-recording", "version": 2}).to_string(), "version 2 of the format"),
        (edited(|recording| recording["calls"] = json!(7)), "it is damaged"),
        (edited(|recording| call(recording, "api.create")["answer"] = json!(7)), "answer to call 3"),
    ] {
        assert_contains(exited(2, replay_of(content, "scripted")), &["recording.json", cause]);
    }
    assert_contains(exited(2, replay_of(whole, "gate")), &["does not export pintle:plugin/controller"]);
}
