//! What one plugin counts. Naming and exposing the series is the admin module's job.

use std::{collections::BTreeMap, sync::atomic::AtomicU64, time::Duration};

use parking_lot::Mutex;
use pintle_core::{ApiError, request::Outcome};
use pintle_runtime::{
    api::http::HttpResponse,
    fault::{Fault, FaultKind},
};
use pintle_wasm::GuestUsage;
use prometheus_client::metrics::{counter::Counter, histogram::Histogram};
use smol_str::{SmolStr, ToSmolStr};

use super::{guest_metrics::GuestMetrics, hook_calls::HookCalls};

/// controller-runtime's, so that its dashboards' quantiles mean the same.
const RECONCILE_BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0,
];

pub struct Metrics {
    pub successes: Counter,
    pub requeues_after: Counter,
    /// Every failed reconcile. The next three count some of them again.
    pub errors: Counter,
    pub terminal_errors: Counter,
    pub panics: Counter,
    pub timeouts: Counter,
    pub reconcile_seconds: Histogram,
    /// The sum of that histogram, which it does not tell.
    pub total_reconcile_seconds: Counter<f64, AtomicU64>,
    pub swaps: Counter,
    pub map_failures: Counter,
    pub dropped_log_lines: Counter,
    pub braked_writes: Counter,
    pub brake_seconds: Counter<f64, AtomicU64>,
    pub usage: GuestUsage,
    pub guest: GuestMetrics,
    pub hooks: HookCalls,
    api_calls: Mutex<BTreeMap<&'static str, u64>>,
    http_requests: Mutex<BTreeMap<SmolStr, u64>>,
    canary_steps: [Counter; 4],
    verdicts: Mutex<BTreeMap<SmolStr, Verdicts>>,
}

/// Clones count together.
#[derive(Clone, Default)]
pub struct Verdicts {
    pub accepted: Counter,
    pub rejected: Counter,
    /// It trapped or returned an error, and the event passed.
    pub failed: Counter,
}

impl Verdicts {
    pub fn count(&self, verdict: &Result<bool, Fault>) {
        match verdict {
            Ok(true) => self.accepted.inc(),
            Ok(false) => self.rejected.inc(),
            Err(_) => self.failed.inc(),
        };
    }
}

#[derive(Clone, Copy)]
pub enum CanaryStep {
    Started,
    Widened,
    Promoted,
    RolledBack,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            successes: Counter::default(),
            requeues_after: Counter::default(),
            errors: Counter::default(),
            terminal_errors: Counter::default(),
            panics: Counter::default(),
            timeouts: Counter::default(),
            reconcile_seconds: Histogram::new(RECONCILE_BUCKETS),
            total_reconcile_seconds: Counter::default(),
            swaps: Counter::default(),
            map_failures: Counter::default(),
            dropped_log_lines: Counter::default(),
            braked_writes: Counter::default(),
            brake_seconds: Counter::default(),
            usage: GuestUsage::default(),
            guest: GuestMetrics::default(),
            hooks: HookCalls::default(),
            api_calls: Mutex::default(),
            http_requests: Mutex::default(),
            canary_steps: Default::default(),
            verdicts: Mutex::default(),
        }
    }
}

impl Metrics {
    /// By verb; recording an Event is the verb `event`.
    pub fn api_calls(&self) -> BTreeMap<&'static str, u64> {
        self.api_calls.lock().clone()
    }

    /// By the response's status, or the reason why there was none.
    pub fn http_requests(&self) -> BTreeMap<SmolStr, u64> {
        self.http_requests.lock().clone()
    }

    /// Every step has a count from the start, so that a first rollback shows as an increase.
    pub fn canary_steps(&self) -> impl Iterator<Item = (&'static str, Counter)> + use<> {
        ["started", "widened", "promoted", "rolled_back"].into_iter().zip(self.canary_steps.clone())
    }

    pub(crate) fn count_canary_step(&self, step: CanaryStep) {
        self.canary_steps[step as usize].inc();
    }

    /// By the predicate's name.
    pub fn verdicts(&self) -> BTreeMap<SmolStr, Verdicts> {
        self.verdicts.lock().clone()
    }

    pub(crate) fn count_api_call(&self, verb: &'static str) {
        *self.api_calls.lock().entry(verb).or_default() += 1;
    }

    pub(crate) fn count_http_request(&self, result: &Result<HttpResponse, ApiError>) {
        let code = result.as_ref().map_or_else(|error| error.reason.clone(), |response| response.status.to_smolstr());
        *self.http_requests.lock().entry(code).or_default() += 1;
    }

    pub(crate) fn count_reconcile(&self, result: &Result<Outcome, Fault>, took: Duration) {
        self.reconcile_seconds.observe(took.as_secs_f64());
        self.total_reconcile_seconds.inc_by(took.as_secs_f64());
        let counters: &[&Counter] = match result {
            Ok(Outcome::Done) => &[&self.successes],
            Ok(Outcome::RequeueAfter(_)) => &[&self.requeues_after],
            Ok(Outcome::Error { .. }) => &[&self.errors],
            Ok(Outcome::Terminal(_)) => &[&self.errors, &self.terminal_errors],
            Err(Fault { kind: FaultKind::Timeout, .. }) => &[&self.errors, &self.timeouts],
            Err(_) => &[&self.errors, &self.panics],
        };
        for counter in counters {
            counter.inc();
        }
    }

    /// A predicate that keeps its name across a swap keeps its counts.
    pub(super) fn verdicts_of(&self, predicate: &SmolStr) -> Verdicts {
        self.verdicts.lock().get(predicate).cloned().unwrap_or_default()
    }

    /// Shows exactly these predicates from now on.
    pub(super) fn set_verdicts(&self, verdicts: BTreeMap<SmolStr, Verdicts>) {
        *self.verdicts.lock() = verdicts;
    }
}
