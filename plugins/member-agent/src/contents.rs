//! What Kubernetes would delete along with a Namespace or a CRD.

use std::collections::BTreeSet;

use fleet_api::{crd_kind, is_made_by_kubernetes, namespace_kind, some_of};
use pintle_sdk::prelude::*;

use crate::inventory::Inventory;

/// The kind that a CRD defines. `None` for any other object.
pub fn defined_kind(object: &Object) -> Option<Kind> {
    let text = |pointer| object.field::<String>(pointer).ok().flatten().unwrap_or_default();
    crd_kind().matches(&object.kind()).then(|| Kind::new(&text("/spec/group"), "", &text("/spec/names/kind")))
}

pub fn can_have_any(object: &Object) -> bool {
    [namespace_kind(), crd_kind()].iter().any(|kind| kind.matches(&object.kind()))
}

/// The objects in a Namespace, or of a CRD, that must not go with it. It asks the server, and fails
/// if there is any place where it cannot look.
pub fn to_spare(container: &Object, inventory: &Inventory) -> Result<Vec<Key>> {
    let member = Cluster::local();
    let mut found = Vec::new();
    if let Some(kind) = defined_kind(container) {
        // One that never got its names has no objects.
        if container.condition("Established").is_none_or(|it| it.status != Some(false)) {
            found.extend(member.objects(&kind).metadata_only().live().list()?);
        }
    } else {
        let stale = member.stale_groups()?;
        if !stale.is_empty() {
            return Err(Error::new(
                "Stale",
                format!("cannot look into it while the API of {} is down", some_of(stale)),
            ));
        }
        let mut kinds = member.kinds()?;
        kinds.retain(|served| served.namespaced);
        let namespaced: BTreeSet<_> = kinds.iter().map(|it| (it.kind.group.as_str(), it.kind.kind.as_str())).collect();
        // Such an object shares the fate of its owners, which are judged in their turn.
        let is_owned_within = |object: &Object| {
            let mut owners = object.owners().iter().map(|it| Kind::from_api_version(&it.api_version, &it.kind));
            !object.owners().is_empty() && owners.all(|it| namespaced.contains(&(&*it.group, &*it.kind)))
        };
        let is_stored = |verbs: &[String]| ["list", "delete"].iter().all(|verb| verbs.iter().any(|it| it == verb));
        for kind in kinds.iter().filter(|served| is_stored(&served.verbs)).map(|served| &served.kind) {
            let objects = member.objects(kind).in_namespace(container.name()).live();
            // A Secret's type tells whether it is generated.
            let objects = if kind.kind == "Secret" { objects } else { objects.metadata_only() };
            let listed = objects.list().context(format!("cannot look for {kind} in it"))?;
            found.extend(listed.into_iter().filter(|object| !is_owned_within(object)));
        }
    }
    let mut spared = Vec::new();
    for object in found {
        if !(object.deleting() || is_made_by_kubernetes(&object)? || inventory.has_created(&object)) {
            spared.push(object.key());
        }
    }
    Ok(spared)
}
