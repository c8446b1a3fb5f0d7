//! Keys that write all the time, each to its own Widget. So the audit log tells which replica ran which key, and when.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::world::World;
use crate::rig::*;

/// The timer `own-writes-wait`: at least this long passes between two replicas' writes for one key.
pub const COOL_DOWN: Duration = Duration::from_secs(1);
const NAMESPACE: &str = "default";
const PROBES: usize = 8;

pub fn spec(shards: u32) -> Value {
    json!({
        "reconciler": {"file": "scripted.wasm"},
        "shards": shards,
        "config": {"describe": {"watches": [{"kind": {"group": "example.com", "kind": "Widget"}}]}},
        "grants": [{"apiGroups": ["example.com"], "resources": ["widgets", "widgets/status"], "verbs": ["*"]}],
    })
}

pub fn start(world: &World) {
    let write = json!({"patch": {"subresource": "status", "body": {}}});
    let spec = json!({"steps": [write, write, write, {"requeueAfterMs": 500}]});
    for _ in 0..PROBES {
        let widget = json!({"kind": "Widget", "metadata": {"name": unique("probe")}, "spec": spec});
        world.clusters.hub.within(NAMESPACE).apply(widget);
    }
}

/// Asserts that the replicas took turns at each probe, and deletes the probes.
pub fn finish(world: &World) {
    let api = world.clusters.hub.within(NAMESPACE);
    let (names, healed) = (api.names("Widget"), Timestamp::now());
    let users = Vec::from_iter(world.holders_of(SCRIPTED).map(|host| host.user().name.as_str()));
    let all_turns = eventually(|| {
        world.assert_spread_over(world.replicas.iter());
        let writes = world.clusters.hub.requests_by(&users).resource("widgets/status").writes();
        let all_turns = Vec::from_iter(names.iter().map(|name| turns(&writes.clone().named(name))));
        assert!(all_turns.iter().all(|turns| turns.iter().any(|turn| turn.last > healed)), "a probe does not run");
        all_turns
    });
    let mut hand_overs = 0;
    for (name, turns) in names.iter().zip(all_turns) {
        for (earlier, later) in turns.iter().zip(&turns[1..]) {
            assert!(earlier.last < later.first, "two replicas wrote for {name}: {earlier:?} and {later:?}");
            hand_overs += usize::from(earlier.user != later.user);
        }
        api.delete("Widget", name);
    }
    assert!(hand_overs > 0, "no probe changed hands");
    eprintln!("The probes changed hands {hand_overs} times.");
}

/// One replica's writes for one key, with no pause as long as a hand-over takes.
#[derive(Debug)]
struct Turn {
    user: String,
    first: Timestamp,
    last: Timestamp,
}

/// In order. A Lease is no fence, so the one write that was on its way when a replica was paused or cut off may arrive
/// at any time. A reconcile writes three times, so a lone write is such a one, and is no turn.
fn turns(writes: &Requests) -> Vec<Turn> {
    let mut times = BTreeMap::<_, Vec<Timestamp>>::new();
    writes.iter().for_each(|write| times.entry(&write.user).or_default().push(write.received.parse().unwrap()));
    let mut turns = Vec::new();
    for (user, mut times) in times {
        times.sort();
        let runs = times.chunk_by(|earlier, later| *later < *earlier + COOL_DOWN).filter(|run| run.len() > 1);
        turns.extend(runs.map(|run| Turn { user: user.clone(), first: run[0], last: run[run.len() - 1] }));
    }
    turns.sort_by_key(|turn| turn.first);
    turns
}
