//! A lifecycle's reconcile: read its source and references, then create or patch its PediaCluster.

mod inputs;
mod ownership;
mod pedia_cluster;
mod redact;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use self::ownership::{RECORD, Record};
use self::pedia_cluster::Rendered;
use crate::api::{Address, PediaClusterLifecycle, pedia_clusters};
use crate::problem::{self, blocked, failed};
use crate::template::{Data, Template};

const CREATED: &str = "Created";
const UPDATING: &str = "Updating";

/// Clusterpedia's own controller leaves this on a lifecycle, and is no longer there to remove it.
const INHERITED_FINALIZER: &str = "clusterpedia.io/pediacluster-lifecycle-controller";

/// What a reconcile has to tell, however far it got.
#[derive(Default)]
struct Findings {
    /// Whether the lifecycle has its PediaCluster.
    created: bool,
    references: Vec<Address>,
    /// The template's fields that a PediaCluster does not get.
    ignored: Vec<String>,
}

pub fn reconcile(cx: &Context, key: &Key) -> Result<Action> {
    let lifecycle = cx.object::<PediaClusterLifecycle>()?;
    let current = cx.objects(&pedia_clusters()).get(&key.name)?;
    if let Some(current) = &current {
        ownership::release_if_orphaned(cx, current)?;
    }
    let Some(lifecycle) = lifecycle else {
        return Ok(Action::Done);
    };
    if lifecycle.deleting() {
        cx.remove_finalizer(&lifecycle, INHERITED_FINALIZER)?;
        return Ok(Action::Done);
    }

    let mut findings = Findings::default();
    let outcome = converge(cx, &lifecycle, current, &mut findings);
    if outcome.as_ref().err().is_none_or(|error| problem::is_news(error, &lifecycle, UPDATING)) {
        report(cx, &lifecycle, &findings, &outcome)?;
    }
    problem::finish(outcome)
}

fn converge(
    cx: &Context,
    lifecycle: &PediaClusterLifecycle,
    mut current: Option<Object>,
    findings: &mut Findings,
) -> Result<()> {
    let claim = |current: &Object| {
        let public = |text: &str| text == lifecycle.name();
        ownership::claim(cx, lifecycle, current).map_err(|error| write_failed(&error, [], public))
    };
    if let Some(current) = &mut current {
        ownership::check(lifecycle, current)?;
        findings.created = true;
        *current = claim(current)?;
    }
    let spec = &lifecycle.spec;
    let template = Template::required("template", &spec.template)?;
    let data = inputs::read(cx, spec, &mut findings.references)?;
    if current.is_none() {
        check_may_create(lifecycle, &data)?;
    }

    let rendered = Rendered::new(&template, &data)?;
    findings.ignored = rendered.ignored(&template, lifecycle.name());
    let public = |text: &str| text == lifecycle.name() || template.mentions(text);
    let stored = write(cx, lifecycle, current.as_ref(), &rendered)
        .map_err(|error| write_failed(&error, rendered.connection(), public))?;
    findings.created = true;
    let stored_spec = stored.field("/spec")?.unwrap_or_default();
    if current.is_none() {
        findings.ignored.extend(rendered.dropped(&stored_spec, &template));
        claim(&stored)?;
    }
    if rendered.has_authentication_from() && stored_spec["authenticationFrom"].is_null() {
        // A newer CRD wakes no key, so this is retried.
        let message = "the server dropped spec.authenticationFrom: upgrade the CRD of PediaCluster";
        return Err(Error::new("FieldDropped", message));
    }
    Ok(())
}

/// Creates the PediaCluster, or patches it if a connection field differs, and returns it as stored.
fn write(
    cx: &Context,
    lifecycle: &PediaClusterLifecycle,
    current: Option<&Object>,
    rendered: &Rendered,
) -> Result<Object> {
    let record = Record::new(lifecycle, current.map_or("", Object::uid), rendered.has_authentication_from());
    let Some(current) = current else {
        let mut object = rendered.object(lifecycle.name());
        object.metadata.owner_references = Some(vec![ownership::reference_to(lifecycle)]);
        object.metadata.annotations.get_or_insert_default().insert(RECORD.into(), record.to_text());
        return cx.create(&object);
    };
    let found = Record::of(current);
    let changes = rendered.changes(&current.field("/spec")?.unwrap_or_default(), found.authentication_from);
    if changes.is_empty() && found == record {
        return Ok(current.clone());
    }
    cx.patch(current, &json!({"metadata": {"annotations": {RECORD: record.to_text()}}, "spec": changes}))
}

fn write_failed<'a>(
    error: &Error,
    values: impl IntoIterator<Item = &'a str>,
    is_public: impl Fn(&str) -> bool,
) -> Error {
    failed("WriteFailed", Error::new(error.reason(), redact::redact(error.message(), values, is_public)))
}

fn check_may_create(lifecycle: &PediaClusterLifecycle, data: &Data) -> Result<()> {
    let condition = Template::required("creationCondition", &lifecycle.spec.creation_condition)?;
    if condition.is_true(data)? {
        return Ok(());
    }
    Err(blocked("WaitCreationCondition", "creationCondition is not true yet"))
}

fn report(cx: &Context, lifecycle: &PediaClusterLifecycle, findings: &Findings, outcome: &Result<()>) -> Result<()> {
    let created = match outcome {
        Err(error) if !findings.created => problem::condition(CREATED, error),
        _ => Condition::new(CREATED, true, "PediaClusterCreated", ""),
    };
    let updating = match outcome {
        Err(error) => problem::condition(UPDATING, error),
        Ok(()) => Condition::new(UPDATING, true, "PediaClusterUpdated", "Its connection fields are current"),
    };
    let conditions = [created, updating].map(|it| it.observing(lifecycle.generation()));
    let now = runtime::now();
    let written = cx.update_status(lifecycle, |status| {
        for condition in &conditions {
            condition.set_in(status, now);
        }
        status["references"] = match findings.references.as_slice() {
            [] => Value::Null,
            references => json!(references),
        };
    })?;
    if written && !findings.ignored.is_empty() {
        let fields = findings.ignored.join(", ");
        let message = format!("These fields of the template have no effect: {fields}");
        cx.warning(lifecycle, "IgnoredField", &message);
    }
    Ok(())
}
