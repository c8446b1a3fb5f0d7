//! One ClusterResourcePlacement: select, schedule, plan each member's Works, roll out, report.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use fleet_api::fields::UNSUPPORTED;
use fleet_api::{placement_kind, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::config::Config;
use crate::fleet::Fleet;
use crate::handover::Handover;
use crate::selection::{self, Fate, Manifests, Selection, any_selects};
use crate::spec::Spec;
use crate::status::{self, Progress, Status};
use crate::targets::{Target, roll_out};
use crate::view::{self, View};
use crate::works::{self, Goal, Removal, Works};
use crate::{incremental, removal, scheduling, unsupported};

const INVALID_NAME: &str = "InvalidName";

pub fn reconcile(cx: &Context, key: &Key, config: &Config) -> Result<Action> {
    runtime::debug("reconciling a placement");
    let placement = match cx.object::<Object>()? {
        Some(placement) if !placement.deleting() => placement,
        deleted => return removal::reconcile(cx, &key.name, deleted.as_ref()),
    };
    cx.add_finalizer(&placement, removal::FINALIZER)?;
    if let Some(action) = incremental::reconcile(cx, &placement, config)? {
        return Ok(action);
    }
    match place(cx, &placement, config) {
        // A refusal comes before any write, so the members stay as they are.
        Err(error)
            if [selection::INVALID, scheduling::INVALID, INVALID_NAME, UNSUPPORTED].contains(&error.reason()) =>
        {
            cx.set_condition(&placement, status::refusal(&error))?;
            Err(error.clone().terminal(error.reason()))
        }
        outcome => outcome,
    }
}

fn place(cx: &Context, placement: &Object, config: &Config) -> Result<Action> {
    works::selector(placement.name()).context("the name must serve as a label's value").terminal(INVALID_NAME)?;
    let spec = Spec::of(placement)?;
    warn_of_ignored_fields(cx, placement, &spec);
    let mut selection = Selection::gather(cx, config, &spec.selectors)?;
    unsupported::refuse_overrides_and_envelopes(cx, placement.name(), &selection)?;
    let manifests = std::mem::take(&mut selection.manifests);
    let crd_uids = selection.crd_uids();
    let goal = Goal::Place {
        placement,
        manifests: &manifests,
        crd_uids: &crd_uids,
        policy: &spec.policy.digest,
        apply: spec.apply,
    };

    let hub = View::cached(cx);
    let fleet = Fleet::read(&hub)?;
    let mut existing = fleet.works_of(&hub, placement.name())?;
    let decision = fleet.decide(&spec.policy, &existing);
    existing.retain(|member, _| fleet.has(member) || decision.members.contains(member));
    for member in &decision.members {
        existing.entry(member.clone()).or_insert_with(|| Works::none(placement.name(), member));
    }

    let mut handover = Handover::new(&hub, &fleet, placement.name());
    let mut targets = BTreeMap::new();
    for (member, works) in existing {
        let removal = (!decision.members.contains(&member)).then(|| removal_from(&works, placement, &spec));
        let plan = match removal {
            Some(removal) => removal::plan(&works, removal, &member, &fleet, &mut handover),
            None => check_writable(&works, &spec, fleet.takes_orders(&member)).and_then(|()| {
                let definitions = LazyCell::new(|| works.definitions());
                let fate_of = |key: &Key, manifest: &Value| {
                    let fate = selection.fate_of(manifest, definitions.as_ref().map_err(Error::clone)?);
                    handover.review(fate, key, &member)
                };
                works.plan(goal, fleet.takes_orders(&member), fate_of)
            }),
        };
        targets.insert(member, Target { works, removal, plan });
    }

    let (held, action) = roll_out(&spec, &decision, &fleet, &targets);
    let due = targets.iter_mut().filter(|(member, _)| !held.contains(*member));
    confirm_deletes(cx, placement, &spec, due)?;

    // No event tells when the server answers again, so this is retried as an error.
    let mut outcome = selection.unanswered.map_or(Ok(()), Err);
    let mut status = Status::new(&spec, versions(&manifests), selection.problems, decision.shortfall);
    for (member, Target { mut works, removal, plan }) in targets {
        let (goal, is_held) = (removal.map_or(goal, Goal::Retire), held.contains(&member));
        let written = plan.and_then(|plan| {
            status.selected.extend(plan.kept.clone().into_iter().filter(|_| removal.is_none()));
            if is_held { works.hold(cx, goal) } else { works.carry_out(cx, goal, plan) }
        });
        status.add(member, removal.is_none(), Progress::of(&works, is_held, written.clone().err()));
        // The agent's upgrade wakes the placement.
        outcome = outcome.and(written.or_else(|error| if error.is(status::TOO_OLD) { Ok(()) } else { Err(error) }));
    }
    let (generation, now) = (placement.generation(), runtime::now());
    cx.update_status(placement, |stored| status.write(stored, generation, now))?;
    outcome.map(|()| action)
}

/// Fails each plan that deletes an object which, by the server's account, is still wanted there.
fn confirm_deletes<'a>(
    cx: &Context,
    placement: &Object,
    spec: &Spec,
    targets: impl Iterator<Item = (&'a String, &'a mut Target)>,
) -> Result<()> {
    let deleting: Vec<_> = targets.filter(|(_, it)| it.plan.as_ref().is_ok_and(|it| !it.deletes.is_empty())).collect();
    if deleting.is_empty() {
        return Ok(());
    }
    let hub = View::live(cx);
    let current = hub.objects(&placement_kind()).get(placement.name())?;
    if current.is_none_or(|it| (it.uid(), it.generation()) != (placement.uid(), placement.generation())) {
        return Err(view::stale());
    }
    let fleet = Fleet::read(&hub)?;
    let mut picked = BTreeSet::new();
    if deleting.iter().any(|(_, target)| target.removal.is_some()) {
        picked = fleet.decide(&spec.policy, &fleet.works_of(&hub, placement.name())?).members;
    }
    let mut handover = Handover::new(&hub, &fleet, placement.name());
    for (member, target) in deleting {
        let mut check = |key: &Key| {
            let stays_picked = target.removal.is_none() || picked.contains(member);
            let is_wanted = (stays_picked && any_selects(&spec.selectors, &hub, key)?)
                || handover.review(Fate::Delete, key, member)? != Fate::Delete;
            if is_wanted || fleet.is_leaving(member) { Err(view::stale()) } else { Ok(()) }
        };
        if let Err(error) = target.plan.iter().flat_map(|plan| &plan.deletes).try_for_each(&mut check) {
            target.plan = Err(error);
        }
    }
    Ok(())
}

