//! Turns a controller's running totals into rates.

use std::{collections::VecDeque, time::Instant};

use pintle_core::status::Usage;

/// Enough for the sparklines of a wide terminal.
const LENGTH: usize = 240;

/// What happened between two samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rates {
    /// A second.
    pub reconciles: f64,
    pub errors: f64,
    /// The mean, in seconds. None if no reconcile ended.
    pub latency: Option<f64>,
    /// In cores.
    pub cpu: f64,
}

#[derive(Default)]
pub(super) struct RateHistory {
    last: Option<(Usage, Instant)>,
    /// The newest first.
    pub rates: VecDeque<Rates>,
}

impl RateHistory {
    pub fn add(&mut self, new: Usage, at: Instant) {
        let Some((old, then)) = self.last.replace((new, at)) else { return };
        // The host has restarted.
        if new.reconciles < old.reconciles || new.errors < old.errors || new.cpu_seconds < old.cpu_seconds {
            return self.rates.clear();
        }
        let (seconds, reconciles) = ((at - then).as_secs_f64(), (new.reconciles - old.reconciles) as f64);
        self.rates.truncate(LENGTH - 1);
        self.rates.push_front(Rates {
            reconciles: reconciles / seconds,
            errors: (new.errors - old.errors) as f64 / seconds,
            latency: (reconciles > 0.0).then(|| (new.reconcile_seconds - old.reconcile_seconds) / reconciles),
            cpu: (new.cpu_seconds - old.cpu_seconds) / seconds,
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn rates_are_of_the_last_interval_and_start_over_with_the_counters() {
        let usage = |reconciles, errors, reconcile_seconds, cpu_seconds| Usage {
            reconciles,
            errors,
            reconcile_seconds,
            cpu_seconds,
            ..Usage::default()
        };
        let (mut history, start) = (RateHistory::default(), Instant::now());
        history.add(usage(100, 10, 50.0, 7.0), start);
        history.add(usage(108, 12, 52.0, 8.0), start + Duration::from_secs(2));
        assert_eq!(history.rates, [Rates { reconciles: 4.0, errors: 1.0, latency: Some(0.25), cpu: 0.5 }]);
        history.add(usage(3, 0, 1.0, 1.0), start + Duration::from_secs(4));
        assert_eq!(history.rates, []);
    }
}
