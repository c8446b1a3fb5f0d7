//! Only a change of what a reconcile looked at wakes its key.

use pintle_core::{Event, Object};
use serde_json::{Value, json};

use super::{world::*, *};
use crate::keys::table::MAX_HELD_BYTES;

const X: Look = Look::Field("/data/x");

fn data(key: &str, value: impl Into<Value>) -> Value {
    json!({"data": {key: value.into()}})
}

fn get_x(world: &mut World, guest: &mut Guest) {
    let object = world.get(guest, "a").unwrap();
    guest.look(&object, X);
}

fn list_names(world: &mut World, guest: &mut Guest) {
    world.list(guest, "!gone").iter().for_each(|object| drop(guest.look(object, Look::Identity)));
}

#[test]
fn each_look_is_woken_by_its_own_field_and_by_no_other() {
    let edits = [
        labels(json!({"a/b~": "1"})),
        json!({"metadata": {"annotations": {"a/b~": "1"}}}),
        data("x", 1),
        data("y", 1),
        noise(),
    ];
    for (looks, expected) in [
        (&[Look::Identity][..], "-----"),
        (&[Look::Label("a/b~")], "w----"),
        (&[Look::Annotation("a/b~")], "-w---"),
        (&[X], "--w--"),
        (&[Look::Field("/data")], "--ww-"),
        (&[Look::Label("a/b~"), X], "w-w--"),
        (&[X, Look::Whole], "wwwww"),
        (&[Look::Field("")], "wwwww"),
        (&[], "wwwww"),
    ] {
        let woken = edits.iter().map(|edit| {
            let mut world = World::with(&["a"]);
            world.run(|world, guest| {
                let object = world.get(guest, "a").unwrap();
                looks.iter().for_each(|look| drop(guest.look(&object, *look)));
            });
            if world.wakes("a", edit.clone()) { 'w' } else { '-' }
        });
        assert_eq!(String::from_iter(woken), expected);
    }
}

#[test]
fn the_history_names_the_field() {
    let mut world = World::with(&["a"]);
    world.run(get_x);
    world.edit("a", data("x", 1));
    world.run(get_x);
    let why = world.sim.table.history.of(&key(0)).run.unwrap().woken_by.unwrap();
    assert_eq!(why.to_string(), "an update of ConfigMap a, at /data/x");
}

#[test]
fn an_object_that_comes_goes_or_is_made_anew_wakes_whoever_listed_names() {
    let mut world = World::with(&["a"]);
    let (leaves, returns) = (labels(json!({"gone": ""})), labels(Value::Null));
    for (name, edit) in [("b", json!({})), ("b", leaves), ("b", returns), ("b", Value::Null)] {
        world.run(list_names);
        assert!(!world.wakes("a", noise()));
        assert!(world.wakes(name, edit.clone()), "{edit}");
    }
    world.run(list_names);
    world.post("a", Value::Null);
    assert!(world.wakes("a", json!({})));
}

#[test]
fn in_a_list_each_object_counts_for_what_was_looked_at_in_it() {
    for (name, expected) in [("named", "--"), ("field", "w-"), ("parsed", "ww"), ("skipped", "ww")] {
        let woken = [data("x", 1), noise()].map(|edit| {
            let mut world = World::with(&["field", "named", "parsed", "skipped"]);
            world.run(|world, guest| {
                let objects = world.list(guest, "");
                objects.iter().zip([X, Look::Identity, Look::Whole]).for_each(|(it, look)| drop(guest.look(it, look)));
            });
            if world.wakes(name, edit) { 'w' } else { '-' }
        });
        assert_eq!(String::from_iter(woken), expected, "{name}");
    }
}

#[test]
fn a_subscription_does_not_grow_with_its_list_and_what_does_not_fit_still_wakes() {
    let names: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
    let mut world = World::with(&Vec::from_iter(names.iter().map(String::as_str)));
    let bytes = |world: &World| {
        world.sim.table.records.state_of(&key(0), world.sim.now).topics[0].fields.as_ref().map(|it| it.bytes())
    };
    world.run(|world, guest| world.list(guest, "").iter().for_each(|object| drop(guest.look(object, X))));
    assert!(bytes(&world).unwrap() < 128);

    // Half of them are exceptions, and one is parsed.
    world.run(|world, guest| {
        for (number, object) in world.list(guest, "").iter().enumerate() {
            guest.look(object, if number == 0 { Look::Whole } else { [Look::Identity, X][number % 2] });
        }
    });
    assert!(bytes(&world).unwrap() < 256);
    assert!(!world.wakes("1", noise()) && world.wakes("1", data("x", 1)));

    world.run(|world, guest| {
        world.list(guest, "").iter().for_each(|it| drop(guest.look(it, Look::Label(it.0.name()))));
    });
    assert_eq!(bytes(&world), None);
    assert!(world.wakes("999", labels(json!({"999": ""}))));
}

