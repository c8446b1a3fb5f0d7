//! Writes metrics in Prometheus's terms: families, series and labels.

use std::fmt;

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::gauge::ConstGauge,
};

pub(super) type Labels = Vec<(String, String)>;

pub(super) struct Exposition<'a>(pub DescriptorEncoder<'a>);

impl Exposition<'_> {
    /// Writes one metric with all its series, or nothing if it has none. A counter's name gains `_total`.
    pub fn family<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, M)>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        let Some((_, first)) = series.peek() else { return Ok(()) };
        let mut family = self.0.encode_descriptor(name, help, None, first.metric_type())?;
        series.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }

    /// A metric with no labels, if its value is known.
    pub fn single(&mut self, name: &str, help: &str, metric: Option<impl EncodeMetric>) -> fmt::Result {
        let Some(metric) = metric else { return Ok(()) };
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }
}

pub(super) fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

pub(super) fn gauge(count: usize) -> ConstGauge<u64> {
    ConstGauge::new(count as u64)
}

pub(super) fn flag(holds: bool) -> ConstGauge<u64> {
    gauge(holds.into())
}
