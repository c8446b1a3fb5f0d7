//! What docs/reliability.md promises of guests, limits and input, and the chaos and soak tests.

mod chaos;
mod credentials;
mod guests;
mod kubeconfigs;
mod limits;
mod promises;
mod selectors;
mod soak;

use crate::rig::*;

/// The sum of one of the scripted controller's metrics.
fn count(bench: &Bench, metric: &str) -> f64 {
    bench.host.metrics().value(&format!(r#"{metric}{{controller="{SCRIPTED}"}}"#))
}

fn breaches(bench: &Bench, limit: &str) -> f64 {
    bench.host.metrics().value(&format!(r#"pintle_limit_breaches_total{{limit="{limit}"}}"#))
}