#[test]
fn an_object_counts_whole_if_the_host_read_it_too_or_the_run_wrote_it_or_read_it_live() {
    let also: [fn(&mut World, &mut Guest); 4] = [
        |world, guest| world.sim.table.records.subscribe(&guest.key, topic(&Object::sort_key_of("", "a"))).unwrap(),
        |world, guest| drop(world.get(guest, "a")),
        |_, guest| guest.note_uncached("a"),
        |_, guest| guest.note_uncached(""),
    ];
    for (number, also) in also.into_iter().enumerate() {
        for steps in [[also, get_x], [get_x, also]] {
            let mut world = World::with(&["a"]);
            world.run(|world, guest| steps.iter().for_each(|step| step(world, guest)));
            assert!(world.wakes("a", noise()), "{number}");
        }
    }
    let mut world = World::with(&["a", "b"]);
    world.run(|world, guest| {
        list_names(world, guest);
        guest.note_uncached("b");
    });
    assert!(!world.wakes("a", noise()) && world.wakes("b", noise()));
}

#[test]
fn a_write_that_is_undone_before_its_event_is_handled_wakes_the_writer() {
    let mut world = World::with(&["a"]);
    let mut guest = world.start_key(&key(0));
    get_x(&mut world, &mut guest);
    guest.note_uncached("a");
    world.finish(guest, DONE);
    world.post("a", data("x", 1));
    assert!(world.wakes("a", data("x", Value::Null)));
}

#[test]
fn after_a_failure_all_counts_whole_until_the_next_success() {
    for name in ["a", "b"] {
        let mut world = World::with(&["a", "b"]);
        world.run(list_names);
        let mut guest = world.start_key(&key(0));
        get_x(&mut world, &mut guest);
        world.finish(guest, terminal());
        assert!(world.wakes(name, noise()));
        world.run(get_x);
        assert!(!world.wakes(name, noise()));
    }
}

#[test]
fn an_update_during_a_run_waits_to_see_what_the_run_looks_at() {
    // Random, so that it stays large when it is compressed.
    let large = data("y", String::from_iter((0..2 * MAX_HELD_BYTES).map(|_| fastrand::alphanumeric())));
    for (edit, wakes) in [(noise(), false), (data("x", 1), true), (large, true)] {
        let mut world = World::with(&["a"]);
        world.run(|world, guest| {
            let object = world.get(guest, "a").unwrap();
            world.edit("a", edit);
            guest.look(&object, X);
        });
        assert_eq!(world.sim.due_in(&key(0)).is_some(), wakes);
    }
}

#[test]
fn a_change_that_a_predicate_hid_is_picked_up_with_the_next_event_that_passes() {
    for (hidden, wakes) in [(noise(), false), (data("x", 1), true)] {
        for is_running in [false, true] {
            let mut world = World::with(&["a"]);
            let hide = |world: &mut World| {
                world.post("a", hidden.clone());
                world.dispatch(|_| false);
            };
            world.run(|world, guest| {
                get_x(world, guest);
                is_running.then(|| hide(world));
            });
            (!is_running).then(|| hide(&mut world));
            assert_eq!(world.sim.due_in(&key(0)), None);
            assert_eq!(world.wakes("a", noise()), wakes || is_running);
        }
    }
}

#[test]
fn a_key_that_ran_between_merged_events_runs_again_if_they_changed_what_it_saw() {
    let (leaves, returns) = (labels(json!({"gone": ""})), labels(Value::Null));
    for (first, later, wakes) in [
        (data("x", 1), vec![data("x", Value::Null)], true),
        (leaves, vec![noise(), returns], true),
        (noise(), vec![noise()], false),
    ] {
        let mut world = World::with(&["a", "b"]);
        world.post("a", first.clone());
        world.run(|world, guest| world.list(guest, "!gone").iter().for_each(|it| drop(guest.look(it, X))));
        later.into_iter().for_each(|edit| world.post("a", edit));
        assert_eq!(world.wakes("b", noise()), wakes, "{first}");
    }
}

#[test]
fn fields_count_against_a_quota_and_are_given_back() {
    let mut world = World::with(&["a"]);
    world.sim.table = KeyTable::new(BACKOFF, Some(300), world.sim.now);
    world.run(get_x);
    assert!(world.wakes("a", noise()), "there is no room to narrow it");

    world.sim.table = KeyTable::new(BACKOFF, Some(1000), world.sim.now);
    for _ in 0..20 {
        world.run(get_x);
        assert!(!world.wakes("a", noise()));
        world.run(get_x);
        world.post("a", data("x", fastrand::u64(..)));
        world.dispatch(|_| false);
    }
    world.sim.table.forget(&key(0));
    assert_eq!(world.sim.table.records.quota().unwrap().room(), 1000);
}