/// How the placement leaves a member that is not picked.
fn removal_from(works: &Works, placement: &Object, spec: &Spec) -> Removal {
    let keeps = spec.apply.report_only || works.are_inherited_by(placement);
    works.retired().unwrap_or(if keeps { Removal::Abandon } else { Removal::Delete })
}

fn check_writable(works: &Works, spec: &Spec, takes_orders: bool) -> Result<()> {
    if let Some(work) = works.iter().find(|work| work.deleting()) {
        return Err(Error::new("Terminating", format!("{} is still being deleted", work.key())));
    }
    if spec.apply.report_only && !takes_orders {
        let message = "spec.strategy.applyStrategy.type: the member's agent would ignore ReportDiff. Upgrade it";
        return Err(Error::new(status::TOO_OLD, message));
    }
    Ok(())
}

fn versions(manifests: &Manifests) -> BTreeMap<Key, String> {
    manifests.iter().map(|(key, manifest)| (key.clone(), work::kind_of(manifest).version)).collect()
}

/// Once for each generation.
fn warn_of_ignored_fields(cx: &Context, placement: &Object, spec: &Spec) {
    if !spec.policy.ignored.is_empty() && !status::has_observed(placement) {
        let fields = Vec::from_iter(spec.policy.ignored.iter().copied()).join(", ");
        cx.warning(
            placement,
            "IgnoredFields",
            &format!("These fields have no effect with this placementType: {fields}"),
        );
    }
}
