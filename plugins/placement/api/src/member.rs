//! MemberClusters, and what an agent reports in one.

use std::time::Duration;

use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::{CLUSTER_GROUP, VERSION, items};

pub const JOINED: &str = "Joined";
pub const HEALTHY: &str = "Healthy";

/// The agent deletes by [order](crate::orders) only, and follows an apply strategy. One that does not
/// report this deletes whatever leaves its Works, and applies whatever is in them.
pub const TAKES_ORDERS: &str = "TakesOrders";

/// A member that has been silent for longer gets no new placements.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(300);

const NAMESPACE_PREFIX: &str = "fleet-member-";
const AGENT: &str = "MemberAgent";

pub fn kind() -> Kind {
    Kind::new(CLUSTER_GROUP, VERSION, "MemberCluster")
}

/// The hub's namespace for a member's Works.
pub fn namespace_of(member: &str) -> String {
    format!("{NAMESPACE_PREFIX}{member}")
}

pub fn of_namespace(namespace: &str) -> Option<&str> {
    namespace.strip_prefix(NAMESPACE_PREFIX)
}

/// The agent's entry in `status.agentStatus`.
#[derive(Debug, PartialEq)]
pub struct Report {
    pub joined: Option<Condition>,
    pub healthy: Option<Condition>,
    pub heartbeat: Option<Timestamp>,
    pub takes_orders: bool,
}

impl Report {
    /// What is missing or malformed counts as not reported.
    pub fn of(member: &Object) -> Self {
        let agents = member.field("/status/agentStatus").ok().flatten().unwrap_or_default();
        let entry = items(&agents).iter().find(|entry| entry["type"] == AGENT).unwrap_or(&Value::Null);
        Self {
            joined: Condition::find(entry, JOINED),
            healthy: Condition::find(entry, HEALTHY),
            heartbeat: entry["lastReceivedHeartbeat"].as_str().and_then(|time| time.parse().ok()),
            takes_orders: Condition::find(entry, TAKES_ORDERS).is_some_and(|it| it.is_true()),
        }
    }

    /// How long until this much time has passed since the heartbeat. `None` if it has.
    pub fn time_left(&self, period: Duration, now: Timestamp) -> Option<Duration> {
        let end = self.heartbeat?.checked_add(period).ok()?;
        now.duration_until(end).try_into().ok().filter(|left: &Duration| !left.is_zero())
    }

    /// Puts a heartbeat and these conditions in a status, and keeps other agents' entries.
    pub fn write(status: &mut Value, conditions: &[Condition], now: Timestamp) {
        let mut agents = items(&status["agentStatus"]).to_vec();
        let index = agents.iter().position(|entry| entry["type"] == AGENT).unwrap_or_else(|| {
            agents.push(json!({ "type": AGENT }));
            agents.len() - 1
        });
        for condition in conditions {
            condition.set_in(&mut agents[index], now);
        }
        agents[index]["lastReceivedHeartbeat"] = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
        status["agentStatus"] = agents.into();
    }
}
