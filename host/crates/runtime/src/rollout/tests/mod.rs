//! Versions and manifests that both kinds of test use. A component is named by one letter, which is also its bytes.

mod simulation;
mod tables;

use std::{sync::Arc, time::Duration};

use pintle_core::{
    Backoff, Digest,
    manifest::Spec,
    status::{CanaryPhase, CanaryStatus, Problem, reason},
};
use serde_json::{Value, json};

use super::*;

const FETCH_BACKOFF: Backoff = Backoff { base: Duration::from_millis(500), cap: Duration::from_secs(30) };

fn spec(mut fields: Value) -> Arc<Spec> {
    fields["reconciler"] = json!({"file": "demo.wasm"});
    serde_json::from_value(fields).unwrap()
}

fn version(bytes: &str, generation: i64, spec: &Arc<Spec>) -> ResolvedVersion {
    let digests = Digests { digest: Digest::of(bytes.as_bytes()), predicate_digests: Vec::new() };
    ResolvedVersion { generation, digests, spec: spec.clone() }
}

fn file(spec: &Arc<Spec>) -> DesiredState {
    DesiredState::from_file("/plugins/demo.yaml".as_ref(), Ok(Spec::clone(spec)))
}

fn invalid_file() -> DesiredState {
    DesiredState::from_file("/plugins/demo.yaml".as_ref(), Err(problem(reason::INVALID_MANIFEST)))
}

fn object(generation: i64, spec: &Arc<Spec>) -> DesiredState {
    let mut desired = file(spec);
    (desired.revision.origin, desired.revision.generation) = (Origin::Object { uid: "uid".into() }, generation);
    desired
}

fn problem(reason: &'static str) -> Problem {
    Problem::new(reason, "on purpose")
}

fn canary_status(phase: CanaryPhase) -> CanaryStatus {
    CanaryStatus { phase, message: format!("{phase:?}"), ..CanaryStatus::default() }
}

fn verdict(version: &ResolvedVersion, phase: CanaryPhase) -> CanaryRecord {
    CanaryRecord { id: version.id(), status: canary_status(phase) }
}

#[test]
fn a_record_keeps_its_stored_field_names() {
    let (spec, digest) = (spec(json!({})), Digest::of(b"a"));
    let stored = json!({
        "name": "demo",
        "origin": {"object": {"uid": "uid"}},
        "version": {"generation": 3, "digest": digest, "predicateDigests": [digest], "spec": spec},
        "binding": spec,
        "canary": {"id": digest, "phase": "RolledBack", "percent": 10, "message": "boom"},
    });
    assert_eq!(json!(serde_json::from_value::<LastGoodRecord>(stored.clone()).unwrap()), stored);
}

#[test]
fn only_a_change_of_behaviour_needs_a_canary_and_only_suspend_keeps_the_id() {
    let baseline = version("a", 1, &spec(json!({"canary": {}})));
    for (bytes, fields, needs_canary, keeps_id) in [
        ("a", json!({"canary": {}}), false, true),
        ("a", json!({"canary": {}, "suspend": true}), false, true),
        ("a", json!({"canary": {}, "workers": 9}), false, false),
        ("a", json!({"canary": {}, "limits": {"writesPerMinute": 5}}), false, false),
        ("a", json!({"canary": {"percent": 50}}), false, false),
        ("a", json!({"canary": {}, "config": 1}), true, false),
        ("b", json!({"canary": {}}), true, false),
        ("b", json!({}), false, false),
    ] {
        let new = version(bytes, 2, &spec(fields.clone()));
        let found = (new.needs_canary_after(&baseline), new.id() == baseline.id());
        assert_eq!(found, (needs_canary, keeps_id), "{bytes} {fields}");
    }
}
