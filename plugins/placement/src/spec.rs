//! A placement's spec. Whatever would change what is written is either obeyed or refused by name.

use std::time::Duration;

use fleet_api::apply_strategy::ApplyStrategy;
use fleet_api::fields::{Fields, UNSUPPORTED};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::rollout::{Amount, RollingUpdate};
use crate::scheduling::Policy;
use crate::selection::ResourceSelector;

pub struct Spec {
    pub selectors: Vec<ResourceSelector>,
    pub policy: Policy,
    /// `None` is the type `External`, which rolls nothing out.
    pub rolling_update: Option<RollingUpdate>,
    pub apply: ApplyStrategy,
}

impl Spec {
    pub fn of(placement: &Object) -> Result<Self> {
        let mut spec = Fields::of("spec", placement.field("/spec")?.unwrap_or_default())?;
        let selectors = ResourceSelector::parse_all(&spec.take("resourceSelectors"))?;
        let policy = Policy::parse(&spec.take("policy"))?;
        spec.choice("statusReportingScope", &["ClusterScopeOnly"])?;
        // It limits the snapshots that are kept, and none are.
        spec.take("revisionHistoryLimit");

        let mut strategy = spec.nested("strategy")?;
        let is_external = strategy.choice("type", &["RollingUpdate", "External"])? == Some("External");
        let rolling_update = rolling_update(strategy.nested("rollingUpdate")?)?;
        let apply = ApplyStrategy::parse(strategy.nested("applyStrategy")?)?;
        let mut delete = strategy.nested("deleteStrategy")?;
        delete.choice("propagationPolicy", &["Delete", "Abandon"])?;
        let mut report_back = strategy.nested("reportBackStrategy")?;
        report_back.choice("type", &["Disabled"])?;
        report_back.take("destination");

        [delete, report_back, strategy, spec].into_iter().try_for_each(Fields::finish)?;
        Ok(Self { selectors, policy, rolling_update: (!is_external).then_some(rolling_update), apply })
    }
}

/// Whether deleting the placement deletes its objects. It must be answered for a refused spec too,
/// where a misspelt `Abandon` or `ReportDiff` must cost nothing.
pub fn deletes_its_objects(placement: &Object) -> bool {
    let ask = || -> Result<bool> {
        let mut strategy = Fields::of("spec.strategy", placement.field("/spec/strategy")?.unwrap_or_default())?;
        let mut delete = strategy.nested("deleteStrategy")?;
        delete.choice("propagationPolicy", &["Delete"])?;
        strategy.nested("applyStrategy")?.choice("type", &["ClientSideApply", "ServerSideApply"])?;
        ["type", "rollingUpdate", "reportBackStrategy"].into_iter().for_each(|field| drop(strategy.take(field)));
        [delete, strategy].into_iter().try_for_each(Fields::finish).map(|()| true)
    };
    ask().unwrap_or(false)
}

fn rolling_update(mut fields: Fields) -> Result<RollingUpdate> {
    let mut amount = |name| -> Result<Amount> {
        Ok(fields.read(name, "a number or a percentage", amount)?.unwrap_or(Amount::Percent(25)))
    };
    let (max_unavailable, max_surge) = (amount("maxUnavailable")?, amount("maxSurge")?);
    let seconds = fields.read("unavailablePeriodSeconds", "a number", Value::as_u64)?.unwrap_or(60);
    fields.finish()?;
    if max_unavailable.of(100) == 0 && max_surge.of(100) == 0 {
        let message = "spec.strategy.rollingUpdate: maxUnavailable and maxSurge cannot both be 0";
        return Err(Error::new(UNSUPPORTED, message));
    }
    Ok(RollingUpdate { max_unavailable, max_surge, unavailable_period: Duration::from_secs(seconds) })
}

fn amount(value: &Value) -> Option<Amount> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|&percent| percent <= 100).map(Amount::Percent),
        None => text.parse::<u16>().ok().map(|members| Amount::Members(members.into())),
    }
}
