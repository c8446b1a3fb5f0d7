//! What a guest that works incrementally is told.

use std::collections::BTreeMap;

use pintle_core::Object;
use serde_json::{Value, json};

use super::{world::*, *};
use crate::keys::change_log::{MAX_ADDED_SUBSCRIPTIONS, MAX_EVENTS};

/// The names in the changes of a running key.
fn ask(world: &mut World, guest: &Guest) -> Option<Vec<String>> {
    let events = world.sim.table.records.changes(&guest.key)?;
    Some(events.iter().map(|(_, event)| event.object().name().into()).collect())
}

/// One run, which lists everything unless it is told what has changed.
fn told(world: &mut World, result: Result) -> Option<String> {
    let mut guest = world.start_key(&key(0));
    let names = ask(world, &guest);
    if names.is_none() {
        world.list(&mut guest, "");
    }
    world.finish(guest, result);
    names.map(|names| names.join(" "))
}

fn after_a_full_run() -> World {
    let mut world = World::with(&["a", "b"]);
    assert_eq!(told(&mut world, DONE), None);
    world
}

#[test]
fn a_run_is_told_what_woke_it_and_keeps_its_subscriptions_unless_it_discards_that() {
    let mut world = after_a_full_run();
    for names in [&["b", "a"][..], &["new"]] {
        names.iter().for_each(|name| world.edit(name, noise()));
        assert_eq!(told(&mut world, DONE), Some(names.join(" ")));
    }
    world.edit("a", noise());
    world.run(|world, guest| {
        ask(world, guest).unwrap();
        world.sim.table.records.discard_changes(&guest.key);
        world.get(guest, "b");
    });
    assert!(!world.wakes("a", noise()) && world.wakes("b", noise()));
    assert_eq!(told(&mut world, DONE).unwrap(), "b");
}

#[test]
fn any_other_cause_or_unfinished_work_calls_for_a_full_run() {
    let causes: [fn(&mut World); 10] = [
        |world| world.sim.table.records.void_logs(),
        |world| {
            world.post("b", noise());
            told(world, DONE);
            world.post("b", noise());
        },
        |world| world.sim.add(&key(0), Low, Duration::from_secs(600)),
        |world| world.sim.table.start_version(world.sim.now),
        |world| _ = world.sim.table.add_for_change(&key(0), &Changes::default(), WakeReason::Read, world.sim.now),
        |world| _ = told(world, terminal()),
        |world| _ = told(world, Ok(Outcome::RequeueAfter(Duration::from_secs(600)))),
        |world| world.run(|world, guest| drop(world.list(guest, ""))),
        |world| (0..MAX_EVENTS).for_each(|_| world.edit("b", json!({}))),
        |world| {
            world.run(|world, guest| {
                ask(world, guest).unwrap();
                (0..=MAX_ADDED_SUBSCRIPTIONS).for_each(|number| drop(world.get(guest, &number.to_string())));
            })
        },
    ];
    for (number, cause) in causes.into_iter().enumerate() {
        let mut world = after_a_full_run();
        world.edit("b", noise());
        cause(&mut world);
        world.edit("a", noise());
        assert_eq!(told(&mut world, DONE), None, "{number}");
        world.edit("a", noise());
        assert_eq!(told(&mut world, DONE).as_deref(), Some("a"), "{number}");
    }
}

#[test]
fn a_change_that_came_before_the_first_question_is_not_lost() {
    let mut world = World::with(&["a"]);
    world.run(|world, guest| {
        world.sim.table.records.subscribe(&guest.key, topic(&Object::sort_key_of("", "a"))).unwrap();
        world.edit("a", noise());
        ask(world, guest);
    });
    assert_eq!(told(&mut world, DONE), None);
}

#[test]
fn a_change_between_taking_a_key_and_beginning_it_is_told_to_that_run_and_causes_no_other() {
    let mut world = after_a_full_run();
    world.edit("a", noise());
    world.sim.table.take(world.sim.now).unwrap();
    world.edit("b", noise());
    world.sim.table.begin(&key(0), world.sim.now);
    assert_eq!(world.sim.table.records.changes(&key(0)).unwrap().len(), 2);
    world.sim.finish(&key(0), DONE);
    assert_eq!(world.sim.table.records.next_due(), None);
}

