//! Which hub a Work is on.
//!
//! Two hubs may have members, Works and objects of the same names. What tells them apart is the UID of
//! this member's MemberCluster. A hub that was rebuilt or restored is another hub.

use fleet_api::{member, work};
use pintle_sdk::prelude::*;

/// It asks the server. `None`: the hub has no such MemberCluster.
pub fn identify(hub: &Cluster, work: &Object) -> Result<Option<String>> {
    let name = member::of_namespace(work.namespace()).unwrap_or_default();
    let Some(member) = hub.objects(&member::kind()).metadata_only().live().get(name)? else { return Ok(None) };
    let works = hub.objects(&work::kind()).in_namespace(work.namespace()).metadata_only().live();
    match works.get(work.name())? {
        Some(live) if live.uid() == work.uid() => Ok(Some(member.uid().into())),
        _ => Err(Error::new("Conflict", "the Work is no longer on the hub")),
    }
}
