//! Tells a user that no controller serves the namespace of the resource they created.
//!
//! Each resource is a key, and of its own events only its creation wakes it. Its reconcile looks for
//! the namespace's StatefulSet, and so runs again when that comes or goes.

mod config;
mod mark;

use std::time::Duration;

use pintle_sdk::k8s_openapi::api::apps::v1::StatefulSet;
use pintle_sdk::prelude::*;

use crate::config::Config;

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
    let operators = cx
        .objects(&Kind::of::<StatefulSet>())
        .in_namespace(&config.operator_namespace)
        .labels(&config.operator_selector(namespace)?)
        .metadata_only();
    if !operators.list()?.is_empty() {
        cx.update_status(resource, mark::clear)?;
    } else if operators.live().list()?.is_empty() {
        report(cx, resource, &config.message(namespace))?;
    } else {
        // The cache is behind, and a mark would overwrite what the new operator has said.
        return Ok(Action::RequeueAfter(Duration::from_secs(5)));
    }
    Ok(Action::Done)
}

fn report(cx: &Context, resource: &Object, message: &str) -> Result<()> {
    let mut is_news = false;
    let written = cx.update_status(resource, |status| {
        is_news = !mark::is_set(status);
        mark::set(status, message, resource.generation(), runtime::now());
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
