use std::collections::BTreeMap;

use futures::FutureExt;

use super::{
    Priority::{High, Low},
    schedule::LOW_TURN,
    *,
};

const BACKOFF: Backoff = Backoff { base: ms(5), cap: ms(40) };
const FAILURE: Finish = Finish::Failure { max_retries: None, min_delay: Duration::ZERO };

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn due_now(queue: &Queue<u32>) -> Option<u32> {
    queue.take().now_or_never()
}

/// Runs the next key, and tells how long it took to come due.
async fn run_next(queue: &Queue<u32>, finish: Finish) -> (Duration, Next) {
    let start = Instant::now();
    let key = queue.take().await;
    (start.elapsed(), queue.finish(&key, finish))
}

#[tokio::test(start_paused = true)]
async fn a_key_added_while_it_runs_runs_once_more_but_not_at_once() {
    let queue = Queue::new(BACKOFF);
    queue.add(1, High);
    assert_eq!(due_now(&queue), Some(1));
    queue.add(1, High);
    queue.add(1, Low);
    assert_eq!(due_now(&queue), None);
    queue.finish(&1, Finish::Success);
    assert_eq!(due_now(&queue), Some(1));
    queue.finish(&1, Finish::Success);
    assert_eq!(due_now(&queue), None);
}

#[tokio::test(start_paused = true)]
async fn the_earliest_delay_wins() {
    let queue = Queue::new(BACKOFF);
    for delay in [ms(30), ms(10), Duration::MAX] {
        queue.add_after(1, High, delay);
    }
    assert_eq!(run_next(&queue, Finish::Success).await.0, ms(10));
    assert!(tokio::time::timeout(ms(100), queue.take()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_waiting_worker_hears_of_an_earlier_key() {
    let queue = Queue::new(BACKOFF);
    queue.add_after(1, High, ms(100));
    let add_later = async {
        tokio::time::sleep(ms(1)).await;
        queue.add(2, Low);
    };
    assert_eq!(tokio::join!(queue.take(), add_later).0, 2);
}

#[tokio::test(start_paused = true)]
async fn back_off_doubles_to_its_cap_and_success_resets_it() {
    let queue = Queue::new(BACKOFF);
    queue.add(1, High);
    for expected in [0, 5, 10, 20, 40, 40] {
        assert_eq!(run_next(&queue, FAILURE).await.0, ms(expected));
    }
    run_next(&queue, Finish::RequeueAfter(ms(1))).await;
    assert_eq!(run_next(&queue, FAILURE).await, (ms(1), Next::Retry(ms(5))));
}

#[tokio::test(start_paused = true)]
async fn a_retry_cap_ends_the_retries() {
    let queue = Queue::new(BACKOFF);
    let capped = Finish::Failure { max_retries: Some(2), min_delay: ms(7) };
    queue.add(1, High);
    for expected in [Next::Retry(ms(7)), Next::Retry(ms(10)), Next::GiveUp] {
        assert_eq!(run_next(&queue, capped).await.1, expected);
    }
    assert!(tokio::time::timeout(ms(100), queue.take()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_change_overtakes_a_resync_and_constant_changes_do_not_starve_it() {
    let queue = Queue::new(BACKOFF);
    (1..=100).for_each(|key| queue.add(key, Low));
    let mut order = Vec::new();
    for _ in 0..100 * LOW_TURN {
        queue.add(0, High);
        order.extend(due_now(&queue));
        queue.finish(order.last().unwrap(), Finish::Success);
    }
    assert_eq!(order[0], 0);
    order.retain(|key| *key != 0);
    assert_eq!(order, (1..=100).collect::<Vec<_>>());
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

    fn finish(&mut self, finish: Finish, now: Instant) -> Next {
        let priority = self.running.take().unwrap();
        let earlier = std::mem::take(&mut self.failures);
        match finish {
            Finish::Success => Next::Nothing,
            Finish::RequeueAfter(delay) => {
                self.add(now + delay, priority);
                Next::Requeue(delay)
            }
            Finish::Failure { max_retries, min_delay } if max_retries.is_none_or(|cap| earlier < cap) => {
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
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut schedule = Schedule::new(BACKOFF, Counter::default());
        let mut model: BTreeMap<u32, Owed> = BTreeMap::new();
        let (mut now, mut lows_passed_over) = (Instant::now(), 0);
        let keys = random.u32(1..40);
        for _ in 0..1500 {
            let key = random.u32(..keys);
            let delay = ms(random.u64(..30).saturating_sub(15));
            match random.u8(..20) {
                0..7 => {
                    let priority = if random.u8(..3) == 0 { Low } else { High };
                    schedule.add(key, priority, now + delay, now);
                    model.entry(key).or_default().add(now + delay, priority);
                }
                7..11 => {
                    let due = |priority| model.values().any(|owed| owed.due(now) == Some(priority));
                    let (low_is_due, high_is_due) = (due(Low), due(High));
                    let Some((key, _)) = schedule.take(now) else {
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
                    let capped = Finish::Failure { max_retries: Some(random.u32(..3)), min_delay: delay };
                    let finishes =
                        [Finish::Success, Finish::RequeueAfter(delay), Finish::Terminal, capped, FAILURE, FAILURE];
                    let finish = random.choice(finishes).unwrap();
                    assert_eq!(schedule.finish(&key, finish, now).0, owed.finish(finish, now), "seed {seed}");
                }
                18 => {
                    schedule.reset_backoff(&key);
                    model.entry(key).or_default().failures = 0;
                }
                _ => now += delay,
            }
            assert_eq!(
                schedule.load(now).depth,
                model.values().filter_map(|owed| owed.due(now)).count(),
                "seed {seed}"
            );
        }
    }
}
