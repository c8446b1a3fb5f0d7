//! Objects that go with their CRD.
//!
//! Removing a CRD from the hub says nothing of the members, unless they got that very CRD from there.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::{crd_kind, is_uninstalled, work};
use pintle_sdk::ServedKind;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

/// The UID of each custom kind's CRD. It is empty if it could not be read.
pub type CrdUids = BTreeMap<String, String>;

/// What one member's Works say of CRDs.
#[derive(Default)]
pub struct Definitions {
    /// The kinds whose CRD they hold.
    pub placed: BTreeSet<Kind>,
    /// Of the CRDs that their objects had on the hub.
    pub uids: CrdUids,
}

#[derive(Clone)]
pub(super) enum Installation {
    BuiltIn,
    Crd {
        uid: String,
    },
    /// Its CRD is gone or going.
    Removed,
    /// Discovery lacks it, and it may come back.
    NotServed,
}

/// `None` unless the manifest is a CRD's.
pub fn kind_defined_by(manifest: &Value) -> Option<Kind> {
    let spec = crd_kind().matches(&work::kind_of(manifest)).then(|| &manifest["spec"])?;
    Some(Kind::new(spec["group"].as_str()?, "", spec["names"]["kind"].as_str()?))
}

pub(super) fn uids(hub: &Cluster, kinds: &BTreeSet<Kind>) -> CrdUids {
    let uid = |kind: &Kind| -> Result<Option<String>> {
        let Some(name) = served(hub, kind)?.as_ref().and_then(crd_name) else { return Ok(None) };
        let crd = hub.objects(&crd_kind()).metadata_only().get(&name)?;
        Ok(Some(crd.map(|crd| crd.uid().into()).unwrap_or_default()))
    };
    kinds.iter().filter_map(|kind| Some((kind.to_string(), uid(kind).unwrap_or(Some(String::new()))?))).collect()
}

pub(super) fn installation(hub: &Cluster, kind: &Kind) -> Result<Installation> {
    let Some(served) = served(hub, kind)? else {
        let is_removed = is_uninstalled(hub, kind).unwrap_or(false);
        return Ok(if is_removed { Installation::Removed } else { Installation::NotServed });
    };
    let Some(name) = crd_name(&served) else { return Ok(Installation::BuiltIn) };
    // Live, since the cache may see the objects go before it sees their CRD do so.
    let crd = hub.objects(&crd_kind()).metadata_only().live().get(&name)?.filter(|crd| !crd.deleting());
    Ok(crd.map_or(Installation::Removed, |crd| Installation::Crd { uid: crd.uid().into() }))
}

fn served(hub: &Cluster, kind: &Kind) -> Result<Option<ServedKind>> {
    Ok(hub.kinds_in(&kind.group)?.into_iter().find(|served| served.kind.kind == kind.kind))
}

fn crd_name(served: &ServedKind) -> Option<String> {
    served.crd_labels.is_some().then(|| format!("{}.{}", served.plural, served.kind.group))
}
