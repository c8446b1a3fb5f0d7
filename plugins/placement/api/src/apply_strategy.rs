//! A placement's `applyStrategy`, and its way to the agent.

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value, json};

use crate::fields::Fields;

/// The hub uses this and not the Work's `spec.applyStrategy`, which an older CRD would prune.
pub const ANNOTATION: &str = "pintle.dev/apply-strategy";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ApplyStrategy {
    /// `ReportDiff`: the agent writes nothing.
    pub report_only: bool,
    pub take_over: TakeOver,
    /// Whether an object that has owners may be taken over.
    pub allow_co_ownership: bool,
}

/// When the agent takes over an object that it did not create.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TakeOver {
    Always,
    /// The default, since it overwrites nothing.
    #[default]
    IfNoDiff,
    Never,
}

impl ApplyStrategy {
    pub fn parse(mut fields: Fields) -> Result<Self> {
        let type_ = fields.choice("type", &["ClientSideApply", "ServerSideApply", "ReportDiff"])?;
        let take_over = match fields.choice("whenToTakeOver", &["Always", "IfNoDiff", "Never"])? {
            Some("Always") => TakeOver::Always,
            Some("Never") => TakeOver::Never,
            _ => TakeOver::IfNoDiff,
        };
        let allow_co_ownership = fields.read("allowCoOwnership", "true or false", Value::as_bool)? == Some(true);
        fields.choice("whenToApply", &["Always"])?;
        fields.choice("comparisonOption", &["PartialComparison"])?;
        let mut server_side = fields.nested("serverSideApplyConfig")?;
        // It has no meaning for the other types.
        let is_obeyed = |force: &Value| (force == true || type_ != Some("ServerSideApply")).then_some(());
        server_side.read("force", "true, since the agent repairs drift", is_obeyed)?;
        server_side.finish()?;
        fields.finish()?;
        Ok(Self { report_only: type_ == Some("ReportDiff"), take_over, allow_co_ownership })
    }

    /// A Work that says nothing takes nothing over: its hub does not pass the placement's wish on.
    pub fn of(work: &Object) -> Result<Self> {
        let written = match work.annotation(ANNOTATION) {
            Some(json) => Some(serde_json::from_str(json).context(ANNOTATION)?),
            None => work.field("/spec/applyStrategy")?,
        };
        match written {
            Some(written) => Self::parse(Fields::of("spec.applyStrategy", written)?),
            None => Ok(Self { take_over: TakeOver::Never, ..Self::default() }),
        }
    }

    pub fn annotation(&self) -> String {
        let type_ = if self.report_only { "ReportDiff" } else { "ServerSideApply" };
        let take_over = format!("{:?}", self.take_over);
        json!({"type": type_, "whenToTakeOver": take_over, "allowCoOwnership": self.allow_co_ownership}).to_string()
    }
}

/// False also if the strategy cannot be read.
pub fn is_report_only(work: &Object) -> bool {
    ApplyStrategy::of(work).is_ok_and(|strategy| strategy.report_only)
}