#[test]
fn a_swap_between_taking_a_key_and_beginning_it_still_gets_its_full_run() {
    let mut world = after_a_full_run();
    world.edit("a", noise());
    world.sim.table.take(world.sim.now).unwrap();
    world.sim.add(&key(0), Low, NOW);
    world.sim.table.begin(&key(0), world.sim.now);
    assert!(world.sim.table.records.changes(&key(0)).is_none());
    world.sim.finish(&key(0), DONE);
    assert_eq!(told(&mut world, DONE), None);
}

#[test]
fn only_the_writes_of_an_incremental_run_are_left_out() {
    for (is_incremental, is_edited, expected) in [(true, false, ""), (true, true, "b"), (false, false, "b")] {
        let mut world = after_a_full_run();
        world.edit("a", noise());
        world.run(|world, guest| {
            ask(world, guest).unwrap();
            if !is_incremental {
                world.sim.table.records.discard_changes(&guest.key);
                world.list(guest, "");
            }
            world.write(guest, "b", noise());
        });
        world.sim.now += ms(1);
        world.dispatch(|_| true);
        is_edited.then(|| world.edit("b", noise()));
        assert_eq!(told(&mut world, DONE).as_deref(), Some(expected));
    }
}

#[test]
fn a_write_whose_event_comes_after_the_next_run_has_begun_is_not_left_out() {
    let mut world = after_a_full_run();
    world.edit("a", noise());
    world.run(|world, guest| {
        ask(world, guest).unwrap();
        world.write(guest, "b", noise());
    });
    let late = std::mem::take(&mut world.buffer);
    world.edit("a", noise());
    assert_eq!(told(&mut world, DONE).as_deref(), Some("a"));
    world.buffer = late;
    world.dispatch(|_| true);
    assert_eq!(told(&mut world, DONE).as_deref(), Some("b"));
}

#[test]
fn the_objects_in_the_logs_are_bounded_and_the_room_is_given_back() {
    let mut world = World::with(&["a"]);
    world.sim.table = KeyTable::new(BACKOFF, Some(10_000), world.sim.now);
    told(&mut world, DONE);
    for (edits, is_told) in [(2, true), (4, false), (2, true), (2, true)] {
        (0..edits).for_each(|_| world.edit("a", json!({"data": {"x": "x".repeat(1500)}})));
        assert_eq!(told(&mut world, DONE).is_some(), is_told);
    }
}

#[test]
fn a_copy_that_is_kept_incrementally_ends_up_equal_to_the_cache() {
    let (mut incremental, mut full) = (0, 0);
    for seed in 0..300 {
        let (random, mut world) = (&mut fastrand::Rng::with_seed(seed), World::with(&[]));
        let (mut copy, mut running) = (BTreeMap::new(), None);
        world.sim.add(&key(0), High, NOW);
        let mut work = |world: &mut World, may_fail: bool| {
            if let Some((guest, result)) = running.take() {
                world.finish(guest, result);
                return true;
            }
            world.sim.now += BACKOFF.cap;
            let Some(mut guest) = world.start() else { return false };
            let entry = |guest: &mut Guest, it: &Handle| (it.0.name().to_owned(), guest.look(it, Look::Field("/x")));
            match ask(world, &guest) {
                _ if may_fail => {}
                Some(names) => {
                    incremental += 1;
                    for name in names {
                        copy.remove(&name);
                        copy.extend(world.get(&mut guest, &name).map(|it| entry(&mut guest, &it)));
                    }
                }
                None => {
                    full += 1;
                    copy = world.list(&mut guest, "").iter().map(|it| entry(&mut guest, it)).collect();
                }
            }
            running = Some((guest, if may_fail { failure() } else { DONE }));
            true
        };
        for _ in 0..60 {
            let edit = random.choice([Value::Null, json!({"x": 1}), json!({"x": 2}), noise()]).unwrap();
            match random.u8(..6) {
                0 => world.post(["a", "b", "c"][random.usize(..3)], edit),
                1 | 2 => _ = world.dispatch(|_| true),
                _ => _ = work(&mut world, random.u8(..10) == 0),
            }
        }
        while world.dispatch(|_| true) || work(&mut world, false) {}
        let now = world.objects.iter().map(|(name, object)| (name.clone(), answer(object, Look::Field("/x"))));
        assert_eq!(copy, now.collect(), "seed {seed}");
    }
    assert!(incremental > full && full > 300, "{incremental} {full}");
}
