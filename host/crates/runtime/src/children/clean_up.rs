//! The children and finalizers of an owner that is gone, is being orphaned, or has left its watch.
//!
//! A cache cannot tell these apart, nor any of them from its own lag. So the server is asked first.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use pintle_core::{
    ApiError, Key, Object,
    description::{Route, Watch},
    marks, reason,
    request::ReadOptions,
};

use super::{
    Caller,
    family::{Family, Listed, Outages, Removal},
    kinship::was_made_for,
};
use crate::{
    api::{ChildEntry, ChildState, Departure, Owner, OwnerState},
    apply::{MANAGER_PREFIX, Stored},
    edits::{self, Subject},
};

/// How soon to look again at an owner that the server has in a watch, and the cache has not. If it
/// goes before the cache hears of it, no event comes.
const RECHECK: Duration = Duration::from_secs(60);

/// What the server says of an owner.
pub enum Fate {
    Watched(Arc<Object>),
    /// With the object, unless the plugin may not read it.
    Unwatched(Option<Arc<Object>>),
    /// It has left a watch that prunes on leave. It may still be in another watch.
    Pruning {
        owner: Arc<Object>,
        is_watched: bool,
    },
    Gone,
}

impl Fate {
    fn owner(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Watched(owner) | Self::Unwatched(Some(owner)) | Self::Pruning { owner, .. } => Some(owner),
            Self::Unwatched(None) | Self::Gone => None,
        }
    }
}

/// `has_synced`: this reconcile has already said which children the owner should have.
pub async fn clean_up(caller: Caller<'_>, key: &Key, has_synced: bool) -> Result<(), ApiError> {
    if key.kind.is_empty() {
        return Ok(());
    }
    let owner = Owner { key: key.clone(), ..Owner::default() };
    let mut family = Family::new(caller, &owner);
    let (listed, mut entries) = if has_synced { Default::default() } else { family.list(None).await };
    // Finalizers on a kind that is no watch's own are the plugin's to add and remove.
    let mut own_watches = caller.description.routed_to(&Route::Own {});
    let may_hold = !caller.description.finalizers.is_empty() && own_watches.any(|watch| watch.kinds.include(key));

    if listed.is_empty() && entries.is_empty() && !has_synced {
        caller.api.note_owner(key, OwnerState::Settled);
    }
    if !listed.is_empty() || may_hold {
        let fate = fate(&family).await?;
        if !listed.is_empty() {
            entries.extend(dispose(&family, &fate, listed).await?);
        }
        if let (true, Fate::Unwatched(Some(owner)) | Fate::Pruning { owner, is_watched: false }) = (may_hold, &fate) {
            remove_finalizers(&family, owner).await?;
        }
    }
    let mut failures = entries.into_iter().filter_map(|ChildEntry { key, state }| match state {
        ChildState::Failed(error) => Some(ApiError { message: format!("{key}: {}", error.message), ..error }),
        _ => None,
    });
    failures.next().map_or(Ok(()), Err)
}

/// Spares a finalizer that another running controller added, since one plugin may run once for each selector.
async fn remove_finalizers(family: &Family<'_>, owner: &Arc<Object>) -> Result<(), ApiError> {
    let (stored, ours) = (Stored::new(owner.clone())?, &family.kinship.manager);
    let subject = Subject { target: family.owner_target(), uid: owner.uid().into(), known: None };
    for name in owner.details().finalizers.iter().filter(|name| family.caller.description.finalizers.contains(name)) {
        let mut is_a_siblings = false;
        for manager in stored.fields(ours).managers_of_finalizer(name).filter(|manager| manager != ours) {
            if let Some(controller) = manager.strip_prefix(MANAGER_PREFIX) {
                is_a_siblings |= family.api.is_running(controller)?;
            }
        }
        if !is_a_siblings {
            edits::remove_finalizer(family.api, &subject, name).await?;
        }
    }
    Ok(())
}

pub(super) async fn fate(family: &Family<'_>) -> Result<Fate, ApiError> {
    let unreadable = [reason::NOT_GRANTED, reason::UNKNOWN_CLUSTER, reason::INVALID_ARGUMENT];
    let owner = match family.read_owner().await {
        Ok(Some(owner)) => owner,
        Ok(None) => return Ok(Fate::Gone),
        Err(error) if unreadable.contains(&error.reason.as_str()) => return Ok(Fate::Unwatched(None)),
        Err(error) => return Err(error),
    };
    let (mut is_watched, mut has_left, mut is_spared) = (false, false, false);
    for watch in family.caller.description.routed_to(&Route::Own {}) {
        if !watch.covers(&family.owner().key) || !is_member(family, watch)? {
            continue;
        }
        let is_in = is_selected(family, watch, &owner).await?;
        is_watched |= is_in;
        has_left |= watch.prune_on_leave && !is_in;
        // If another watch has selectors too, there is no telling which of them the owner has left.
        is_spared |= if watch.prune_on_leave { is_in } else { watch.query.has_selectors() };
    }
    Ok(match is_watched {
        _ if has_left && !is_spared => Fate::Pruning { owner, is_watched },
        true => Fate::Watched(owner),
        false => Fate::Unwatched(Some(owner)),
    })
}

