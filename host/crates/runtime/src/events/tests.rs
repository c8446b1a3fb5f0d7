//! The handler, with guests that are plain functions.

use std::{sync::Arc, time::Instant};

use futures::FutureExt;
use pintle_core::{Event, Key, Object, description::Description, manifest, samples};
use serde_json::{Value, json};

use super::*;
use crate::{
    fault::{Fault, FaultKind},
    keys::{Canary, Concern, Concerned},
};

type Guest = fn() -> Result<bool, Fault>;

const YES: Guest = || Ok(true);
const NO: Guest = || Ok(false);
const TRAPS: Guest = || Err(Fault::new(FaultKind::Trap, "trapped".into()));

struct Outside {
    is_granted: bool,
    readers: &'static [&'static str],
}

const UNREAD: Outside = Outside { is_granted: true, readers: &[] };
const READ: Outside = Outside { is_granted: true, readers: &["reader"] };

impl Lookups<Guest> for Outside {
    fn is_granted(&self) -> bool {
        self.is_granted
    }

    fn readers(&self) -> Concerned {
        self.readers.iter().map(|name| (Arc::new(key(name)), Concern::Object)).collect()
    }

    fn is_namespaced(&self, _: &str, kind: &str) -> Option<bool> {
        (kind != "Unserved").then_some(kind != "Node")
    }

    async fn accept(&self, guest: &Guest, _: &str) -> Result<bool, Fault> {
        guest()
    }

    async fn map(&self, callback: &str) -> Result<Vec<Key>, Fault> {
        if callback.is_empty() { TRAPS().map(|_| Vec::new()) } else { Ok(vec![key(callback)]) }
    }
}

fn key(name: &str) -> Key {
    Key { name: name.into(), ..Key::default() }
}

/// Each watch is its route and its predicates. A predicate's name is its place, such as `kind0` or `watch1.0`.
fn handler(by_kind: &[Guest], watches: &[(Value, &[Guest])]) -> EventHandler<Guest> {
    let chain = |prefix: &str, guests: &[Guest]| {
        let predicate = |(number, guest): (usize, &Guest)| Predicate {
            name: format!("{prefix}{number}").into(),
            kinds: None,
            test: Test::Guest { guest: *guest, callback: "".into() },
        };
        Chain::new(guests.iter().enumerate().map(predicate).collect())
    };
    let kind = json!({"version": "v1", "kind": "ConfigMap"});
    let described: Vec<_> = watches.iter().map(|(route, _)| json!({"kind": kind, "route": route})).collect();
    let description = json!({"watches": described, "finalizers": ["example.com/ours"]}).to_string();
    EventHandler {
        controller: "demo".into(),
        description: Arc::new(Description::parse(&description, "demo").unwrap()),
        by_kind: chain("kind", by_kind),
        by_watch: watches.iter().enumerate().map(|(it, (_, guests))| chain(&format!("watch{it}."), guests)).collect(),
    }
}

fn own() -> Value {
    json!({"to": "self"})
}

fn map(callback: &str) -> Value {
    json!({"to": "map", "callback": callback})
}

fn object(mut metadata: Value) -> Arc<Object> {
    json_patch::merge(&mut metadata, &json!({"namespace": "shop", "name": "it"}));
    samples::config_map(json!({ "metadata": metadata }))
}

fn update() -> Event {
    Event::Update { old: object(json!({})), new: object(json!({})) }
}

fn handle(handler: &EventHandler<Guest>, event: &Event, audience: Audience, outside: &Outside) -> Routing {
    let watches: Vec<_> = (0..handler.by_watch.len()).collect();
    handler
        .handle(Delivery { cluster: &"".into(), event, watches: &watches, audience }, outside)
        .now_or_never()
        .unwrap()
}

