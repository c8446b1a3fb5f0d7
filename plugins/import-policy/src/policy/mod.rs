//! A policy's reconcile: validate it, then keep one lifecycle for each source that it selects.

mod plan;
mod validate;

use std::time::Duration;

use pintle_sdk::OwnerReference;
use pintle_sdk::k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use pintle_sdk::prelude::*;

use self::plan::{Existing, Holder, Plan};
use self::validate::Valid;
use crate::api::{Address, ClusterImportPolicy, LifecycleSpec, PediaClusterLifecycle};
use crate::problem::{self, blocked, failed};
use crate::template::Data;

const VALIDATED: &str = "Validated";
const RECONCILING: &str = "Reconciling";

/// The annotation by which [`Context::children`] knows an owner's children.
const OWNER_KEY: &str = "pintle.dev/owner-key";

/// Clusterpedia's own controller leaves this on a policy, and is no longer there to remove it.
const INHERITED_FINALIZER: &str = "clusterpedia.io/cluster-import-policy-controller";

/// How long a restored lifecycle waits for its source, which the same restore may still bring back.
const RESTORE_GRACE: Duration = Duration::from_secs(600);

/// How many troubled sources a condition names.
const NAMED_PROBLEMS: usize = 5;

pub fn reconcile(cx: &Context, policy: &ClusterImportPolicy) -> Result<Action> {
    if policy.deleting() {
        cx.remove_finalizer(policy, INHERITED_FINALIZER)?;
        return Ok(Action::Done);
    }
    let (validated, outcome, ignored) = match validate::validate(cx, &policy.spec) {
        Ok(valid) => {
            let validated = Condition::new(VALIDATED, true, "Success", "");
            (validated, sync(cx, policy, &valid), valid.ignored)
        }
        Err(error) => (problem::condition(VALIDATED, &error), Err(error), Vec::new()),
    };
    let reconciling = match &outcome {
        Ok(()) => Condition::new(RECONCILING, true, "Success", "Each selected source has its lifecycle"),
        Err(error) if !problem::is_news(error, policy, RECONCILING) => return Err(error.clone()),
        Err(error) => problem::condition(RECONCILING, error),
    };
    if cx.set_conditions(policy, &[validated, reconciling])? {
        if let Err(error) = &outcome {
            cx.warning(policy, error.reason(), error.message());
        }
        for message in ignored {
            cx.warning(policy, "IgnoredField", &message);
        }
    }
    problem::finish(outcome)
}

fn sync(cx: &Context, policy: &ClusterImportPolicy, valid: &Valid) -> Result<()> {
    let sources = cx.objects(&valid.source_kind).list();
    let sources = sources.map_err(|error| failed("ReadFailed", error))?;
    let claims = sources.iter().filter_map(|source| {
        let name = lifecycle_name(valid, source).transpose()?;
        let address = Address {
            namespace: source.namespace().into(),
            name: source.name().into(),
            ..valid.lifecycle.source.clone()
        };
        Some((address, name))
    });
    // Every policy's, since they all draw on one set of names.
    let all = cx.objects(&Kind::of::<PediaClusterLifecycle>()).list()?;
    let existing = holders(policy, &all)?;
    let mut plan = Plan::new(claims, &existing);
    if let Some(wait) = plan.kept.iter().filter_map(|name| existing[name].grace).min() {
        cx.enqueue_after(cx.key(), wait)?;
    }

    let mut lifecycles = cx.children(policy);
    // The host prunes only what it has adopted, so one of Clusterpedia's is wanted once, as it is.
    for inherited in all.iter().filter(|it| is_inherited(policy, it) && !it.deleting() && !plan.retains(it.name())) {
        lifecycles.add(lifecycle(inherited.name(), inherited.field("/spec")?.unwrap_or_default()));
    }
    for name in &plan.kept {
        lifecycles.keep(Key::of::<PediaClusterLifecycle>("", name));
    }
    for (name, source) in plan.wanted {
        lifecycles.add(lifecycle(&name, LifecycleSpec { source, ..valid.lifecycle.clone() }));
    }
    for foreign in lifecycles.sync().map_err(|error| failed("WriteFailed", error))?.foreign {
        plan.problems.push(blocked("NameConflict", format!("the lifecycle {} has another owner", foreign.name())));
    }
    summarize(&plan.problems)
}

