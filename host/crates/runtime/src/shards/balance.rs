//! Which shards each replica should have: an even spread, reached by moving as few as can be.

use super::{ShardOffer, ShardSet, share::hash};

/// A replica that offers to run the controller.
pub(super) struct Member<'a> {
    pub id: &'a str,
    pub offer: &'a ShardOffer,
    pub claims: ShardSet,
}

/// The shards that the replica `me` should have. Replicas that see the same members get sets that do not overlap,
/// and the answer stays the same while they release and claim.
pub(super) fn target(controller: &str, count: u32, mut members: Vec<Member<'_>>, me: &str) -> ShardSet {
    // One that is stuck on an old version makes way. A version that no replica can load moves nothing.
    let current: Vec<_> = members.iter().map(|it| it.offer).filter(|offer| !offer.is_stalled).collect();
    members.retain(|it| !it.offer.is_stalled || current.iter().all(|offer| offer.version == it.offer.version));
    let replicas = members.len().max(1) as u32;
    let (each, remainder) = (count / replicas, count % replicas);

    // The remainder stays where it is. Otherwise each controller favours other replicas.
    members.sort_by_key(|it| (it.claims.len() <= each, hash([controller, it.id])));
    let quotas = || members.iter().zip(0..).map(|(member, rank)| (member, each + u32::from(rank < remainder)));
    let mut free = quotas().fold(ShardSet::all(count), |free, (member, quota)| free - member.claims.lowest(quota));
    for (member, quota) in quotas() {
        let kept = member.claims.lowest(quota);
        let dealt = free.lowest(quota - kept.len());
        if member.id == me {
            return kept | dealt;
        }
        free = free - dealt;
    }
    ShardSet::EMPTY
}
