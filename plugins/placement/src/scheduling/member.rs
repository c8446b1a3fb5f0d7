//! A MemberCluster, as scheduling sees it.

use fleet_api::member::{HEALTHY, HEARTBEAT_TIMEOUT, JOINED, Report};
use pintle_sdk::StringMap;
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use serde::Deserialize;

/// All that scheduling knows of a MemberCluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub(super) name: String,
    pub(super) labels: StringMap,
    pub(super) taints: Vec<Taint>,
    /// Whether it may be picked anew.
    pub(super) eligible: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Taint {
    pub(super) key: String,
    pub(super) value: String,
    pub(super) effect: String,
}

impl Member {
    /// `None` for one that is leaving.
    pub fn of(object: &Object, now: Timestamp) -> Option<Self> {
        let taints = object.field("/spec/taints");
        let holds = |type_| object.condition(type_).is_some_and(|it| it.is_true());
        let is_heard = Report::of(object).time_left(HEARTBEAT_TIMEOUT, now).is_some();
        (!object.deleting()).then(|| Self {
            name: object.name().into(),
            labels: object.labels().clone(),
            eligible: taints.is_ok() && holds(JOINED) && holds(HEALTHY) && is_heard,
            taints: taints.ok().flatten().unwrap_or_default(),
        })
    }

    /// One whose MemberCluster is missing. It can only stay picked.
    pub fn unknown(name: &str) -> Self {
        Self { name: name.into(), labels: StringMap::new(), taints: Vec::new(), eligible: false }
    }

    pub fn is_eligible(&self) -> bool {
        self.eligible
    }
}