fn lifecycle(name: &str, spec: LifecycleSpec) -> PediaClusterLifecycle {
    PediaClusterLifecycle { metadata: named("", name), spec, status: None }
}

/// `None` for an object that the policy does not select.
fn lifecycle_name(valid: &Valid, source: &Object) -> Result<Option<String>> {
    let data = Data::of(source);
    if let Some(selector) = &valid.selector
        && !selector.is_true(&data)?
    {
        return Ok(None);
    }
    let name = valid.name.render(&data)?.trim().to_owned();
    if !is_dns_subdomain(&name) {
        // What it gave may come from a Secret.
        let message = "nameTemplate must give up to 253 lower-case letters, digits, '-' and '.', \
                       with a letter or digit at each end";
        return Err(blocked("TemplateError", message));
    }
    Ok(Some(name))
}

fn is_dns_subdomain(name: &str) -> bool {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_label = |part: &str| !part.is_empty() && part.bytes().all(allowed) && part.trim_matches('-') == part;
    name.len() <= 253 && name.split('.').all(is_label)
}

fn holders(policy: &ClusterImportPolicy, lifecycles: &[Object]) -> Result<Existing> {
    let Key { group, kind, name, .. } = policy.key();
    let owner_key = format!("/{group}/{kind}//{name}");
    let entry = |lifecycle: &Object| {
        let source = lifecycle.field("/spec/source")?.unwrap_or_default();
        let is_marked = lifecycle.annotation(OWNER_KEY) == Some(&owner_key);
        // A restore keeps the marks, and drops the owner reference.
        let grace = if is_marked && lifecycle.owners().is_empty() { grace_left(lifecycle)? } else { None };
        Ok((lifecycle.name().into(), Holder { source, ours: is_marked || is_inherited(policy, lifecycle), grace }))
    };
    lifecycles.iter().map(entry).collect()
}

/// Whether Clusterpedia's own controller made it for this policy, and the host has yet to adopt it.
fn is_inherited(policy: &ClusterImportPolicy, lifecycle: &Object) -> bool {
    let is_policy = |owner: &OwnerReference| owner.uid == policy.uid() && owner.controller == Some(true);
    lifecycle.annotation(OWNER_KEY).is_none() && lifecycle.owners().iter().any(is_policy)
}

fn grace_left(restored: &Object) -> Result<Option<Duration>> {
    let Some(Time(created)) = restored.field("/metadata/creationTimestamp")? else { return Ok(None) };
    let age = Duration::try_from(runtime::now().duration_since(created)).unwrap_or_default();
    Ok(RESTORE_GRACE.checked_sub(age).filter(|left| !left.is_zero()))
}

fn summarize(problems: &[Error]) -> Result<()> {
    let Some(first) = problems.first() else {
        return Ok(());
    };
    let named = problems.iter().take(NAMED_PROBLEMS).map(Error::message);
    let mut message = named.collect::<Vec<_>>().join("; ");
    if problems.len() > NAMED_PROBLEMS {
        message += &format!("; and {} more", problems.len() - NAMED_PROBLEMS);
    }
    Err(blocked(first.reason(), message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifecycles_name_is_a_dns_subdomain() {
        for name in ["a", "capi-fleet-1", "eu.west-1", &"a".repeat(253)] {
            assert!(is_dns_subdomain(name), "{name}");
        }
        for name in ["", "capi-", "-a", "A", "a_b", "a/b", "a..b", "a.-b", &"a".repeat(254)] {
            assert!(!is_dns_subdomain(name), "{name}");
        }
    }
}
