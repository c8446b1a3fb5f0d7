//! The counters and gauges that a controller's guests keep.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use pintle_core::{ApiError, reason};
use pintle_runtime::api::MetricUpdate;
use prometheus_client::metrics::counter::Counter;

/// For one controller.
const MAX_SERIES: usize = 1000;
const MAX_LABELS: usize = 10;
const MAX_NAME_BYTES: usize = 100;
const MAX_VALUE_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SeriesKind {
    Counter,
    Gauge,
}

/// Its names are fit for Prometheus. Its label values are any text, and need escaping.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    /// Without the prefix `pintle_plugin_` or a counter's `_total`.
    pub name: String,
    pub kind: SeriesKind,
    pub labels: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct GuestMetrics {
    values: Mutex<BTreeMap<Series, f64>>,
    /// Samples that were malformed, or beyond a limit.
    pub refused: Counter,
}

impl GuestMetrics {
    pub fn snapshot(&self) -> BTreeMap<Series, f64> {
        self.values.lock().clone()
    }

    pub(crate) fn record(
        &self,
        name: &str,
        labels: Vec<(String, String)>,
        sample: MetricUpdate,
    ) -> Result<(), ApiError> {
        let recorded = series(name, labels, sample).and_then(|series| {
            let mut values = self.values.lock();
            if values.len() == MAX_SERIES && !values.contains_key(&series) {
                return Err(ApiError::new(
                    reason::LIMIT_EXCEEDED,
                    format_args!("a controller may have {MAX_SERIES} series"),
                ));
            }
            let value = values.entry(series).or_default();
            match sample {
                MetricUpdate::AddToCounter(amount) => *value += amount,
                MetricUpdate::SetGauge(new) => *value = new,
            }
            Ok(())
        });
        self.refused.inc_by(recorded.is_err().into());
        recorded
    }
}

fn series(name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Result<Series, ApiError> {
    let kind = match sample {
        MetricUpdate::AddToCounter(amount) if amount.is_finite() && amount >= 0.0 => SeriesKind::Counter,
        MetricUpdate::AddToCounter(amount) => {
            return Err(ApiError::invalid(format_args!("a counter cannot grow by {amount}")));
        }
        MetricUpdate::SetGauge(_) => SeriesKind::Gauge,
    };
    if labels.len() > MAX_LABELS || labels.iter().any(|(_, value)| value.len() > MAX_VALUE_BYTES) {
        let message = format!("a series may have {MAX_LABELS} labels, with values of {MAX_VALUE_BYTES} bytes");
        return Err(ApiError::new(reason::LIMIT_EXCEEDED, message));
    }
    if let Some(bad) = labels.iter().map(|(name, _)| name.as_str()).chain([name]).find(|name| !is_name(name)) {
        let bad = &bad[..bad.floor_char_boundary(MAX_NAME_BYTES)];
        return Err(ApiError::invalid(format_args!(
            "{bad:?} is not a letter and up to 99 more letters, digits and underscores"
        )));
    }
    if name.ends_with("_total") || labels.iter().any(|(name, _)| name == "controller") {
        return Err(ApiError::invalid("the suffix _total and the label controller are the host's to add"));
    }
    Ok(Series { name: name.into(), kind, labels: labels.into_iter().collect() })
}

fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
