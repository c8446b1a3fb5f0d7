use super::*;

const GRACE: Duration = Duration::from_secs(10);

impl Sim {
    fn run(&mut self, number: usize, result: Result) {
        self.start_key(&key(number));
        self.finish(&key(number), result);
    }

    fn degradation_after(&mut self, wait: Duration) -> Option<(usize, String, bool)> {
        self.now += wait;
        self.table.degradation(GRACE, self.now).map(|it| (it.keys, it.cause, it.total))
    }
}

#[test]
fn a_failure_counts_once_it_has_lasted_and_a_retry_does_not_restart_that_time() {
    let mut sim = Sim::new(BACKOFF);
    sim.run(0, DONE);
    sim.run(1, trap());
    assert_eq!(sim.degradation_after(GRACE / 2), None);
    sim.run(1, trap());
    assert_eq!(sim.degradation_after(GRACE / 2), Some((1, "Crashed".into(), false)));
    sim.run(1, DONE);
    assert_eq!(sim.degradation_after(NOW), None);
}

#[test]
fn the_cause_is_the_commonest_and_is_one_word() {
    let wordy = || Ok(Outcome::Terminal(Failure { reason: "bad token: hunter2".into(), message: String::new() }));
    let mut sim = Sim::new(BACKOFF);
    sim.run(1, terminal());
    sim.run(2, terminal());
    sim.run(3, wordy());
    assert_eq!(sim.degradation_after(GRACE), Some((3, "Invalid".into(), true)));
    sim.run(1, wordy());
    assert_eq!(sim.degradation_after(NOW), Some((3, "Failed".into(), true)));
}

#[test]
fn a_version_is_judged_only_by_its_own_runs() {
    let mut sim = Sim::new(BACKOFF);
    let is_total = |sim: &mut Sim| sim.degradation_after(GRACE).unwrap().2;
    sim.run(1, error(None, GRACE * 100));
    sim.start_key(&key(2));
    sim.start_key(&key(3));
    sim.now += ms(1);
    sim.table.start_version(sim.now);
    sim.finish(&key(2), DONE);
    sim.finish(&key(3), error(None, GRACE * 100));
    assert!(!is_total(&mut sim), "the failure is the old version's");
    sim.run(1, error(None, GRACE * 100));
    assert!(is_total(&mut sim), "the success is the old version's");
    sim.start_key(&key(2));
    sim.finish_as(&key(2), DONE, true);
    assert!(is_total(&mut sim), "to skip an object that is gone proves nothing");
    sim.run(2, DONE);
    assert!(!is_total(&mut sim));
}

#[test]
fn neither_an_outage_nor_one_rejected_object_is_held_against_a_version() {
    let failure = Failure { reason: "TooManyRequests".into(), message: String::new() };
    let mut sim = Sim::new(BACKOFF);
    sim.run(1, terminal());
    sim.run(2, Ok(Outcome::Error { failure, max_retries: None, min_delay: GRACE * 2 }));
    assert_eq!(sim.degradation_after(GRACE), Some((2, "Invalid".into(), false)));
}

#[test]
fn the_keys_that_have_failed_the_longest_are_listed_first() {
    let mut sim = Sim::new(BACKOFF);
    for (number, result) in [(3, terminal()), (0, DONE), (1, terminal()), (2, terminal()), (3, terminal())] {
        sim.run(number, result);
        sim.now += GRACE;
    }
    let failures = sim.table.records.failures(2, sim.now);
    let listed = Vec::from_iter(failures.first.into_iter().map(|it| (it.key, it.seconds_failing)));
    assert_eq!((failures.count, listed), (3, vec![(Key::clone(&key(3)), 50.0), (Key::clone(&key(1)), 30.0)]));
}
