//! A policy's reconcile: validate it, then keep one lifecycle for each source that it selects.

mod plan;
mod validate;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::json;

use self::plan::{Existing, Holder, Plan};
use self::validate::Valid;
use crate::api::{Address, ClusterImportPolicy, LifecycleSpec, PediaClusterLifecycle};
use crate::problem::{self, blocked, failed};
use crate::template::Data;

const VALIDATED: &str = "Validated";
const RECONCILING: &str = "Reconciling";

/// The annotation by which [`Context::children`] knows an owner's children.
const OWNER_KEY: &str = "pintle.dev/owner-key";

/// How many troubled sources a condition names.
const NAMED_PROBLEMS: usize = 5;

pub fn reconcile(cx: &Context, policy: &ClusterImportPolicy) -> Result<Action> {
    if policy.deleting() {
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
    let plan = Plan::new(claims, &holders(policy, &all)?);
    take_over(cx, policy, &all, &plan).map_err(|error| failed("WriteFailed", error))?;

    let mut lifecycles = cx.children(policy);
    for name in &plan.kept {
        lifecycles.keep(Key::of::<PediaClusterLifecycle>("", name));
    }
    for (name, source) in plan.wanted {
        lifecycles.add(PediaClusterLifecycle {
            metadata: named("", &name),
            spec: LifecycleSpec { source, ..valid.lifecycle.clone() },
            status: None,
        });
    }
    lifecycles.sync().map_err(|error| failed("WriteFailed", error))?;
    summarize(&plan.problems)
}

/// `None` for an object that the policy does not select.
fn lifecycle_name(valid: &Valid, source: &Object) -> Result<Option<String>> {
    let data = Data::of(source)?;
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
    let owner_key = owner_key(policy);
    let entry = |lifecycle: &Object| {
        let source = lifecycle.field("/spec/source")?.unwrap_or_default();
        let ours = lifecycle.annotation(OWNER_KEY) == Some(&owner_key) || is_inherited(policy, lifecycle);
        Ok((lifecycle.name().into(), Holder { source, ours }))
    };
    lifecycles.iter().map(entry).collect()
}

fn owner_key(policy: &ClusterImportPolicy) -> String {
    let Key { group, kind, name, .. } = policy.key();
    format!("/{group}/{kind}//{name}")
}

/// Whether Clusterpedia's own controller made it for this policy.
fn is_inherited(policy: &ClusterImportPolicy, lifecycle: &Object) -> bool {
    lifecycle.annotation(OWNER_KEY).is_none() && lifecycle.owners().iter().any(|owner| owner.uid == policy.uid())
}

/// Makes children of the inherited lifecycles. To make them anew would cost their PediaClusters, and
/// all that was synced from those.
fn take_over(cx: &Context, policy: &ClusterImportPolicy, lifecycles: &[Object], plan: &Plan) -> Result<()> {
    let mark = json!({"metadata": {"annotations": {OWNER_KEY: owner_key(policy)}}});
    for lifecycle in lifecycles.iter().filter(|it| is_inherited(policy, it) && !it.deleting()) {
        if plan.wanted.contains_key(lifecycle.name()) {
            cx.patch(lifecycle, &mark)?;
        } else if !plan.kept.contains(lifecycle.name()) {
            cx.delete(lifecycle)?;
        }
    }
    Ok(())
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
