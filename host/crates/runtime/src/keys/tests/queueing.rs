use std::collections::BTreeMap;

use super::*;
use crate::keys::queue::LOW_TURN;

#[test]
fn a_key_added_while_it_runs_runs_once_more_but_not_at_once() {
    let (mut sim, key) = (Sim::new(BACKOFF), key(1));
    sim.start_key(&key);
    sim.add(&key, High, NOW);
    sim.add(&key, Low, NOW);
    assert!(sim.start().is_none());
    sim.finish(&key, DONE);
    assert_eq!(sim.run_next(DONE), (NOW, Next::Nothing));
    assert_eq!(sim.table.records.next_due(), None);
}

#[test]
fn the_earliest_delay_wins() {
    let mut sim = Sim::new(BACKOFF);
    for delay in [ms(30), ms(10), Duration::MAX] {
        sim.add(&key(1), High, delay);
    }
    assert_eq!(sim.run_next(DONE).0, ms(10));
    assert_eq!(sim.table.records.next_due(), None);
}

#[test]
fn back_off_doubles_to_its_cap_and_success_resets_it() {
    let mut sim = Sim::new(BACKOFF);
    sim.add(&key(1), High, NOW);
    for (expected, result) in [0, 5, 10, 20, 40, 40].into_iter().zip([failure(), trap()].iter().cycle()) {
        assert_eq!(sim.run_next(result.clone()).0, ms(expected));
    }
    sim.run_next(Ok(Outcome::RequeueAfter(ms(1))));
    assert_eq!(sim.run_next(failure()), (ms(1), Next::Retry(ms(5))));
}

#[test]
fn a_retry_cap_ends_the_retries() {
    let mut sim = Sim::new(BACKOFF);
    sim.add(&key(1), High, NOW);
    for expected in [Next::Retry(ms(7)), Next::Retry(ms(10)), Next::GiveUp] {
        assert_eq!(sim.run_next(error(Some(2), ms(7))).1, expected);
    }
    assert_eq!(sim.table.records.next_due(), None);
}

#[test]
fn a_key_whose_kind_is_gone_is_not_retried_for_that() {
    for (is_kind_gone, expected) in [(true, Next::Nothing), (false, Next::Retry(ms(5)))] {
        let (mut sim, key) = (Sim::new(BACKOFF), key(1));
        sim.start_key(&key);
        let failure = Failure { reason: reason::UNKNOWN_KIND.into(), message: String::new() };
        let result = &Ok(Outcome::Error { failure, max_retries: None, min_delay: NOW });
        let ended = Ended { result, digest: Digest::of(b""), is_object_gone: false, is_kind_gone, content: None };
        assert_eq!(sim.table.finish(&key, ended, sim.now).next, expected);
        assert_eq!(sim.table.records.iter().len() == 0, is_kind_gone);
    }
}

#[test]
fn a_change_overtakes_a_resync_and_constant_changes_do_not_starve_it() {
    let mut sim = Sim::new(BACKOFF);
    (1..=100).for_each(|number| sim.add(&key(number), Low, NOW));
    let mut order = Vec::new();
    for _ in 0..100 * LOW_TURN {
        sim.add(&key(0), High, NOW);
        order.push(sim.start().unwrap().0);
        sim.finish(order.last().unwrap(), DONE);
    }
    assert_eq!(order[0], key(0));
    order.retain(|run| *run != key(0));
    assert_eq!(order, (1..=100).map(key).collect::<Vec<_>>());
}

#[test]
fn a_key_whose_cache_proved_stale_reads_from_the_server_until_they_agree() {
    let (mut sim, key) = (Sim::new(BACKOFF), key(1));
    for (earlier, delay) in [(0, 5), (1, 10), (2, 20)] {
        assert_eq!(sim.start_key(&key).stale_runs, earlier);
        sim.table.retry_unconfirmed(&key, Some(earlier), sim.now);
        sim.finish(&key, DONE);
        assert_eq!(sim.due_in(&key), Some(ms(delay)));
    }
    sim.start_key(&key);
    sim.table.records.distrust_caches(&key);
    sim.finish(&key, DONE);
    for expected in [1, 0] {
        assert_eq!(sim.start_key(&key).stale_runs, expected);
        sim.finish(&key, DONE);
    }
}

