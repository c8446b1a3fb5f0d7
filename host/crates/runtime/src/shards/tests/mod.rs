//! Replicas on simulated time. Every step checks that no key may be written by two of them.

mod world;

use std::time::Duration;

use self::world::{CONTROLLERS, Faults, World};
use super::{MAX_SHARDED_CONTROLLERS, ShardSet};

const MINUTE: Duration = Duration::from_secs(60);

fn settled(seed: u64, replicas: usize, count: u32) -> World {
    let mut world = World::new(seed, &CONTROLLERS);
    (0..replicas).for_each(|_| world.join(count));
    world.settle();
    world
}

#[test]
fn no_key_is_ever_written_by_two_replicas_and_the_shards_end_up_spread_evenly() {
    for seed in 0..60 {
        let mut world = settled(seed, 3, 12);
        world.faults = Faults::Harsh;
        for _ in 0..30 {
            world.upset();
            world.run_for_up_to(MINUTE / 3);
        }
        let count = [1, 2, 7, 64][seed as usize % 4];
        world.mend(count);
        world.settle();
        world.assert_spread(count);
    }
}

#[test]
fn a_replica_that_joins_leaves_or_dies_moves_only_the_shards_that_it_must() {
    for seed in 0..40 {
        let (replicas, count) = (2 + seed as usize % 4, [3, 7, 12, 13, 64][seed as usize % 5]);
        let mut world = settled(seed, replicas, count);
        let stopped = |world: &mut World| std::mem::take(&mut world.shards_stopped);

        stopped(&mut world);
        world.join(count);
        world.settle();
        world.assert_spread(count);
        let least = CONTROLLERS.len() as u32 * (count / (replicas as u32 + 1));
        assert_eq!(stopped(&mut world), least, "seed {seed}");

        let held = world.held_by(1);
        world.shut_down(1);
        world.settle();
        world.assert_spread(count);
        assert_eq!(stopped(&mut world), held, "seed {seed}");

        // It leads, too.
        world.kill(0);
        world.settle();
        world.assert_spread(count);
        assert_eq!(stopped(&mut world), 0, "seed {seed}");
    }
}

#[test]
fn the_leaders_count_holds_while_manifests_differ_and_a_replica_that_wants_one_shard_takes_none() {
    let mut world = settled(0, 3, 12);
    world.set_count(1, 5);
    world.set_count(2, 1);
    world.settle();
    assert_eq!(world.shares().map(|it| (it.count, it.shards.len())).collect::<Vec<_>>(), [(12, 6), (12, 6), (12, 0)]);
}

#[test]
fn a_replica_that_is_stuck_on_an_old_version_makes_way_unless_all_are() {
    let mut world = settled(0, 3, 12);
    let mut held_with = |offers: [(&str, bool); 3]| {
        offers
            .into_iter()
            .enumerate()
            .for_each(|(index, (version, is_stalled))| world.offer(index, version, is_stalled));
        world.settle();
        Vec::from_iter(world.shares().map(|share| share.shards.len()))
    };
    assert_eq!(held_with([("1", true), ("1", false), ("1", false)]), [4, 4, 4]);
    assert_eq!(held_with([("1", true), ("2", false), ("2", false)]), [0, 6, 6]);
    assert_eq!(held_with([("1", true), ("2", true), ("2", true)]), [4, 4, 4]);
}

#[test]
fn a_shard_that_has_moved_is_told_to_every_replica_once() {
    let mut world = settled(0, 3, 12);
    world.take_moved(0);
    let lost = world.shares().nth(2).unwrap().shards;
    world.kill(2);
    world.settle();
    assert_eq!([lost - world.take_moved(0), world.take_moved(0)], [ShardSet::EMPTY; 2]);
}

#[test]
fn requests_do_not_grow_with_the_controllers_and_those_beyond_the_limit_stay_with_the_leader() {
    let names = Vec::from_iter((0..MAX_SHARDED_CONTROLLERS + 2).map(|number| format!("controller-{number}")));
    let requests_with = |controllers: usize| {
        let mut world = World::new(0, &names[..controllers]);
        (0..2).for_each(|_| world.join(4));
        world.settle();
        assert_eq!(world.whole_on(0), controllers.saturating_sub(MAX_SHARDED_CONTROLLERS));
        let before = world.requests;
        world.run_for(MINUTE);
        world.requests - before
    };
    let (one, many) = (requests_with(1), requests_with(names.len()));
    assert!(one > 100 && one.abs_diff(many) <= 8, "{one} and {many}");
}

#[test]
fn with_one_shard_again_the_leader_runs_everything_and_the_requests_stop() {
    let mut world = settled(0, 3, 12);
    world.mend(1);
    world.settle();
    let before = world.requests;
    world.run_for(MINUTE);
    assert_eq!((world.whole_on(0), world.requests), (CONTROLLERS.len(), before));
}
