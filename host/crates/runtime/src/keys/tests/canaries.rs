use std::collections::BTreeSet;

use pintle_core::{manifest::CanarySpec, status::Tally};

use super::*;
use crate::keys::canary::ERROR_GRACE;

const PERIOD: Duration = Duration::from_secs(60);

/// With this many keys, each of which has run once.
fn with_canary(keys: usize, percent: u8, max_failed_keys: u32) -> Sim {
    let mut sim = Sim::new(Backoff { base: ms(500), cap: PERIOD });
    for key in (0..keys).map(key) {
        sim.start_key(&key);
        sim.table.records.subscribe(&key, topic("settings")).unwrap();
        sim.finish(&key, DONE);
    }
    let settings = CanarySpec { percent, duration: PERIOD, min_keys: 3, max_failed_keys };
    sim.table.canary = Some(Canary::new("demo", (), settings, sim.now));
    sim
}

/// Plays the controller for one period. `run` is told whether a run is on the new version.
fn play(sim: &mut Sim, mut run: impl FnMut(&Key, bool) -> Result) -> Review {
    let mut keys = sim.table.records.known_keys();
    keys.retain(|key| sim.table.canary.as_ref().unwrap().has(key));
    keys.sort();
    keys.iter().for_each(|key| sim.add(key, Low, NOW));
    loop {
        while let Some((key, begun)) = sim.start() {
            sim.table.records.subscribe(&key, topic("settings")).unwrap();
            sim.finish(&key, run(&key, begun.canary.is_some()));
        }
        match review(sim) {
            Review::Undecided(until) => {
                sim.now = until.into_iter().chain(sim.table.records.next_due()).min().expect("the canary is stuck");
            }
            Review::Widen => {
                let percent = canary(sim).widening()(&sim.table.records.known_keys());
                sim.table.canary.as_mut().unwrap().set_percent(percent);
                return Review::Widen;
            }
            decided => return decided,
        }
    }
}

fn review(sim: &mut Sim) -> Review {
    sim.table.canary.as_mut().unwrap().review(sim.now)
}

fn canary(sim: &Sim) -> &Canary<()> {
    sim.table.canary.as_ref().unwrap()
}

#[test]
fn a_version_that_works_is_promoted_after_one_period() {
    let mut sim = with_canary(100, 20, 0);
    let (start, mut on_new) = (sim.now, 0);
    let count = |_: &Key, is_new| {
        on_new += usize::from(is_new);
        DONE
    };
    assert_eq!(play(&mut sim, count), Review::Promote);
    assert_eq!((sim.now - start, canary(&sim).tally().passed), (PERIOD, on_new));
    assert!((10..30).contains(&on_new), "{on_new}");
}

#[test]
fn a_trap_counts_at_once_and_an_error_only_if_it_lasts() {
    for (result, after) in [(trap(), NOW), (terminal(), NOW), (failure(), ERROR_GRACE)] {
        let mut sim = with_canary(1, 100, 0);
        let start = sim.now;
        let review = play(&mut sim, |_, is_new| if is_new { result.clone() } else { DONE });
        assert_eq!(
            review,
            Review::RollBack(format!("{}: {}", key(0), LastFailure::of(&result, None, start, start).unwrap().message))
        );
        assert_eq!(sim.now - start, after);
    }
    let (mut sim, mut conflicts) = (with_canary(1, 100, 0), [failure(), failure()].into_iter());
    assert_eq!(play(&mut sim, |_, _| conflicts.next().unwrap_or(DONE)), Review::Promote);
}

#[test]
fn an_outage_is_no_ones_fault_and_proves_nothing() {
    let mut sim = with_canary(5, 100, 0);
    assert_eq!(play(&mut sim, |_, _| terminal()), Review::Extended);
    assert_eq!(canary(&sim).tally(), Tally { passed: 0, failed: 0, excused: 5 });
    assert_eq!(play(&mut sim, |_, _| DONE), Review::Promote);
}

#[test]
fn a_share_with_too_few_keys_is_widened_until_it_has_enough() {
    let mut sim = with_canary(10, 1, 0);
    assert_eq!(play(&mut sim, |_, _| DONE), Review::Widen);
    assert!(canary(&sim).percent() < 100);
    assert_eq!(play(&mut sim, |_, _| DONE), Review::Promote);
    assert!(canary(&sim).tally().passed >= 3);
}

#[test]
fn a_verdict_waits_for_a_key_that_is_still_running() {
    let (mut sim, key) = (with_canary(1, 100, 0), key(0));
    sim.start_key(&key);
    sim.now += PERIOD;
    assert_eq!(review(&mut sim), Review::Undecided(None));
    sim.finish(&key, DONE);
    assert_eq!(review(&mut sim), Review::Promote);
}

#[test]
fn only_keys_that_fail_on_the_new_version_alone_roll_it_back() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (keys, allowed) = (random.usize(1..30), random.u32(..3));
        let mut sim = with_canary(keys, random.u8(1..=100), allowed);
        // The first key always works, or nothing could be shown.
        let mut some = || (1..keys).filter(|_| random.u8(..8) == 0).map(key).collect::<BTreeSet<_>>();
        let (broken, regressed) = (some(), some());
        let mut tried = BTreeSet::new();
        let mut run = |key: &Key, is_new: bool| {
            let is_regression = is_new && regressed.contains(key) && !broken.contains(key);
            tried.extend(is_regression.then(|| key.clone()));
            if is_regression || broken.contains(key) { random.choice([trap(), failure()]).unwrap() } else { DONE }
        };
        let verdict = (0..10).map(|_| play(&mut sim, &mut run)).find(|review| *review != Review::Widen);
        let is_too_many = tried.len() > allowed as usize;
        match verdict {
            Some(Review::RollBack(_)) => assert!(is_too_many, "seed {seed}"),
            Some(Review::Promote) => assert!(!is_too_many && canary(&sim).tally().passed > 0, "seed {seed}"),
            other => panic!("seed {seed}: {other:?}"),
        }
    }
}

#[test]
fn an_object_that_changed_between_the_two_runs_gives_the_new_version_one_more_try() {
    for (second, failed) in [(DONE, 0), (terminal(), 1)] {
        let mut sim = with_canary(1, 100, 0);
        let mut results = [terminal(), DONE, second, DONE].into_iter();
        sim.add(&key(0), High, NOW);
        while let Some((key, begun)) = sim.start() {
            // It is gone by the end of each control.
            let content = Content::of(&pintle_core::samples::object(&mut fastrand::Rng::with_seed(1)));
            if begun.canary.is_some() {
                sim.table.canary.as_mut().unwrap().note_content(&key, Some(content));
            }
            sim.finish(&key, results.next().unwrap());
        }
        assert_eq!(canary(&sim).tally(), Tally { passed: 1 - failed, failed, excused: 0 });
    }
}
