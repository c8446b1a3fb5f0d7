//! A running commentary for people: each event, verdict, write and result as one line that stands alone.
//!
//! The lines name objects and never quote them, though a plugin's own words in an error or an Event may.
//! While their level is off, nothing in them is evaluated.

use std::{sync::Arc, time::Duration};

use pintle_core::{
    ApiError, Event, Key, Object,
    request::{Notice, Outcome, Write},
};
use pintle_runtime::{
    fault::Fault,
    keys::{EventKind, Next},
};
use smol_str::SmolStr;
use tracing::debug;

use crate::plugin::HookCall;

/// The target of these lines. Each is within a span that has the field `controller`.
pub const TARGET: &str = "pintle::activity";

/// For a line outside a reconcile or a hook, whose span would name the object.
macro_rules! about {
    ($key:expr, $($message:tt)+) => {
        debug!(target: TARGET, kind = $key.kind.as_str(), namespace = $key.namespace.as_str(), name = $key.name.as_str(), $($message)+)
    };
}

pub(crate) fn heard(cluster: &SmolStr, event: &Event) {
    about!(Key::of(cluster, event.object()), "received {}", describe(cluster, event));
}

pub(crate) fn judged(predicate: &str, cluster: &SmolStr, event: &Event, verdict: &Result<bool, Fault>) {
    let verdict = match verdict {
        Ok(true) => "passed",
        Ok(false) => "refused",
        Err(_) => "failed, and so passed",
    };
    about!(Key::of(cluster, event.object()), "predicate {predicate} {verdict} {}", describe(cluster, event));
}

pub(crate) fn wrote(write: &Write, result: &Result<Option<Arc<Object>>, ApiError>) {
    debug!(target: TARGET, "{}", describe_write(write, result));
}

pub(crate) fn reconciled(key: &Key, result: &Result<Outcome, Fault>, next: Next, took: Duration) {
    debug!(target: TARGET, "reconciled {key} in {took:.1?}: {}", describe_end(result, next));
}

pub(crate) fn hooked(HookCall { object, role, request, result, .. }: &HookCall) {
    debug!(target: TARGET, "{role} {object}, {request}: {}", result.name());
}

pub(crate) fn recorded(Notice { regarding, warning, reason, message, .. }: &Notice) {
    let level = if *warning { "Warning" } else { "Normal" };
    debug!(target: TARGET, "Event for {}: {level} {reason:.128}: {message:.1024}", regarding.key());
}

fn describe(cluster: &SmolStr, event: &Event) -> String {
    format!("{} of {}", EventKind::of(event), Key::of(cluster, event.object()))
}

fn describe_write(write: &Write, result: &Result<Option<Arc<Object>>, ApiError>) -> String {
    let mut object = write.target.key();
    if let (true, Ok(Some(stored))) = (object.name.is_empty(), result) {
        object.name = stored.name().into();
    }
    let verb = write.verb.name();
    let part = match write.target.subresource.as_str() {
        "" => String::new(),
        subresource => format!("{subresource} of "),
    };
    let outcome = match result {
        Ok(_) => "ok".into(),
        // The server's message may quote the body.
        Err(error) if error.code != 0 => format!("{} ({})", error.reason, error.code),
        Err(error) => error.to_string(),
    };
    format!("{verb} {part}{object}{}: {outcome}", if write.options.dry_run { " as a dry run" } else { "" })
}

fn describe_end(result: &Result<Outcome, Fault>, next: Next) -> String {
    let failure = match result {
        Ok(Outcome::Done) => return "done".into(),
        Ok(Outcome::RequeueAfter(delay)) => return format!("done, and again in {delay:?}"),
        Ok(Outcome::Error { failure, .. } | Outcome::Terminal(failure)) => failure.to_string(),
        Err(fault) => fault.to_string(),
    };
    match next {
        Next::Retry(delay) => format!("failed, with a retry in {delay:?}: {failure}"),
        _ => format!("failed, with no retry: {failure}"),
    }
}
