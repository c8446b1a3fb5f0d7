//! Tells a user that no controller serves the namespace of the resource they created.
//!
//! Each resource is a key, and of its own events only its creation wakes it. Its reconcile looks for
//! the namespace's manager, and so runs again when that comes, goes or moves.

mod config;
mod manager;
mod mark;
#[cfg(test)]
mod tests;

use std::time::Duration;

use pintle_sdk::k8s_openapi::api::apps::v1::StatefulSet;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::config::Config;
use crate::manager::{Manager, Search};

#[controller(schema = include_str!("config.schema.json"))]
fn unmanaged_detector(config: &Config) -> Result<Controller> {
    config.validate()?;
    let resources = EveryKind::new().crd_labels(&config.crd_selector()?).skip(config.skipped_kinds.clone());
    let stateful_sets = Kind::of::<StatefulSet>();
    let operators = Watch::kind(&stateful_sets).in_namespace(&config.operator_namespace);
    Ok(Controller::new()
        .reconcile(Watch::every(resources).metadata_only(), reconcile)
        .filter(Predicate::new("created", is_create))
        .watch(operators.metadata_only())
        .gate([stateful_sets], Predicate::labels_changed())
        .gate([manager::config_connectors(), manager::contexts()], Predicate::generation_changed())
        .needs(Grant::events()))
}

fn is_create(event: &Event) -> bool {
    matches!(event, Event::Create { .. })
}

fn reconcile(cx: &Context, resource: &Object) -> Result<Action> {
    let config = cx.config::<Config>();
    let namespace = resource.namespace();
    if namespace.is_empty() {
        return Ok(Action::Done);
    }
    if matches!(Search::cached(cx, config).find(namespace)?, Manager::Found) {
        cx.update_status(resource, mark::clear)?;
        return Ok(Action::Done);
    }
    // A mark overwrites what a manager has said, so the server must agree that there is none.
    match Search::live(cx, config).find(namespace)? {
        Manager::Found => return Ok(Action::RequeueAfter(Duration::from_secs(5))),
        Manager::Missing => report(cx, resource, &config.message(namespace), |_| true)?,
        Manager::Unknown(error) => {
            runtime::warn(&format!("cannot look everywhere for the manager of {namespace}: {error}"));
            report(cx, resource, &config.message(namespace), |status| !mark::is_judged(status))?;
        }
    }
    Ok(Action::Done)
}

fn report(cx: &Context, resource: &Object, message: &str, may_mark: fn(&Value) -> bool) -> Result<()> {
    let mut is_news = false;
    let written = cx.update_status(resource, |status| {
        is_news = !mark::is_set(status);
        if may_mark(status) {
            mark::set(status, message, resource.generation(), runtime::now());
        }
    });
    match written {
        Ok(true) if is_news => cx.warning(resource, mark::REASON, message),
        Ok(_) => {}
        // An object that is gone is no error, so it is the subresource that was not found.
        Err(error) if error.is("NotFound") => {
            let problem = format!("the CRD of {} has no status subresource", resource.kind());
            return Err(error.context(problem).terminal("NoStatusSubresource"));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
