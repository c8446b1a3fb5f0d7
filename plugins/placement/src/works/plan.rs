//! Working out what one member's Works should be, and writing that. [`packing`] says why the order of
//! the writes matters.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::apply_strategy::{self, ApplyStrategy, is_report_only};
use fleet_api::{member, orders, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use super::current::{CRD_UIDS, ORIGIN, PARENT, POLICY, RETIRED, Removal, Works, name};
use super::packing::{self, Layout};
use crate::selection::{CrdUids, Fate, Manifests};

/// Annotations to set, or with `None` to remove.
type Marks = BTreeMap<&'static str, Option<String>>;

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Place {
        placement: &'a Object,
        manifests: &'a Manifests,
        crd_uids: &'a CrdUids,
        policy: &'a str,
        apply: ApplyStrategy,
    },
    Retire(Removal),
}

/// It names objects and holds none, so there is room for the plans of a whole fleet.
#[derive(Default)]
pub struct Plan {
    /// The Works to write, by number.
    drafts: BTreeMap<u32, Draft>,
    /// The objects that stay although the goal lacks them, with their versions.
    pub kept: BTreeMap<Key, String>,
    /// Whether the agent would write or delete something. Else the plan only keeps the books.
    pub changes_member: bool,
    /// The objects that the plan newly orders to be deleted.
    pub deletes: Vec<Key>,
}

struct Draft {
    /// `None` deletes the Work.
    objects: Option<Vec<Key>>,
    marks: Marks,
    /// Whether an object moves from here to a higher Work.
    gives_away: bool,
}

impl Plan {
    /// For edits that are written apart from it. It only tells the rollout whether there are any.
    pub fn of_edits(changes_member: bool) -> Self {
        Self { changes_member, ..Self::default() }
    }
}

impl<'a> Goal<'a> {
    fn manifests(self) -> &'a Manifests {
        static NONE: Manifests = Manifests::new();
        match self {
            Self::Place { manifests, .. } => manifests,
            Self::Retire(_) => &NONE,
        }
    }
}

impl Works {
    /// `fate_of` judges each object that the Works hold and the goal lacks.
    pub fn plan(
        &self,
        goal: Goal,
        takes_orders: bool,
        mut fate_of: impl FnMut(&Key, &Value) -> Result<Fate>,
    ) -> Result<Plan> {
        let (stored, selected) = (self.stored()?, goal.manifests());
        let (report_only, inherited) = match goal {
            Goal::Place { placement, apply, .. } => (apply.report_only, self.are_inherited_by(placement)),
            Goal::Retire(_) => (self.are_report_only(), false),
        };
        let gives_orders = !(report_only || inherited || self.are_report_only());

        let mut plan = Plan::default();
        let mut wanted: BTreeMap<Key, &Value> = selected.iter().map(|(key, it)| (key.clone(), it)).collect();
        let mut ordered = BTreeMap::new();
        for (number, manifests) in &stored {
            let mut orders = if report_only { BTreeSet::new() } else { orders::pending(&self.by_number[number]) };
            let mut bytes: usize = orders.iter().map(orders::size).sum();
            for (key, manifest) in manifests.iter().filter(|(key, _)| !selected.contains_key(key)) {
                let stays = match fate_of(key, manifest)? {
                    Fate::Keep => true,
                    Fate::Delete if gives_orders => {
                        // What does not fit waits for the agent to carry out the rest.
                        bytes += orders::size(key);
                        if bytes <= orders::MAX_BYTES {
                            orders.insert(key.clone());
                            plan.deletes.push(key.clone());
                        }
                        bytes > orders::MAX_BYTES
                    }
                    Fate::Delete | Fate::Release => !takes_orders && !report_only,
                };
                if stays {
                    plan.kept.insert(key.clone(), work::kind_of(manifest).version);
                    wanted.insert(key.clone(), manifest);
                }
            }
            ordered.insert(*number, orders);
        }

        let mut sizes: Vec<_> = wanted.iter().map(|(key, manifest)| (key, packing::stored_size(manifest))).collect();
        sizes.sort_by_cached_key(|&(key, _)| work::apply_order(key));
        let keys = |manifests: &Vec<(Key, Value)>| manifests.iter().map(|(key, _)| key.clone()).collect();
        let before: Layout = stored.iter().map(|(&number, manifests)| (number, keys(manifests))).collect();
        let mut after = packing::pack(&before, &sizes);
        if matches!(goal, Goal::Retire(_)) {
            after.retain(|_, objects| !objects.is_empty());
        }

        let mut marks = marks_for(goal, inherited && !plan.kept.is_empty());
        if let Goal::Place { crd_uids, .. } = goal {
            marks.insert(CRD_UIDS, self.crd_uids_mark(crd_uids, &plan));
        }
        for number in before.keys().chain(after.keys()).copied().collect::<BTreeSet<_>>() {
            let (old, had) = (self.by_number.get(&number), stored.get(&number).map_or(&[][..], Vec::as_slice));
            let mut orders = ordered.remove(&number).unwrap_or_default();
            orders.retain(|key| !wanted.contains_key(key));
            let objects = after.get(&number).cloned().or((!orders.is_empty()).then(Vec::new));
            let gets = objects.as_deref().unwrap_or_default();
            let mut marks = marks.clone();
            marks.insert(orders::ANNOTATION, old.and_then(|old| orders::annotation(old.uid(), &orders)));
            if let Goal::Retire(removal) = goal {
                marks.insert(RETIRED, Some(removal.mark(old.map_or("", Object::uid))));
            }

            let is_same = had.iter().map(|(_, manifest)| manifest).eq(gets.iter().map(|key| wanted[key]));
            plan.changes_member |= !is_same || old.is_some_and(|old| is_report_only(old) != report_only);
            if !(is_same && objects.is_some() && old.is_some_and(|old| has_marks(old, &marks))) {
                let gives_away = had.iter().any(|(key, _)| wanted.contains_key(key) && !gets.contains(key));
                plan.drafts.insert(number, Draft { objects, marks, gives_away });
            }
        }
        Ok(plan)
    }

