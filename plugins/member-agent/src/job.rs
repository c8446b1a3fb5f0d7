//! A Job runs once, however often it is cleaned up, and again only if it is replaced on the hub.

use fleet_api::{digest, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value};
use serde::{Deserialize, Serialize};

/// On a placed Job: the [`Run`] that it was last applied as.
pub const RUN: &str = "pintle.dev/run";

/// What the hub asks of a Job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// See [`work::JOB_SOURCE`]. Empty if the hub does not tell.
    source: String,
    /// A digest.
    pub template: String,
    pub suspend: bool,
}

impl Run {
    /// `None` for any other kind.
    pub fn of(manifest: &Value) -> Option<Self> {
        Kind::new("batch", "", "Job").matches(&work::kind_of(manifest)).then(|| Self {
            source: manifest["metadata"]["annotations"][work::JOB_SOURCE].as_str().unwrap_or_default().into(),
            template: digest(&manifest["spec"]["template"]),
            suspend: manifest["spec"]["suspend"] == true,
        })
    }

    pub fn recorded_on(job: &Object) -> Option<Self> {
        Self::from_text(job.annotation(RUN)?)
    }

    pub fn from_text(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Whether this asks for nothing but what the earlier one did.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let parts = |run: &Self| run.source.split('/').map(String::from).collect::<Vec<_>>();
        match (&parts(self)[..], &parts(earlier)[..]) {
            ([_, _, uid], [_, _, earlier_uid]) if uid == earlier_uid => true,
            // A later Job in the same namespace was made on purpose. Any other came from a backup, or from Git.
            ([namespace, created, _], [earlier_namespace, earlier_created, _])
                if namespace == earlier_namespace && created >= earlier_created =>
            {
                false
            }
            _ => self.template == earlier.template,
        }
    }

    /// One with a time to live may finish and go while the agent is down.
    pub fn may_vanish_when_done(job: &Object) -> bool {
        let has_ttl = job.field::<i64>("/spec/ttlSecondsAfterFinished").is_ok_and(|ttl| ttl.is_some());
        has_ttl || ["Complete", "Failed"].iter().any(|type_| job.condition(type_).is_some_and(|it| it.is_true()))
    }
}
