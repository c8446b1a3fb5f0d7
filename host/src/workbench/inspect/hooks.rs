//! From a description to the entries of `spec.admission` and `spec.conversion` that its hooks need.

use std::collections::{BTreeMap, BTreeSet};

use pintle_core::{
    HookRole, KindRef,
    description::Description,
    manifest::{AdmissionRule, Operation},
};
use smol_str::SmolStr;

use super::grants::plural_of;
use crate::workbench::crds::CrdFile;

pub fn needed_by(
    description: &Description,
    crds: &[CrdFile],
    notes: &mut Vec<String>,
) -> (Vec<AdmissionRule>, Vec<SmolStr>) {
    let (mut admission, mut conversion) = (BTreeMap::new(), BTreeSet::new());
    for hook in &description.hooks {
        let kind = KindRef::new(&hook.kind.group, "", &hook.kind.kind);
        let (plural, doubt) = plural_of(&kind, crds.iter().find(|crd| crd.defines(&kind)));
        notes.extend(doubt.filter(|doubt| !notes.contains(doubt)));
        if hook.role == HookRole::Convert {
            conversion.insert(format!("{plural}.{}", kind.group).into());
            continue;
        }
        let rule = AdmissionRule::new(kind.group.clone(), plural.clone(), &[Operation::Create, Operation::Update]);
        admission.entry((kind.group, plural)).or_insert(rule).mutate |= hook.role == HookRole::Mutate;
    }
    notes.extend(
        (!admission.is_empty()).then(|| "Add DELETE to admission's operations if a hook judges deletes.".into()),
    );
    (admission.into_values().collect(), conversion.into_iter().collect())
}