/// What is owed to one key, by the rules as the manual states them.
#[derive(Default)]
struct Owed {
    run: Option<(Instant, Priority)>,
    running: Option<Priority>,
    failures: u32,
}

impl Owed {
    fn add(&mut self, due: Instant, priority: Priority) {
        self.run = Some(self.run.map_or((due, priority), |(at, before)| (at.min(due), before.max(priority))));
    }

    fn due(&self, now: Instant) -> Option<Priority> {
        self.run.filter(|(at, _)| *at <= now && self.running.is_none()).map(|(_, priority)| priority)
    }

    fn finish(&mut self, result: &Result, now: Instant) -> Next {
        let priority = self.running.take().unwrap();
        let earlier = std::mem::take(&mut self.failures);
        match *result {
            Ok(Outcome::Done) => Next::Nothing,
            Ok(Outcome::RequeueAfter(delay)) => {
                self.add(now + delay, priority);
                Next::Requeue(delay)
            }
            Ok(Outcome::Error { max_retries, min_delay, .. }) if max_retries.is_none_or(|cap| earlier < cap) => {
                self.failures = earlier + 1;
                let delay = ms(5 << earlier.min(3)).max(min_delay);
                self.add(now + delay, priority);
                Next::Retry(delay)
            }
            _ => Next::GiveUp,
        }
    }
}

#[test]
fn random_histories_agree_with_a_simple_model() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut sim, mut model) = (Sim::new(BACKOFF), BTreeMap::<Arc<Key>, Owed>::new());
        let (keys, mut lows_passed_over) = (random.usize(1..40), 0);
        for _ in 0..1000 {
            let (key, now) = (key(random.usize(..keys)), sim.now);
            let delay = ms(random.u64(..30).saturating_sub(15));
            match random.u8(..21) {
                0..7 => {
                    let priority = if random.u8(..3) == 0 { Low } else { High };
                    sim.add(&key, priority, delay);
                    model.entry(key).or_default().add(now + delay, priority);
                }
                7..11 => {
                    let due = |priority| model.values().any(|owed| owed.due(now) == Some(priority));
                    let (low_is_due, high_is_due) = (due(Low), due(High));
                    let Some((key, _)) = sim.start() else {
                        assert!(!low_is_due && !high_is_due, "seed {seed}: a due key was held back");
                        continue;
                    };
                    let owed = model.get_mut(&key).unwrap();
                    let priority =
                        owed.due(now).unwrap_or_else(|| panic!("seed {seed}: {key} is not due, or runs twice"));
                    let lows_turn = low_is_due && (!high_is_due || lows_passed_over == LOW_TURN - 1);
                    assert_eq!(priority == Low, lows_turn, "seed {seed}");
                    lows_passed_over = if low_is_due && priority == High { lows_passed_over + 1 } else { 0 };
                    (owed.run, owed.running) = (None, Some(priority));
                }
                11..18 => {
                    let Some(owed) = model.get_mut(&key).filter(|owed| owed.running.is_some()) else { continue };
                    let (capped, requeue) = (error(Some(random.u32(..3)), delay), Ok(Outcome::RequeueAfter(delay)));
                    let result = random.choice([DONE, requeue, terminal(), capped, failure(), failure()]).unwrap();
                    let expected = owed.finish(&result, now);
                    assert_eq!(sim.finish_as(&key, result, random.bool()), expected, "seed {seed}");
                }
                18 => {
                    sim.table.records.reset_backoff(&key);
                    model.entry(key).or_default().failures = 0;
                }
                // Neither may cost a key a run that it is owed.
                19 => {
                    sim.table.forget(&key);
                    sim.table.sweep(now);
                }
                _ => sim.now += delay,
            }
            let due = model.values().filter_map(|owed| owed.due(sim.now)).count();
            assert_eq!(sim.table.summary(sim.now).depth, due, "seed {seed}");
        }
    }
}
