//! What a plugin's webhooks have done on this replica, for its metrics and for `explain`.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use pintle_core::{HookRole, Key};
use pintle_runtime::hooks::registration::HookRoute;
use prometheus_client::metrics::{
    counter::Counter,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

const REMEMBERED: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum HookResult {
    Passed,
    Changed,
    Refused,
    Failed,
}

impl HookResult {
    pub const ALL: [Self; 4] = [Self::Passed, Self::Changed, Self::Refused, Self::Failed];

    pub fn name(self) -> &'static str {
        ["passed", "changed", "refused", "failed"][self as usize]
    }
}

pub struct RouteMetrics {
    /// By [`HookResult`].
    pub results: [Counter; 4],
    pub traps: Counter,
    pub in_flight: Gauge,
    pub seconds: Histogram,
}

#[derive(Clone)]
pub struct HookCall {
    pub object: Key,
    pub role: HookRole,
    /// Such as `CREATE by alice`, or `v1 to v2`.
    pub request: String,
    pub result: HookResult,
    pub message: String,
    pub at: Instant,
}

#[derive(Default)]
pub struct HookCalls {
    by_route: Mutex<BTreeMap<HookRoute, Arc<RouteMetrics>>>,
    /// The newest first.
    recent: Mutex<VecDeque<HookCall>>,
}

impl HookCalls {
    /// Only for a route that the plugin has a hook for, since anyone can send any path.
    pub(crate) fn metrics_of(&self, route: &HookRoute) -> Arc<RouteMetrics> {
        let new = || {
            let (results, traps, in_flight) = Default::default();
            Arc::new(RouteMetrics {
                results,
                traps,
                in_flight,
                seconds: Histogram::new(exponential_buckets(1e-4, 3.0, 12)),
            })
        };
        self.by_route.lock().entry(route.clone()).or_insert_with(new).clone()
    }

    pub fn metrics(&self) -> BTreeMap<HookRoute, Arc<RouteMetrics>> {
        self.by_route.lock().clone()
    }

    pub(crate) fn remember(&self, mut call: HookCall) {
        for text in [&mut call.request, &mut call.message].into_iter().filter(|text| text.len() > MAX_MESSAGE_BYTES) {
            *text = text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].into();
        }
        let mut recent = self.recent.lock();
        recent.truncate(REMEMBERED - 1);
        recent.push_front(call);
    }

    pub(crate) fn last(&self, object: &Key, role: HookRole) -> Option<HookCall> {
        self.recent.lock().iter().find(|call| call.object == *object && call.role == role).cloned()
    }
}
