//! One running reconciler, swapped through all three languages.

use std::{collections::BTreeSet, thread};

use super::stage::{NAME, Stage};
use crate::rig::*;

#[test]
fn a_reconciler_goes_from_rust_to_go_to_python_and_back_with_nothing_lost() {
    let languages = ["rust", "go", "python", "rust"].map(|name| (name, Component::language(name).precompiled()));
    let stage = Stage::with(Host::new(&Cluster::shared()), &languages[0].1);
    stage.load(|spec| spec["workers"] = json!(4));
    let pid = stage.host.pid();
    stage.reconciled(&stage.widget("idle", json!({})));

    // A key that ran twice at once would find its own lock taken.
    let change = |name: &str, round: usize| {
        let lock = stage.object("ConfigMap", &format!("lock-{name}"));
        let calls = json!([{"call": "api.create", "object": lock}, {"call": "api.delete", "object": lock}]);
        stage.widget(name, json!({"calls": calls, "round": round}))
    };
    let rounds = thread::scope(|scope| {
        let swaps = scope.spawn(|| {
            for (language, guest) in &languages {
                stage.host.write("guest.wasm", guest);
                stage.host.wait_until_running(NAME, guest);
                for name in ["idle", "busy-0"] {
                    eventually(|| assert_eq!(stage.api.get("Widget", name)["status"]["language"], *language));
                }
            }
        });
        // A swap finds again whatever exists. Only an event tells of an object that came and went.
        let mut rounds = 0;
        while !swaps.is_finished() {
            change(&format!("busy-{}", rounds % 4), rounds);
            let brief = format!("brief-{rounds}");
            stage.widget(&brief, json!({}));
            stage.api.delete("Widget", &brief);
            rounds += 1;
        }
        rounds
    });

    eventually(|| {
        for widget in stage.api.list("Widget") {
            assert_eq!(widget["status"]["generation"], widget["metadata"]["generation"], "{widget}");
            assert_eq!(widget["status"]["language"], "rust");
        }
        let gone: BTreeSet<_> = (0..rounds).map(|round| format!("gone-brief-{round}")).collect();
        assert_eq!(BTreeSet::from_iter(stage.api.names("ConfigMap")), gone);
    });
    assert_eq!(stage.host.pid(), pid);
    assert_eq!(stage.host.controller(NAME)["swaps"], 3);
    assert_eq!(stage.host.requests().resource("widgets").verb("list").len(), 1);
    let locks = stage.host.requests().resource("configmaps").verb("create");
    assert!(locks.len() >= languages.len(), "{locks:?}");
    let refused = locks.matching(|lock| lock.code.is_some_and(|code| code != 201));
    assert_eq!(refused.len(), 0, "{refused:?}");
}
