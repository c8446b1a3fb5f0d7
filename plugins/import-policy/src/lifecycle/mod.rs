//! A lifecycle's reconcile: read its source and references, then create or patch its PediaCluster.

mod inputs;
mod pedia_cluster;
mod redact;

use pintle_sdk::OwnerReference;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use self::pedia_cluster::Rendered;
use crate::api::{Address, PediaClusterLifecycle, pedia_clusters};
use crate::problem::{self, blocked, failed};
use crate::template::{Data, Template};

const CREATED: &str = "Created";
const UPDATING: &str = "Updating";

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
    if let Some(current) = &current
        && remove_if_left_over(cx, current, lifecycle.as_ref())?
    {
        return Ok(Action::Done);
    }
    let Some(lifecycle) = lifecycle.filter(|it| !it.deleting()) else {
        return Ok(Action::Done);
    };

    let mut findings = Findings::default();
    let outcome = converge(cx, &lifecycle, current.as_ref(), &mut findings);
    if outcome.as_ref().err().is_none_or(|error| problem::is_news(error, &lifecycle, UPDATING)) {
        report(cx, &lifecycle, &findings, &outcome)?;
    }
    problem::finish(outcome)
}

fn converge(
    cx: &Context,
    lifecycle: &PediaClusterLifecycle,
    current: Option<&Object>,
    findings: &mut Findings,
) -> Result<()> {
    if let Some(current) = current {
        check_is_ours(lifecycle, current)?;
        findings.created = true;
    }
    let spec = &lifecycle.spec;
    let template = Template::required("template", &spec.template)?;
    let data = inputs::read(cx, spec, &mut findings.references)?;
    if current.is_none() {
        check_may_create(lifecycle, &data)?;
    }

    let rendered = Rendered::new(&template, &data)?;
    findings.ignored = rendered.ignored(&template, lifecycle.name());
    let written = match current {
        Some(current) => match rendered.patch(&current.field("/spec")?.unwrap_or_default()) {
            Some(patch) => cx.patch(current, &patch),
            None => return Ok(()),
        },
        None => cx.create(&rendered.object(lifecycle)?),
    };
    written.map_err(|error| {
        let public = |text: &str| text == lifecycle.name() || template.mentions(text);
        let message = redact::redact(error.message(), rendered.connection(), public);
        failed("WriteFailed", Error::new(error.reason(), message))
    })?;
    findings.created = true;
    Ok(())
}

fn check_is_ours(lifecycle: &PediaClusterLifecycle, current: &Object) -> Result<()> {
    let name = current.name();
    if current.deleting() {
        let message = format!("the PediaCluster {name} must finish terminating first");
        return Err(blocked("PediaClusterTerminating", message));
    }
    if current.owners().iter().all(|owner| owner.uid != lifecycle.uid()) {
        let message = format!(
            "the PediaCluster {name} is not this lifecycle's, and is left alone: \
             delete it, or add the lifecycle to its ownerReferences"
        );
        return Err(blocked("NameConflict", message));
    }
    Ok(())
}

fn check_may_create(lifecycle: &PediaClusterLifecycle, data: &Data) -> Result<()> {
    let condition = Template::required("creationCondition", &lifecycle.spec.creation_condition)?;
    if condition.is_true(data)? {
        return Ok(());
    }
    Err(blocked("WaitCreationCondition", "creationCondition is not true yet"))
}

/// Deletes a PediaCluster whose only owner was an earlier lifecycle of its name. The garbage
/// collector would too, but it takes up to 30 s to learn of new kinds, and these are credentials.
fn remove_if_left_over(cx: &Context, current: &Object, lifecycle: Option<&PediaClusterLifecycle>) -> Result<bool> {
    let kind = Kind::of::<PediaClusterLifecycle>();
    let is_namesake = |owner: &OwnerReference| {
        owner.name == current.name() && Kind::from_api_version(&owner.api_version, &owner.kind) == kind
    };
    let [owner] = current.owners() else {
        return Ok(false);
    };
    if current.deleting() || !is_namesake(owner) || lifecycle.is_some_and(|it| it.uid() == owner.uid) {
        return Ok(false);
    }
    let live = cx.objects(&kind).metadata_only().live().get(current.name())?;
    if live.is_some_and(|it| it.uid() == owner.uid) {
        return Ok(false);
    }
    // The version guards one that has since been orphaned on purpose.
    match cx.write(current).if_version(current.resource_version()).delete() {
        Err(error) if !error.is("NotFound") => Err(error),
        _ => Ok(true),
    }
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
