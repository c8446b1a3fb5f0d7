//! A kind whose every change wakes many keys.

use pintle_core::status::FanOut;

use super::{world::*, *};
use crate::keys::fan_out::{LINGER, MIN_KEYS};

/// Runs up to this many of the keys that are due, each of which parses all objects.
fn work(world: &mut World, most: usize) -> usize {
    let run = |_| {
        let mut guest = world.start()?;
        world.list(&mut guest, "");
        world.finish(guest, DONE);
        Some(())
    };
    (0..most).map_while(run).count()
}

fn read_by(keys: usize) -> World {
    let mut world = World::with(&["busy"]);
    (0..keys).for_each(|number| world.sim.add(&key(number), Low, NOW));
    work(&mut world, keys);
    world
}

/// Ten changes a second, with time for `pace` runs after each. Gives the number of runs.
fn churn(world: &mut World, seconds: usize, pace: usize) -> usize {
    let tick = |_| {
        world.sim.now += ms(100);
        world.edit("busy", noise());
        work(world, pace)
    };
    (0..seconds * 10).map(tick).sum()
}

fn named(world: &World) -> Vec<FanOut> {
    world.sim.table.summary(world.sim.now).fan_outs
}

#[test]
fn a_fan_out_that_swamps_the_workers_runs_in_rounds_is_named_and_loses_no_wake_up() {
    let mut world = read_by(MIN_KEYS);
    let runs = churn(&mut world, 40, 20);
    assert!(runs <= 8 * MIN_KEYS, "{runs} runs, where there was time for 8,000");
    assert_eq!(named(&world), [FanOut { object: object_key("busy"), keys: MIN_KEYS }]);

    world.edit("busy", noise());
    world.sim.now += LONGEST_ROUND_PAUSE;
    // A key with a change of its own goes ahead of the round.
    world.sim.add(&key(MIN_KEYS), High, NOW);
    let direct = world.start().unwrap();
    assert_eq!(direct.key, key(MIN_KEYS));
    world.finish(direct, DONE);
    assert_eq!(work(&mut world, usize::MAX), MIN_KEYS);

    world.edit("busy", noise());
    assert_eq!(work(&mut world, usize::MAX), MIN_KEYS, "with no backlog there is no pause");
    world.sim.table.sweep(world.sim.now + LINGER);
    assert_eq!(named(&world), []);
}

#[test]
fn few_keys_keys_that_keep_up_and_a_short_burst_are_never_delayed() {
    for (keys, pace) in [(MIN_KEYS - 1, 20), (MIN_KEYS, MIN_KEYS)] {
        let mut world = read_by(keys);
        assert_eq!((churn(&mut world, 2, pace), named(&world)), (20 * pace, Vec::new()));
    }
    let mut world = read_by(MIN_KEYS);
    (0..4).for_each(|_| world.edit("busy", noise()));
    assert_eq!((work(&mut world, usize::MAX), named(&world)), (MIN_KEYS, Vec::new()));
}

#[test]
fn a_key_that_runs_during_a_coalesced_change_waits_for_the_next_round_too() {
    let mut world = read_by(2 * MIN_KEYS);
    churn(&mut world, 1, 1);
    let mut guest = world.start().unwrap();
    let key = guest.key.clone();
    world.list(&mut guest, "");
    world.edit("busy", noise());
    world.finish(guest, DONE);
    assert!(world.sim.due_in(&key).unwrap() > NOW);
}
