//! Moving the operator in and out, while crates are made and changed.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
};

use super::*;

const FIRST: usize = 5;
/// How many crates are in the works at any moment.
const BACKLOG: usize = 4;

/// The writes to users' objects that took effect.
fn writes(requests: Requests) -> Requests {
    let is_users = |it: &Request| it.namespace.starts_with("test-") && it.resource != "events";
    requests.writes().matching(|it| is_users(it) && it.code.is_some_and(|code| code < 300))
}

fn versions(yard: &Yard) -> Vec<Value> {
    let objects = ["Crate", "ConfigMap", "ServiceAccount"].into_iter().flat_map(|kind| yard.0.list(kind));
    objects.map(|mut object| object["metadata"]["resourceVersion"].take()).collect()
}

#[test]
fn moving_in_and_back_out_under_load_rewrites_nothing_and_never_runs_both() {
    let cluster = new_cluster();
    let (first, quiet, busy) = (Native::start(&cluster), Yard::new(&cluster), Yard::new(&cluster));
    quiet.wait_for_hooks();
    for name in (0..FIRST).map(|number| format!("c{number}")) {
        quiet.put(&name, "slots: 2");
        quiet.full(&name);
    }
    let (settled, first_holder) = (versions(&quiet), holder(&cluster));

    let host = new_host(&cluster, "");
    eventually(|| assert_eq!(host.wait_until_ready(NAME)["reason"], "WaitingForLease"));
    assert_contains(host.ask(&["status"]).success(), &[&first_holder]);
    assert_eq!(versions(&quiet), settled);

    let (made, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let goes_on = || {
        let next = made.load(SeqCst) + 3;
        eventually(|| assert!(made.load(SeqCst) > next));
        busy.full(&format!("c{next}"));
    };
    let last = thread::scope(|scope| {
        let _end = scopeguard::guard((), |()| is_over.store(true, SeqCst));
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                // The API server takes a moment to forget a webhook.
                eventually(|| busy.put(&format!("c{}", made.load(SeqCst)), "slots: 2"));
                if let Some(earlier) = made.fetch_add(1, SeqCst).checked_sub(BACKLOG) {
                    busy.full(&format!("c{earlier}"));
                }
            }
        });
        goes_on();
        assert_eq!(writes(host.requests()).len(), 0);
        eventually(|| assert!(is_converted_by_the_host(&cluster)));
        first.retire();
        goes_on();
        busy.wait_for_hooks();

        host.write_manifest(NAME, &manifest("conversion: null")["spec"]);
        host.wait_for_problem(NAME, &["still need their converter"]);
        let last = Native::start(&cluster);
        busy.wait_for_hooks();
        goes_on();
        host.remove("depot.yaml");
        eventually(|| assert!(holder(&cluster).contains('_'), "controller-runtime's identities have one"));
        goes_on();
        last
    });

    let made = made.into_inner();
    (0..made).for_each(|number| drop(busy.full(&format!("c{number}"))));
    assert_eq!(versions(&quiet), settled);
    eventually(|| assert_eq!(host.controller(NAME), Value::Null));
    busy.wait_for_hooks();
    assert!(!is_converted_by_the_host(&cluster));
    let all = writes(cluster.requests_by(&[&last.user.name, &host.user().name]));
    let slots = all.clone().resource("configmaps");
    assert_eq!(
        (slots.clone().verb("create").len(), slots.len()),
        (2 * (FIRST + made), 2 * (FIRST + made)),
        "{slots:#?}"
    );
    let mut turns = Vec::from_iter(all.iter().map(|it| it.user.as_str()));
    turns.dedup();
    assert_eq!(turns, [&last.user.name, &host.user().name, &last.user.name]);
}
