//! Edits and reports cost what they changed, and end as a full reconcile would.

use std::cell::Cell;
use std::rc::Rc;

use super::*;

const MEMBERS: [&str; 3] = ["a", "b", "c"];

impl Hub {
    fn update(&self, key: &Key, patch: Value) -> Event {
        let old = object(self.get(key));
        self.patch(key, patch);
        Event::Update { old, new: object(self.get(key)) }
    }

    fn edit(&self, name: &str, value: &str) -> Event {
        self.update(&map_key(name), json!({"data": {"k": value}}))
    }

    fn reports_of(&self, member: &str, available: bool) -> Vec<Event> {
        let report = |key: &Key| {
            let (mut status, generation) = (json!({}), self.get(key)["metadata"]["generation"].as_i64().unwrap());
            for (type_, state) in [(work::APPLIED, true), (work::AVAILABLE, available)] {
                Condition::new(type_, state, "Said", "").observing(generation).set_in(&mut status, runtime::now());
            }
            self.update(key, json!({ "status": status }))
        };
        self.keys(&work::kind())
            .iter()
            .filter(|key| key.namespace == member::namespace_of(member))
            .map(report)
            .collect()
    }

    /// One reconcile for these changes. Gives the Works that it wrote, or `None` if it listed the selection.
    fn follow(&self, changes: Vec<Event>) -> Option<Vec<String>> {
        let has_listed = Rc::new(Cell::new(false));
        let noted = has_listed.clone();
        self.intercept(move |_, request| {
            noted.set(noted.get() || (request.verb == "list" && request.key.kind == "ConfigMap"));
            Ok(())
        });
        self.take_writes();
        self.controller.reconcile_changes(&placement_key("shop"), changes).unwrap();
        let works = self.take_writes().into_iter().filter_map(|it| Some(it.split_once("fleet-member-")?.1.into()));
        (!has_listed.get()).then(|| works.collect())
    }

    #[track_caller]
    fn assert_that_a_full_reconcile_agrees(&self, context: &str) {
        let status = || self.get(&placement_key("shop"))["status"].take();
        let before = status();
        self.take_writes();
        self.controller.reconcile(&placement_key("shop")).unwrap();
        assert_eq!(status(), before, "{context}");
        assert_eq!(self.take_writes(), [""; 0], "{context}");
    }
}

/// Each member has three Works, and `large-2` is in the last.
fn three_works_each() -> Hub {
    let hub = Hub::with_members(&MEMBERS);
    (0..3).for_each(|number| hub.set_map(&format!("large-{number}"), &"x".repeat(500 << 10)));
    hub.place("shop", json!({}));
    MEMBERS.iter().for_each(|member| hub.report(member, true, "Available"));
    hub
}

#[test]
fn an_edit_rolls_out_through_the_one_work_that_has_the_object_and_the_selection_is_never_listed() {
    let hub = three_works_each();
    assert_eq!(hub.follow(vec![hub.edit("large-2", "small")]).unwrap(), ["a/shop-work-2"]);
    assert_eq!(hub.follow(Vec::new()).unwrap(), [""; 0]);
    assert_eq!(hub.condition("RolloutStarted").reason, "RolloutNotStartedYet");
    assert_eq!(hub.follow(hub.reports_of("a", true)).unwrap(), ["b/shop-work-2"]);
    assert_eq!(hub.follow(hub.reports_of("b", true)).unwrap(), ["c/shop-work-2"]);
    assert_eq!(hub.follow(hub.reports_of("c", true)).unwrap(), [""; 0]);
    assert!(hub.condition("Available").is_true());
    hub.assert_that_a_full_reconcile_agrees("");
}

#[test]
fn whatever_could_add_move_or_remove_an_object_gets_a_full_reconcile() {
    let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "p", "controller": true}]);
    let changes: [&dyn Fn(&Hub) -> Event; 5] = [
        &|hub| hub.update(&map_key("settings"), json!({"metadata": {"ownerReferences": owner}})),
        &|hub| hub.edit("settings", &"x".repeat(900 << 10)),
        &|hub| hub.update(&work_key("a"), json!({"spec": {"workload": {"manifests": []}}})),
        &|hub| hub.update(&work_key("a"), json!({"metadata": {"annotations": null}})),
        &|hub| {
            hub.set_map("new", "1");
            Event::Create { object: object(hub.get(&map_key("new"))), initial_list: false }
        },
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let hub = Hub::placed_on(&["a"], json!({}));
        assert_eq!(hub.follow(vec![change(&hub)]), None, "{number}");
    }
}

#[test]
fn an_object_that_is_only_kept_for_another_placement_is_not_updated() {
    let hub = Hub::placed_on(&["a"], json!({}));
    hub.place("other", json!({"strategy": {"type": "External"}}));
    let only_namespace =
        json!([{"version": "v1", "kind": "Namespace", "name": "shop", "selectionScope": "NamespaceOnly"}]);
    hub.place("shop", json!({"resourceSelectors": only_namespace}));
    hub.follow(vec![hub.edit("settings", "green")]);
    assert_eq!(hub.values(&["a"]), "blue");
}

#[test]
fn after_any_edits_and_reports_a_full_reconcile_finds_nothing_to_write() {
    let strategies = [
        json!({}),
        json!({"rollingUpdate": {"maxUnavailable": 2}}),
        json!({"rollingUpdate": {"maxUnavailable": "100%"}}),
        json!({"applyStrategy": {"type": "ReportDiff"}}),
    ];
    let (mut incremental, mut full) = (0, 0);
    for seed in 0..16 {
        let (mut random, hub) = (fastrand::Rng::with_seed(seed), Hub::with_members(&MEMBERS));
        hub.set_map("other", "blue");
        hub.place("shop", json!({"strategy": strategies[seed as usize % strategies.len()]}));
        for step in 0..25 {
            let mut changes = Vec::new();
            for _ in 0..random.usize(1..3) {
                match random.usize(..5) {
                    member @ 0..3 => changes.extend(hub.reports_of(MEMBERS[member], random.u8(..5) > 0)),
                    map => changes
                        .push(hub.edit(["settings", "other"][map - 3], ["blue", "red", "green"][random.usize(..3)])),
                }
            }
            match hub.follow(changes) {
                Some(_) => incremental += 1,
                // The host would run it again for its own writes.
                None => full += hub.controller.settle().map(|()| 1).unwrap(),
            }
            hub.assert_that_a_full_reconcile_agrees(&format!("seed {seed}, step {step}"));
        }
    }
    assert!(incremental > 3 * full && full > 0, "{incremental} {full}");
}