fn woken(routing: &Routing) -> String {
    let mut names: Vec<_> = routing.keys.iter().map(|key| key.name.as_str()).collect();
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn a_watchs_predicates_gate_that_watch_and_a_kinds_gate_the_readers_too() {
    for (by_kind, on_own, on_map, expected, refused_by) in [
        (YES, YES, YES, "it mapped reader", None),
        (YES, NO, YES, "mapped reader", Some("watch0.0")),
        (YES, YES, NO, "it reader", None),
        (NO, YES, YES, "", Some("kind0")),
        (TRAPS, TRAPS, YES, "it mapped reader", None),
    ] {
        let handler = handler(&[by_kind], &[(own(), &[on_own]), (map("mapped"), &[on_map])]);
        let routing = handle(&handler, &update(), Audience::All, &READ);
        assert_eq!((woken(&routing).as_str(), routing.refused_by.as_deref()), (expected, refused_by));
    }
}

#[test]
fn a_reader_that_a_route_gives_too_is_woken_whatever_it_looked_at() {
    for (mapped, only_read) in [("reader", 0), ("other", 1)] {
        let routing = handle(&handler(&[], &[(map(mapped), &[])]), &update(), Audience::All, &READ);
        assert_eq!((routing.keys.contains(&key("reader")), routing.readers.len()), (true, only_read));
    }
}

#[test]
fn an_event_that_either_version_of_a_canary_hides_from_readers_counts_as_hidden() {
    for (old, new, is_hidden) in [(YES, YES, false), (NO, YES, true), (YES, NO, true)] {
        let mut canary = Canary::new("demo", (), manifest::CanarySpec::default(), Instant::now());
        let [old, new] =
            [old, new].map(|it| handle(&handler(&[it], &[(own(), &[NO])]), &update(), Audience::All, &READ));
        assert_eq!(Routing::split(old, new, &key("it"), &mut canary, true).is_hidden_from_readers, is_hidden);
    }
}

#[test]
fn the_first_refusal_ends_a_chain() {
    let routing = handle(&handler(&[TRAPS, NO, YES], &[(own(), &[YES])]), &update(), Audience::All, &READ);
    let verdicts: Vec<_> = routing.verdicts.iter().map(|it| (it.predicate.as_str(), it.result.clone().ok())).collect();
    assert_eq!(verdicts, [("kind0", None), ("kind1", Some(false))]);
}

#[test]
fn no_predicate_is_asked_about_an_event_that_could_wake_no_key() {
    let (cache_only, denied) = (json!({"to": "none"}), Outside { is_granted: false, ..READ });
    for (route, outside, is_asked) in
        [(&cache_only, &UNREAD, false), (&cache_only, &READ, true), (&own(), &denied, false)]
    {
        let routing = handle(&handler(&[YES], &[(route.clone(), &[])]), &update(), Audience::All, outside);
        assert_eq!((routing.is_relevant, !routing.verdicts.is_empty()), (is_asked, is_asked), "{route}");
    }
}

#[test]
fn each_audience_gets_only_its_own() {
    let handler = handler(&[], &[(own(), &[]), (map("mapped"), &[]), (map("filtered"), &[NO])]);
    for (audience, expected) in [
        (Audience::All, "it mapped reader"),
        (Audience::Watches, "it mapped"),
        (Audience::Mappers, "mapped"),
        (Audience::AnyReader, ""),
        (Audience::Unfiltered, "filtered it mapped"),
    ] {
        let routing = handle(&handler, &update(), audience, &READ);
        assert_eq!((woken(&routing).as_str(), routing.is_relevant), (expected, true));
    }
}

#[test]
fn no_predicate_hides_an_object_that_waits_for_our_finalizer() {
    for (finalizer, expected) in [("example.com/ours", "it"), ("example.com/theirs", "")] {
        let new = object(json!({"deletionTimestamp": "now", "finalizers": [finalizer]}));
        let event = Event::Update { old: object(json!({})), new };
        assert_eq!(woken(&handle(&handler(&[NO], &[(own(), &[NO])]), &event, Audience::All, &UNREAD)), expected);
    }
}

#[test]
fn a_hidden_deletion_still_ends_its_key_and_only_a_shown_one_resets_its_back_off() {
    let event = Event::Delete { object: object(json!({})), final_state_unknown: false };
    for (guest, resets) in [(YES, true), (NO, false)] {
        let routing = handle(&handler(&[], &[(own(), &[guest])]), &event, Audience::All, &UNREAD);
        assert_eq!((routing.ends_a_key, routing.resets_backoff), (true, resets));
    }
    assert!(!handle(&handler(&[], &[(own(), &[])]), &update(), Audience::All, &UNREAD).resets_backoff);
}

#[test]
fn an_object_that_changes_hands_wakes_both_owners() {
    for (kind, namespace) in [("Secret", Some("shop")), ("Node", Some("")), ("Unserved", None)] {
        let [old, new] = ["first", "second"].map(|name| {
            let owner = |name, controller| json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "u", "controller": controller});
            object(json!({"ownerReferences": [owner(name, true), owner("bystander", false)]}))
        });
        let handler = handler(&[], &[(json!({"to": "owner", "kind": kind}), &[])]);
        let routing = handle(&handler, &Event::Update { old, new }, Audience::All, &UNREAD);
        assert_eq!(woken(&routing), if namespace.is_some() { "first second" } else { "" });
        assert_eq!(routing.keys.iter().next().map(|key| key.namespace.as_str()), namespace);
    }
}

#[test]
fn a_map_that_fails_holds_up_no_other_watch() {
    let routing = handle(&handler(&[], &[(map(""), &[]), (own(), &[])]), &update(), Audience::All, &UNREAD);
    assert_eq!((woken(&routing).as_str(), routing.map_fault.is_some()), ("it", true));
}

#[test]
fn during_a_canary_each_version_wakes_its_own_keys_and_a_new_trap_counts() {
    let names: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let watches = |guest: &'static [Guest]| names.iter().map(|name| (map(name), guest)).collect::<Vec<_>>();
    let settings = manifest::CanarySpec { percent: 50, ..Default::default() };
    for (old, new, failed) in [(&[YES], &[NO], 0), (&[NO], &[YES], 0), (&[NO], &[TRAPS], 1), (&[TRAPS], &[TRAPS], 0)] {
        let mut canary = Canary::new("demo", (), settings, Instant::now());
        let [of_old, of_new] =
            [old, new].map(|it| handle(&handler(&[], &watches(it)), &update(), Audience::All, &UNREAD));
        let routing = Routing::split(of_old, of_new, &key("it"), &mut canary, true);
        for key in names.iter().map(|name| key(name)) {
            let guest = if canary.has(&key) { new[0] } else { old[0] };
            assert_eq!(routing.keys.contains(&key), guest().unwrap_or(true), "{key}");
        }
        assert_eq!(canary.tally().failed, failed);
    }
}
