//! From the resource names in a policy to the kinds that the server offers.

use pintle_sdk::prelude::*;

use crate::api::qualified;
use crate::problem::blocked;

pub struct Served {
    pub kind: Kind,
    pub namespaced: bool,
}

/// The resource in the version that the server prefers among `versions`, or among all if there are
/// none. The key runs again when the group's kinds change.
pub fn resolve(cluster: &Cluster, group: &str, resource: &str, versions: &[String]) -> Result<Served> {
    let name = qualified(group, resource);
    let unknown = |problem: String| blocked("UnknownKind", problem);
    let kinds = cluster.kinds_in(group)?;
    let Some(served) = kinds.iter().find(|served| served.plural == resource) else {
        let meant = kinds
            .iter()
            .find(|served| [&served.kind.kind, &served.plural].iter().any(|it| it.eq_ignore_ascii_case(resource)));
        return Err(unknown(match meant {
            Some(meant) => format!("the server has no resource {name}: write {}", meant.plural),
            None => format!("the server has no resource {name}: waiting for it to be served"),
        }));
    };
    let acceptable = |version: &&String| versions.is_empty() || versions.contains(version);
    let Some(version) = served.versions.iter().find(acceptable) else {
        let (served, wanted) = (served.versions.join(", "), versions.join(" or "));
        return Err(unknown(format!("the server has {name} in {served}, and not in {wanted}")));
    };
    if !served.watchable() {
        return Err(blocked("NotWatchable", format!("{name} cannot be listed and watched")));
    }
    Ok(Served { kind: Kind::new(group, version, &served.kind.kind), namespaced: served.namespaced })
}
