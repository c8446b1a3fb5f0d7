//! What `pintle diff` says of a candidate's hooks.

use super::{converters::*, *};

/// The exit code, and what it prints.
fn diff(stage: &Stage, spec: Value) -> (Option<i32>, String) {
    let dir = temp_dir();
    std::fs::write(dir.path().join("hooks.wasm"), Component::fixture("hooks")).unwrap();
    let file = dir.path().join("controller.yaml");
    std::fs::write(&file, controller(NAME, spec).to_string()).unwrap();
    let output = stage.host.ask(&["diff", NAME, "--candidate", file.to_str().unwrap()]);
    (output.status.code(), output.stdout + &output.stderr)
}

#[test]
fn it_names_the_objects_that_a_candidate_would_refuse_or_change() {
    let stage = Stage::new();
    let stored = [("small", "size: 2"), ("large", "size: 8"), ("unsized", "{}")]
        .map(|(name, spec)| stage.api.apply(widget(name, "", spec)));
    stage.load("", "config: {size: null}");
    let (code, text) = diff(&stage, stage.spec("", "config: {size: null}"));
    assert_eq!(code, Some(0), "{text}");

    let (code, text) = diff(&stage, stage.spec("", "config: {size: 4, maxSize: 5}"));
    assert_eq!(code, Some(1), "{text}");
    assert_contains(
        &*text,
        &["large, UPDATE: refused: it is too large", "unsized, UPDATE: changed", "+  size: 4", "on 3 object(s)"],
    );
    assert!(!text.contains("small"), "{text}");
    assert_eq!(["small", "large", "unsized"].map(|name| stage.api.get("Widget", name)), stored);
}

#[test]
fn it_shows_what_a_round_trip_would_lose() {
    let stage = with_gadget(Stage::new());
    stage.host.write_manifest(NAME, &stage.converter(""));
    stage.host.wait_until_ready(NAME);
    let (code, text) = diff(&stage, stage.converter(""));
    assert_eq!(code, Some(0), "{text}");

    let (code, text) = diff(&stage, stage.converter("config: {lossy: true}"));
    assert_eq!(code, Some(1), "{text}");
    assert_contains(text, &["v1 to v2 and back: changed", "-  colour: red"]);
    assert_converts(&stage);
}
