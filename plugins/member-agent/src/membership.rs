//! Joining, heartbeats and leaving: the agent's entry in its MemberCluster.

use std::time::Duration;

use fleet_api::member::{HEALTHY, HEARTBEAT_TIMEOUT, JOINED, Report, TAKES_ORDERS};
use pintle_sdk::prelude::*;

use crate::inventory;

const DEFAULT_PERIOD: Duration = Duration::from_secs(60);

/// Leaves a late heartbeat a minute to arrive.
const LONGEST_PERIOD: Duration = HEARTBEAT_TIMEOUT.saturating_sub(Duration::from_secs(60));

/// A key's back-off grows to many minutes, and the member would look dead long after an outage.
const RETRY: Duration = Duration::from_secs(5);

pub fn report(cx: &Context, member: &Object) -> Result<Action> {
    let seconds = member.field::<u64>("/spec/heartbeatPeriodSeconds").ok().flatten();
    let period = seconds.map_or(DEFAULT_PERIOD, |it| Duration::from_secs(it.max(1))).min(LONGEST_PERIOD);
    let (last, now) = (Report::of(member), runtime::now());

    let joined = if member.deleting() {
        Condition::new(JOINED, false, "AgentLeft", "The member keeps what was placed on it")
    } else {
        Condition::new(JOINED, true, "AgentJoined", "The agent applies this member's Works")
    };
    let joined = joined.observing(member.generation());
    // More than a period is left only if the clock was set back.
    let left = last.time_left(period, now).filter(|&left| left <= period);
    if let Some(left) = left.filter(|_| last.joined.as_ref() == Some(&joined) && last.takes_orders) {
        return Ok(Action::RequeueAfter(left));
    }

    let takes_orders = Condition::new(TAKES_ORDERS, true, TAKES_ORDERS, "The agent deletes only what the hub names");
    let conditions = [joined, health(member), takes_orders].map(|it| it.observing(member.generation()));
    match cx.update_status(member, |status| Report::write(status, &conditions, now)) {
        Ok(_) => Ok(Action::RequeueAfter(period)),
        Err(error) => {
            runtime::warn(&format!("cannot send a heartbeat: {error}"));
            Ok(Action::RequeueAfter(period.min(RETRY)))
        }
    }
}

/// Any answer from the member's API server will do, "no such object" too.
fn health(member: &Object) -> Condition {
    match Cluster::local().objects(&inventory::kind()).live().get(member.name()) {
        Ok(_) => Condition::new(HEALTHY, true, "MemberHealthy", "The member's API server answers"),
        Err(error) => Condition::new(HEALTHY, false, "MemberUnhealthy", error.message()),
    }
}
