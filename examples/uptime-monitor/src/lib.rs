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
    /// Tells this cluster's monitors from those of others that use the service.
    #[serde(default)]
    cluster: String,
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
    put(cx, &id(cx, monitor), &monitor.spec)?;
    // An earlier version named the monitor by the UID. That one goes only now, so no check is missed.
    if request(cx, "GET", monitor.uid())?.send()?.status != 404 {
        delete(cx, monitor.uid())?;
    }
    Ok(())
}

/// The object stays until this succeeds, so no outage leaves a monitor behind.
fn remove(cx: &Context, monitor: &Monitor) -> Result<Action> {
    delete(cx, &id(cx, monitor))?;
    delete(cx, monitor.uid())?;
    Ok(Action::Done)
}

/// Made of names, so a request can be repeated, and there is no ID to store or lose. The UID would
/// not do: an object that is restored from a backup, or applied again from Git, has a new one.
fn id(cx: &Context, monitor: &Monitor) -> String {
    let id = format!("{}_{}", monitor.namespace(), monitor.name());
    match cx.config::<Config>().cluster.as_str() {
        "" => id,
        cluster => format!("{cluster}_{id}"),
    }
}

fn put(cx: &Context, id: &str, check: &Check) -> Result<()> {
    let found = request(cx, "GET", id)?.send()?;
    if found.status != 404 && found.error_for_status()?.json::<Check>()? == *check {
        return Ok(());
    }
    match request(cx, "PUT", id)?.json(&serde_json::to_value(check)?).send()?.error_for_status() {
        // Only an edit can mend this. Any other failure is tried again after a back-off.
        Err(error) if error.code() == Some(422) => Err(error.terminal("Rejected")),
        other => other.map(drop),
    }
}

fn delete(cx: &Context, id: &str) -> Result<()> {
    let response = request(cx, "DELETE", id)?.send()?;
    if response.status != 404 {
        response.error_for_status()?;
    }
    Ok(())
}

fn request(cx: &Context, method: &str, id: &str) -> Result<http::Request> {
    let url = format!("{}/monitors/{id}", cx.config::<Config>().api);
    // Reading the token subscribes to it: when it is rotated, this runs again.
    Ok(http::Request::new(method, url).bearer(&runtime::secret_text("token")?))
}

#[cfg(test)]
mod tests;
