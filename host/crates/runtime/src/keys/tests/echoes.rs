use pintle_core::{Event, samples};
use serde_json::json;

use super::*;
use crate::keys::expectations::{FREE_ECHOES, LONGEST_ECHO_DELAY};

const SLOW: Backoff = Backoff { base: Duration::from_secs(1), cap: Duration::from_secs(1000) };

fn change(number: u32) -> Fingerprint {
    Fingerprint::of_write(&object_version(number), false)[0]
}

fn write(sim: &mut Sim, key: &Key, number: u32, effect: WriteEffect) {
    sim.table.records.expect(key, Fingerprint::of_write(&object_version(number), false), effect, Vec::new());
}

fn observe(sim: &mut Sim, key: &Key, numbers: &[u32]) -> Option<Duration> {
    let mut changes = Changes::default();
    numbers.iter().for_each(|number| changes.add(change(*number)));
    sim.table.add_for_change(key, &changes, WakeReason::Read, sim.now);
    sim.due_in(key)
}

#[test]
fn an_echo_does_not_bypass_back_off_even_if_it_beats_the_writes_answer() {
    let (mut sim, key) = (Sim::new(SLOW), key(1));
    sim.start_key(&key);
    assert_eq!(observe(&mut sim, &key, &[1]), None);
    write(&mut sim, &key, 1, WriteEffect::Changed);
    write(&mut sim, &key, 2, WriteEffect::Changed);
    sim.finish(&key, failure());
    assert_eq!(observe(&mut sim, &key, &[2]), Some(SLOW.base));
    assert_eq!(observe(&mut sim, &key, &[3]), Some(NOW));
}

#[test]
fn news_during_a_run_wakes_the_key_after_it_even_when_merged_with_an_echo() {
    let (mut sim, key) = (Sim::new(SLOW), key(1));
    sim.start_key(&key);
    write(&mut sim, &key, 2, WriteEffect::Changed);
    observe(&mut sim, &key, &[1, 2]);
    sim.finish(&key, failure());
    assert_eq!(sim.due_in(&key), Some(NOW));
}

#[test]
fn a_write_that_may_have_changed_nothing_does_not_hide_a_fix_after_a_terminal_error() {
    for (effect, expected) in
        [(WriteEffect::Changed, None), (WriteEffect::None, Some(NOW)), (WriteEffect::Unclear, Some(NOW))]
    {
        for comes_during_the_run in [true, false] {
            let (mut sim, key) = (Sim::new(SLOW), key(1));
            sim.start_key(&key);
            observe(&mut sim, &key, if comes_during_the_run { &[1] } else { &[] });
            write(&mut sim, &key, 1, effect);
            sim.finish(&key, terminal());
            let due_in = if comes_during_the_run { sim.due_in(&key) } else { observe(&mut sim, &key, &[1]) };
            assert_eq!(due_in, expected, "{effect:?}, during the run: {comes_during_the_run}");
        }
    }
}

#[test]
fn a_status_write_that_changed_nothing_does_not_hide_an_edit_of_the_spec() {
    let (mut sim, key) = (Sim::new(SLOW), key(1));
    let [old, new] = [1, 2].map(|n| {
        samples::config_map(json!({"metadata": {"uid": "uid", "generation": n, "resourceVersion": n.to_string()}}))
    });
    sim.start_key(&key);
    write(&mut sim, &key, 2, WriteEffect::Changed);
    sim.finish(&key, terminal());
    let changes = Changes::of(Fingerprint::of_event(&Event::Update { old, new }));
    sim.table.add_for_change(&key, &changes, WakeReason::Read, sim.now);
    assert_eq!(sim.due_in(&key), Some(NOW));
}

#[test]
fn a_key_that_keeps_waking_itself_is_slowed_and_named_until_it_stops() {
    let (mut sim, key) = (Sim::new(SLOW), key(1));
    let run = |number| {
        sim.start_key(&key);
        write(&mut sim, &key, number, WriteEffect::Changed);
        sim.finish(&key, DONE);
        observe(&mut sim, &key, &[number]).unwrap()
    };
    let delays: Vec<_> = (0..30).map(run).collect();
    assert!(delays[..FREE_ECHOES as usize].iter().all(Duration::is_zero) && delays.is_sorted());
    assert_eq!(delays[29], LONGEST_ECHO_DELAY);
    assert_eq!(sim.table.summary(sim.now).looping, [Key::clone(&key)]);

    sim.run_next(DONE);
    assert_eq!(sim.table.summary(sim.now).looping, []);
}

#[test]
fn a_key_in_a_fight_waits_even_for_anothers_change() {
    let (mut sim, key) = (Sim::new(SLOW), key(1));
    sim.start_key(&key);
    write(&mut sim, &key, 1, WriteEffect::Changed);
    sim.table.records.slow_down(&key, 2, sim.now);
    sim.finish(&key, DONE);
    assert_eq!(observe(&mut sim, &key, &[2]), Some(4 * SLOW.base));
}

#[test]
fn the_next_run_waits_for_a_write_until_its_deadline_and_the_key_is_dropped_later() {
    for (pause, awaited) in [(4, 1), (5, 0)] {
        let (mut sim, key) = (Sim::new(SLOW), key(1));
        sim.start_key(&key);
        let pending = PendingWrite { source: 0, version: object_version(1), deadline: sim.now + ms(5) };
        sim.table.records.expect(&key, [change(1); 2], WriteEffect::Changed, vec![pending]);
        sim.finish(&key, DONE);
        sim.now += ms(pause);
        sim.table.sweep(sim.now);
        sim.add(&key, High, NOW);
        assert_eq!(sim.table.take(sim.now).unwrap().pending_writes.len(), awaited);

        sim.table.begin(&key, sim.now);
        write(&mut sim, &key, 2, WriteEffect::Changed);
        sim.finish(&key, DONE);
        sim.table.sweep(sim.now + Duration::from_secs(60));
        assert!(sim.table.records.iter().len() == 0);
    }
}

/// The server applies the key's writes and users' edits in some order, and their events come late.
#[test]
fn whatever_the_order_a_users_edit_is_followed_by_a_run() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut sim, key) = (Sim::new(BACKOFF), key(1));
        let (mut stored, mut in_flight, mut is_running) = (0, Vec::new(), false);
        let (mut edits, mut has_unseen_edit) = (Vec::new(), false);
        for _ in 0..60 {
            match random.u8(..6) {
                0 | 1 => {
                    stored += 1;
                    in_flight.push(stored);
                    match is_running && random.bool() {
                        true => write(&mut sim, &key, stored, WriteEffect::Changed),
                        false => edits.push(stored),
                    }
                }
                2 if is_running => write(&mut sim, &key, stored, WriteEffect::None),
                3 if !in_flight.is_empty() => {
                    let merged: Vec<_> = in_flight.drain(..random.usize(1..=in_flight.len())).collect();
                    has_unseen_edit |= merged.iter().any(|number| edits.contains(number));
                    observe(&mut sim, &key, &merged);
                }
                4 if is_running => {
                    sim.finish(&key, random.choice([DONE, terminal(), failure()]).unwrap());
                    is_running = false;
                }
                _ if sim.start().is_some() => (is_running, has_unseen_edit) = (true, false),
                _ => {}
            }
            assert!(!has_unseen_edit || is_running || sim.due_in(&key) == Some(NOW), "seed {seed}");
        }
    }
}
