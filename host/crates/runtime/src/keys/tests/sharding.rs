//! A table whose share changes.

use super::*;
use crate::shards::{ShardSet, Share};

const WAIT: Duration = ms(5000);

fn share(shards: &[u32]) -> Share {
    Share { count: 3, shards: shards.iter().copied().collect() }
}

fn keys_in<const N: usize>(shard: u32) -> [Arc<Key>; N] {
    let mut keys = (0..).map(key).filter(|key| share(&[shard]).has(key));
    [(); N].map(|()| keys.next().unwrap())
}

fn holding(shards: &[u32]) -> Sim {
    let mut sim = Sim::new(BACKOFF);
    sim.table.set_share(share(shards), sim.now);
    sim
}

fn passed_on(sim: &mut Sim) -> Vec<(Key, Duration)> {
    std::iter::from_fn(|| sim.table.sharding.next_to_pass_on(sim.now)).collect()
}

#[test]
fn a_lost_shards_keys_leave_nothing_behind_and_the_others_stay() {
    let (mut sim, [kept], [failed, queued]) = (holding(&[0, 1]), keys_in(0), keys_in(1));
    for key in [&kept, &failed] {
        sim.start_key(key);
        sim.table.records.subscribe(key, topic("a")).unwrap();
        sim.finish(key, failure());
    }
    sim.add(&queued, High, NOW);
    sim.table.set_share(share(&[0]), sim.now);
    sim.add(&queued, High, NOW);

    assert_eq!(Vec::from_iter(sim.table.records.iter().map(|(key, _)| key)), [&kept]);
    assert_eq!(Vec::from_iter(sim.table.records.subscriptions().readers_of_name(&0, "a")), [kept]);
    assert_eq!((sim.run_next(DONE).0, sim.table.records.next_due()), (BACKOFF.base, None));
}

#[test]
fn a_lost_shard_is_drained_once_its_runs_have_ended_and_their_writes_are_old() {
    let (mut sim, [kept], [lost]) = (holding(&[0, 1]), keys_in(0), keys_in(1));
    sim.start_key(&kept);
    sim.start_key(&lost);
    sim.table.set_share(share(&[0]), sim.now);
    assert!(!sim.table.is_drained(WAIT, sim.now + WAIT));

    sim.table.sharding.note_write(&lost, sim.now);
    sim.finish(&lost, Ok(Outcome::RequeueAfter(NOW)));
    sim.table.sharding.note_write(&kept, sim.now + WAIT);
    assert_eq!([WAIT - ms(1), WAIT].map(|later| sim.table.is_drained(WAIT, sim.now + later)), [false, true]);
    assert!(sim.start().is_none());
}

#[test]
fn the_leaders_last_write_holds_up_the_first_shards() {
    let mut sim = Sim::new(BACKOFF);
    sim.table.sharding.note_write(&key(0), sim.now);
    sim.table.set_share(Share::NONE, sim.now);
    assert_eq!([NOW, WAIT].map(|later| sim.table.is_drained(WAIT, sim.now + later)), [false, true]);
}

#[test]
fn only_new_shards_are_to_be_replayed() {
    let mut sim = holding(&[0]);
    assert_eq!(sim.table.sharding.take_gained(), Some(share(&[0])));
    sim.table.set_share(share(&[0, 1]), sim.now);
    sim.table.set_share(share(&[0, 1, 2]), sim.now);
    assert_eq!([(); 2].map(|()| sim.table.sharding.take_gained()), [Some(share(&[1, 2])), None]);
    sim.table.set_share(Share::WHOLE, sim.now);
    assert_eq!(sim.table.sharding.take_gained(), Some(Share::WHOLE));
}

#[test]
fn a_key_for_another_replica_is_passed_on_once_with_its_earliest_delay() {
    let (mut sim, [own], [foreign]) = (holding(&[0]), keys_in(0), keys_in(1));
    for delay in [30, 10, 20] {
        assert!(sim.table.enqueue(&foreign, &own, ms(delay), sim.now));
    }
    assert_eq!((sim.table.records.next_due(), passed_on(&mut sim)), (None, vec![(Key::clone(&foreign), ms(10))]));
    assert_eq!([&foreign, &own].map(|key| sim.table.receive(key, ms(10), sim.now)), [false, true]);
    assert_eq!(sim.due_in(&own), Some(ms(10)));
}

#[test]
fn an_enqueued_key_that_has_not_begun_follows_its_shard() {
    let (mut sim, [by], [taken, queued]) = (holding(&[0, 1]), keys_in(0), keys_in(1));
    sim.table.enqueue(&taken, &by, NOW, sim.now);
    sim.table.enqueue(&queued, &by, ms(10), sim.now);
    sim.table.take(sim.now).unwrap();
    sim.table.set_share(share(&[0]), sim.now);
    assert!(sim.table.is_drained(WAIT, sim.now) && sim.table.abandon_if_foreign(&taken));

    let mut passed = passed_on(&mut sim);
    passed.sort_by_key(|(_, delay)| *delay);
    assert_eq!(passed, [(Key::clone(&taken), NOW), (Key::clone(&queued), ms(10))]);
    assert!(sim.table.records.iter().len() == 0);
}

#[test]
fn the_retry_of_an_enqueued_key_follows_its_shard() {
    let (mut sim, [by], [enqueued]) = (holding(&[0, 1]), keys_in(0), keys_in(1));
    sim.table.enqueue(&enqueued, &by, NOW, sim.now);
    sim.run_next(failure());
    sim.table.set_share(share(&[0]), sim.now);
    assert_eq!(passed_on(&mut sim), [(Key::clone(&enqueued), BACKOFF.base)]);
}

#[test]
fn a_parked_key_waits_for_the_whole_share() {
    let mut sim = Sim::new(BACKOFF);
    sim.table.set_share(Share::NONE, sim.now);
    sim.table.sharding.park(&key(0), ms(10), sim.now);
    assert_eq!((sim.table.records.next_due(), passed_on(&mut sim)), (None, vec![]));
    sim.table.set_share(Share::WHOLE, sim.now);
    assert_eq!(sim.due_in(&key(0)), Some(ms(10)));
}

#[test]
fn a_key_runs_again_when_a_shard_that_its_last_run_enqueued_into_moves() {
    let (mut sim, [by], [target]) = (holding(&[0]), keys_in(0), keys_in(1));
    sim.start_key(&by);
    sim.table.enqueue(&target, &by, NOW, sim.now);
    sim.finish(&by, DONE);
    let mut reruns_after = |shard| {
        sim.table.rerun_enqueuers(ShardSet::from_iter([shard]), sim.now);
        sim.start().map(|(key, _)| sim.finish(&key, DONE)).is_some()
    };
    assert_eq!([2, 1, 1].map(&mut reruns_after), [false, true, false]);
}

#[test]
fn an_incremental_run_remembers_the_shards_that_earlier_runs_enqueued_into() {
    let (mut world, [ours], [theirs]) = (world::World::with(&["a"]), keys_in(0), keys_in(1));
    world.sim = holding(&[0]);
    let mut guest = world.start_key(&ours);
    assert!(world.sim.table.records.changes(&ours).is_none());
    world.get(&mut guest, "a");
    world.sim.table.enqueue(&theirs, &ours, NOW, world.sim.now);
    world.finish(guest, DONE);

    world.edit("a", world::noise());
    let guest = world.start_key(&ours);
    assert!(world.sim.table.records.changes(&ours).is_some());
    world.finish(guest, DONE);
    world.sim.table.rerun_enqueuers(share(&[1]).shards, world.sim.now);
    assert_eq!(world.sim.due_in(&ours), Some(NOW));
}
