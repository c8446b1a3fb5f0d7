//! Keeps a monitor in an outside service for each Monitor object, and removes it with the object.

use std::time::Duration;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json;
use serde::{Deserialize, Serialize};

/// The service sends no events, so only looking again finds what was changed over there.
const RECHECK: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The service's base URL.
    api: String,
}

#[derive(Resource, Serialize, Deserialize)]
#[resource(api_version = "uptime.example.com/v1")]
struct Monitor {
    metadata: ObjectMeta,
    spec: Check,
}

/// What the service takes, too.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    url: String,
    interval_seconds: u32,
}

#[controller]
fn uptime_monitor(_: &Config) -> Controller {
    Controller::of::<Monitor>(reconcile)
        .filter(Predicate::generation_changed())
        .finalize("uptime.example.com/monitor", remove)
}

fn reconcile(cx: &Context, monitor: &Monitor) -> Result<Action> {
    let synced = sync(cx, monitor);
    let ready = match &synced {
        Ok(()) => Condition::new("Ready", true, "Synced", "The service has this monitor"),
        Err(error) => Condition::new("Ready", false, error.reason(), error.message()),
    };
    cx.set_condition(monitor, ready)?;
    synced.map(|()| Action::RequeueAfter(RECHECK))
}

fn sync(cx: &Context, monitor: &Monitor) -> Result<()> {
    let found = request(cx, "GET", monitor)?.send()?;
    if found.status != 404 && found.error_for_status()?.json::<Check>()? == monitor.spec {
        return Ok(());
    }
    let check = serde_json::to_value(&monitor.spec)?;
    match request(cx, "PUT", monitor)?.json(&check).send()?.error_for_status() {
        // Only an edit can mend this. Any other failure is tried again after a back-off.
        Err(error) if error.code() == Some(422) => Err(error.terminal("Rejected")),
        other => other.map(drop),
    }
}

/// The object stays until this succeeds, so no outage leaves a monitor behind.
fn remove(cx: &Context, monitor: &Monitor) -> Result<Action> {
    let response = request(cx, "DELETE", monitor)?.send()?;
    if response.status != 404 {
        response.error_for_status()?;
    }
    Ok(Action::Done)
}

/// The UID names the monitor, so a request can be repeated, and there is no ID to store or lose.
fn request(cx: &Context, method: &str, monitor: &Monitor) -> Result<http::Request> {
    let url = format!("{}/monitors/{}", cx.config::<Config>().api, monitor.uid());
    // Reading the token subscribes to it: when it is rotated, this runs again.
    Ok(http::Request::new(method, url).bearer(&runtime::secret_text("token")?))
}

#[cfg(test)]
mod tests;