const NAMES: [&str; 3] = ["a", "b", "c"];
const SELECTORS: [&str; 3] = ["", "app=1", "app!=2"];

/// What a guest makes of one object. How far it looks depends on what it finds.
fn inspect(style: usize, mut look: impl FnMut(Look<'_>) -> Option<String>) -> String {
    let mut seen = vec![look(Look::Identity)];
    match (style, look(Look::Label("tier")).as_deref()) {
        (0, _) | (_, None) => {}
        (1, Some("1")) => seen.push(look(Look::Whole)),
        (_, Some(tier)) => seen.extend([Some(tier.into()), look(X)]),
    }
    format!("{seen:?}")
}

/// Read number `step` of a key's reconcile: a name to get, or a selector to list.
fn read_of(seed: u64, key: &Key, step: usize) -> (usize, usize) {
    let mut random = fastrand::Rng::with_seed(seed * 100 + key.name.parse::<u64>().unwrap() * 10 + step as u64);
    (random.usize(..6), random.usize(..3))
}

fn random_edit(random: &mut fastrand::Rng) -> Value {
    let value = random.choice([json!("1"), json!("2"), Value::Null]).unwrap();
    match random.u8(..9) {
        0 => Value::Null,
        1 | 2 => labels(json!({"app": value})),
        3 | 4 => labels(json!({"tier": value})),
        5 | 6 => data("x", value),
        _ => noise(),
    }
}

#[test]
fn whatever_the_order_of_edits_events_and_reads_no_key_is_left_with_an_outdated_answer() {
    const READS: usize = 2;
    let mut spared = 0;
    for seed in 0..400 {
        let (random, mut world) = (&mut fastrand::Rng::with_seed(seed), World::with(&NAMES));
        let (mut running, mut answers) = (Vec::<(Guest, Vec<String>)>::new(), HashMap::new());
        (0..3).for_each(|number| world.sim.add(&key(number), High, NOW));
        let has_gate = seed % 2 == 0;
        let mut work = |world: &mut World, random: &mut fastrand::Rng| {
            running.extend(world.start().map(|guest| (guest, Vec::new())));
            let Some(place) = random.choice(0..running.len()) else { return false };
            let (guest, seen) = &mut running[place];
            if seen.len() == READS {
                let (guest, seen) = running.swap_remove(place);
                answers.insert(guest.key.clone(), seen);
                world.finish(guest, if random.u8(..8) == 0 { terminal() } else { DONE });
                return true;
            }
            let (read, style) = read_of(seed, &guest.key, seen.len());
            let found = match NAMES.get(read) {
                Some(name) => Vec::from_iter(world.get(guest, name)),
                None => world.list(guest, SELECTORS[read - 3]),
            };
            seen.push(found.iter().map(|object| inspect(style, |look| guest.look(object, look))).collect());
            true
        };
        for _ in 0..60 {
            match random.u8(..6) {
                0 | 1 => world.post(NAMES[random.usize(..3)], random_edit(random)),
                2 => {
                    let may_hide = has_gate && random.bool();
                    let stays = |event: &Event| matches!(event, Event::Update { old, new } if old.label("app") == new.label("app"));
                    world.dispatch(|event| !(may_hide && stays(event)));
                }
                _ => _ = work(&mut world, random),
            }
        }
        while world.dispatch(|_| true) || work(&mut world, random) {}
        // What the gate hid shows with the next event of that object.
        for name in Vec::from_iter(world.objects.keys().filter(|_| has_gate).cloned()) {
            world.edit(&name, noise());
            spared += (0..3).filter(|number| world.sim.due_in(&key(*number)).is_none()).count();
        }
        while work(&mut world, random) {}

        for (key, seen) in answers {
            for (step, seen) in seen.into_iter().enumerate() {
                let (read, style) = read_of(seed, &key, step);
                let found = match NAMES.get(read) {
                    Some(name) => Vec::from_iter(world.objects.get(*name).cloned()),
                    None => world.matching(SELECTORS[read - 3]),
                };
                let now: String = found.iter().map(|object| inspect(style, |look| answer(object, look))).collect();
                assert_eq!(seen, now, "seed {seed}, key {key}");
            }
        }
        (0..3).for_each(|number| world.sim.table.forget(&key(number)));
        assert!(world.sim.table.records.subscriptions().is_empty(), "seed {seed}: something leaked");
    }
    assert!(spared > 300, "{spared}");
}