    pub fn carry_out(&mut self, hub: &Cluster, goal: Goal, plan: Plan) -> Result<()> {
        let mut kept = Manifests::new();
        if !plan.drafts.is_empty() && !plan.kept.is_empty() {
            kept.extend(self.stored()?.into_values().flatten().filter(|(key, _)| plan.kept.contains_key(key)));
        }
        let manifest = |key| goal.manifests().get(key).or(kept.get(key));
        let mut outcome = Ok(());
        for (&number, draft) in plan.drafts.iter().rev() {
            if outcome.is_err() && draft.gives_away {
                continue;
            }
            let written = match &draft.objects {
                Some(keys) => self.write(hub, number, Some(keys.iter().filter_map(manifest).collect()), &draft.marks),
                None => self.remove(hub, number),
            };
            outcome = outcome.and(written.context(self.key(number)));
        }
        outcome
    }

    /// For a member that the rollout holds back: its objects stay as they are. The Works only record
    /// that it is still picked, and lose the orders that are carried out or no longer meant.
    pub fn hold(&mut self, hub: &Cluster, goal: Goal) -> Result<()> {
        let Goal::Place { placement, manifests, .. } = goal else { return Ok(()) };
        let mut marks = marks_for(goal, self.are_inherited_by(placement));
        marks.retain(|name, _| [POLICY, ORIGIN].contains(name));
        for (number, work) in self.by_number.clone() {
            let mut orders = orders::pending(&work);
            orders.retain(|key| !manifests.contains_key(key));
            marks.insert(orders::ANNOTATION, orders::annotation(work.uid(), &orders));
            if !has_marks(&work, &marks) {
                self.write(hub, number, None, &marks).context(work.key())?;
            }
        }
        Ok(())
    }

    /// A kind with kept objects goes on naming the CRD that those came from.
    fn crd_uids_mark(&self, present: &CrdUids, plan: &Plan) -> Option<String> {
        let kept: BTreeSet<_> = plan.kept.keys().map(|key| key.kind().to_string()).collect();
        let mut uids = present.clone();
        for (kind, uid) in self.crd_uids() {
            if kept.contains(&kind) || present.get(&kind).is_some_and(String::is_empty) {
                uids.insert(kind, uid);
            }
        }
        uids.retain(|_, uid| !uid.is_empty());
        (!uids.is_empty()).then(|| json!(uids).to_string())
    }

    fn key(&self, number: u32) -> Key {
        Key::new(&work::kind(), &member::namespace_of(&self.member), &name(&self.placement, number))
    }

    fn stored(&self) -> Result<BTreeMap<u32, Vec<(Key, Value)>>> {
        let keyed = |manifests: Vec<Value>| manifests.into_iter().map(|it| (work::key_of(&it), it)).collect();
        self.by_number.iter().map(|(&number, work)| Ok((number, keyed(work::manifests(work)?)))).collect()
    }

    /// Without manifests, those that the Work has stay.
    fn write(&mut self, hub: &Cluster, number: u32, manifests: Option<Vec<&Value>>, marks: &Marks) -> Result<()> {
        let (old, key) = (self.by_number.get(&number), self.key(number));
        let mut body = old.map_or(Ok(json!({})), Object::to_value)?;
        let mut annotations = old.map(|old| old.annotations().clone()).unwrap_or_default();
        annotations.retain(|name, _| !marks.contains_key(name.as_str()));
        annotations.extend(marks.iter().filter_map(|(&name, value)| Some((name.into(), value.clone()?))));
        body["metadata"]["name"] = json!(key.name);
        body["metadata"]["labels"][PARENT] = json!(self.placement);
        body["metadata"]["annotations"] = json!(annotations);
        if let Some(manifests) = manifests {
            body["spec"]["workload"]["manifests"] = json!(manifests);
        }
        let written = match old {
            Some(old) => hub.write(old).if_version(old.resource_version()).update(&body)?,
            None => hub.write_to(&work::kind(), &key.namespace, &key.name).create(&body)?,
        };
        self.insert(number, written);
        Ok(())
    }

    fn remove(&mut self, hub: &Cluster, number: u32) -> Result<()> {
        let work = &self.by_number[&number];
        if !work.deleting() {
            hub.write(work).if_version(work.resource_version()).reason("it has no objects and no orders").delete()?;
        }
        self.by_number.remove(&number);
        Ok(())
    }
}

/// Works that still hold `inherited` objects do not get the placement's UID.
fn marks_for(goal: Goal, inherited: bool) -> Marks {
    match goal {
        Goal::Place { placement, policy, apply, .. } => Marks::from([
            (POLICY, Some(policy.into())),
            (ORIGIN, Some(if inherited { "unknown" } else { placement.uid() }.into())),
            (apply_strategy::ANNOTATION, Some(apply.annotation())),
            (RETIRED, None),
        ]),
        Goal::Retire(_) => Marks::new(),
    }
}

fn has_marks(work: &Object, marks: &Marks) -> bool {
    marks.iter().all(|(name, value)| work.annotation(name) == value.as_deref())
}