fn is_member(family: &Family<'_>, watch: &Watch) -> Result<bool, ApiError> {
    let (Some(every), owner) = (watch.kinds.every(), &family.owner().key) else { return Ok(true) };
    let served = family.api.kinds(&owner.cluster, Some(&owner.group))?;
    Ok(served.iter().filter_map(|kind| every.pick(&kind.served)).any(|resource| resource.kind == owner.kind))
}

async fn is_selected(family: &Family<'_>, watch: &Watch, owner: &Object) -> Result<bool, ApiError> {
    let has_labels = watch.query.labels.matches(|key| owner.label(key));
    if !has_labels || watch.query.fields.is_empty() {
        return Ok(has_labels);
    }
    // Only the server knows what its field selectors mean.
    let target = family.owner_target();
    let field_selector = watch.query.fields.clone().and_named(&target.name);
    let options = ReadOptions { field_selector, metadata_only: true, ..ReadOptions::default() };
    Ok(!family.api.live_list(target.kind, &target.namespace, options).await?.is_empty())
}

/// The UID of an owner whose delete orphans its children, if there is any sign of one.
pub(super) fn orphaning_uid(
    family: &Family<'_>,
    owner: Option<&Object>,
    departure: &Departure,
    listed: &BTreeMap<Key, Listed>,
) -> Option<String> {
    if let Some(owner) = owner.filter(|owner| owner.is_orphaning()) {
        return Some(owner.uid().into());
    }
    // While an owner lives, a reference that someone took off is only drift.
    let has_ended = |uid: &str| owner.is_none_or(|owner| owner.is_deleting() || owner.uid() != uid);
    if departure.orphaned && has_ended(&departure.uid) {
        return Some(departure.uid.clone());
    }
    listed.iter().find_map(|(key, listed)| {
        let child = family.as_child(key, listed).filter(|child| family.kinship.shows_orphaning(key, child))?;
        child.annotation(marks::OWNER_UID).filter(|uid| has_ended(uid)).map(String::from)
    })
}

/// Releases, deletes or keeps each child, as the owner's fate asks.
pub(super) async fn dispose(
    family: &Family<'_>,
    fate: &Fate,
    listed: BTreeMap<Key, Listed>,
) -> Result<Vec<ChildEntry>, ApiError> {
    let (api, owner) = (family.api, &family.owner().key);
    let departure = api.departure(owner)?;
    let orphaning = match fate {
        Fate::Unwatched(None) => None,
        _ => orphaning_uid(family, fate.owner().map(Arc::as_ref), &departure, &listed),
    };

    let (mut removals, mut kept) = (Vec::new(), 0);
    for (key, listed) in listed {
        let Some(child) = family.as_child(&key, &listed) else { continue };
        // One that we never wrote came back from a backup after the owner went.
        let saw_it_go = !departure.uid.is_empty()
            && was_made_for(&child, &departure.uid)
            && !child.fields(&family.kinship.manager).is_anothers();
        let removal = match fate {
            _ if orphaning.as_ref().is_some_and(|uid| was_made_for(&child, uid)) => Removal::Release,
            Fate::Pruning { .. } => Removal::Delete("its owner has left the watch"),
            // The garbage collector's to delete.
            Fate::Gone if !family.kinship.references(&key, &child).is_empty() => continue,
            Fate::Gone if saw_it_go => Removal::Delete("its owner was deleted"),
            Fate::Gone if departure.grace_left().is_zero() => {
                Removal::Delete("its owner has been absent for the whole grace period")
            }
            _ => {
                kept += 1;
                continue;
            }
        };
        removals.push((key, listed.object, removal));
        tokio::task::consume_budget().await;
    }
    let entries = family.remove_all(removals, &mut Outages::default()).await;

    let is_pending = |entry: &ChildEntry| matches!(entry.state, ChildState::Failed(_) | ChildState::Deferred);
    let state = match fate {
        Fate::Watched(_) | Fate::Pruning { .. } => OwnerState::Watched,
        Fate::Unwatched(_) => OwnerState::Unwatched(kept),
        Fate::Gone if kept == 0 && family.is_listed_in_full && !entries.iter().any(is_pending) => OwnerState::Settled,
        Fate::Gone => OwnerState::Missing(kept),
    };
    api.note_owner(owner, state);
    match fate {
        _ if kept == 0 => {}
        Fate::Gone => api.enqueue(owner.clone(), departure.grace_left())?,
        Fate::Watched(_) => api.enqueue(owner.clone(), RECHECK)?,
        // A read that fails subscribes too, and one that is not granted leaves nothing to wait for.
        Fate::Unwatched(_) | Fate::Pruning { .. } => drop(family.follow(family.owner_target()).await),
    }
    Ok(entries)
}
