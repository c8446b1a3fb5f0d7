//! Brings an owner's children to the set that a reconcile wants.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use pintle_core::{ApiError, Key, Object, description::Route, marks, request::Target};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    Caller,
    clean_up::{self, Fate},
    family::{Family, Listed, Outages, Removal},
    kinship::{Relation, was_made_for},
};
use crate::{
    api::{ChildEntry, ChildState, Guess, OwnerState, SyncOptions, SyncRequest, Wanted},
    apply::{self, Applied, Applier, Retries, Stored, Takeover, body},
};

pub async fn sync(caller: Caller<'_>, request: &SyncRequest) -> Result<Vec<ChildEntry>, ApiError> {
    let SyncRequest { owner, wanted, keep, options } = request;
    // What becomes of an ending owner's children is decided on all of them together.
    if options.namespaces.is_some() && (owner.uid.is_empty() || owner.deleting) {
        return Err(ApiError::invalid("the option namespaces needs an owner that exists and is not being deleted"));
    }
    let mut family = Family::new(caller, owner);
    let (mut listed, mut entries) = family.list(options.namespaces.as_ref()).await;

    // With no object in hand, wanting nothing may only mean that the cache lacks the owner.
    let wants_nothing = wanted.is_empty() && keep.is_empty() && !options.keep_all;
    let has_a_watch = || caller.description.routed_to(&Route::Own {}).any(|watch| watch.covers(&owner.key));
    if owner.uid.is_empty() && wants_nothing && !listed.is_empty() && has_a_watch() {
        let fate = clean_up::fate(&family).await?;
        if !matches!(&fate, Fate::Watched(owner) if !owner.is_deleting()) {
            entries.extend(dispose_of_ended(&family, fate, &mut listed).await?);
        }
        if listed.is_empty() {
            return Ok(sorted(entries));
        }
    }

    let mut run = Run { family, options, owner_now: OnceCell::new(), outages: Outages::default() };
    if !owner.uid.is_empty() {
        entries.extend(run.release_orphans(&mut listed).await?);
    }
    let is_settled = owner.uid.is_empty() && listed.is_empty() && entries.is_empty();
    caller.api.note_owner(&owner.key, if is_settled { OwnerState::Settled } else { OwnerState::Watched });

    let mut counts: BTreeMap<Key, usize> = BTreeMap::new();
    for target in wanted.iter().flat_map(targets) {
        *counts.entry(target.key()).or_default() += 1;
    }
    for ChildEntry { key, .. } in &entries {
        counts.remove(key);
    }
    let kept: BTreeSet<_> = keep.iter().collect();
    let unwanted = listed.extract_if(.., |key, _| !counts.contains_key(key));
    let unwanted: Vec<_> = unwanted
        .filter(|(key, listed)| !options.keep_all && !kept.contains(key) && run.family.as_child(key, listed).is_some())
        .map(|(key, listed)| (key, listed.object, Removal::Delete("its owner no longer wants it")))
        .collect();
    // Asked before our own writes can change what was read. The deletes below reuse the answer, or report the error.
    if unwanted.iter().any(|(_, child, _)| !child.is_deleting()) {
        drop(caller.api.confirm().await);
    }

    for group in wanted {
        entries.extend(run.converge_all(group, &mut listed, &mut counts).await);
    }
    entries.extend(run.family.remove_all(unwanted, &mut run.outages).await);
    Ok(sorted(entries))
}

/// Leaves in `listed` what is still to be pruned as unwanted: the children of an owner that waits for its finalizers.
async fn dispose_of_ended(
    family: &Family<'_>,
    fate: Fate,
    listed: &mut BTreeMap<Key, Listed>,
) -> Result<Vec<ChildEntry>, ApiError> {
    if let Fate::Watched(owner) = &fate {
        let departure = family.api.departure(&family.owner().key)?;
        if clean_up::orphaning_uid(family, Some(owner), &departure, listed).is_none() {
            return Ok(Vec::new());
        }
    }
    clean_up::dispose(family, &fate, std::mem::take(listed)).await
}

fn targets(group: &Wanted) -> impl Iterator<Item = Target> {
    group.namespaces.iter().map(|namespace| Target::named(group.kind.clone(), namespace, &group.name))
}

fn sorted(mut entries: Vec<ChildEntry>) -> Vec<ChildEntry> {
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries
}

struct Run<'a> {
    family: Family<'a>,
    options: &'a SyncOptions,
    /// As the server has it. It is read only when a child is to change hands.
    owner_now: OnceCell<Option<Arc<Object>>>,
    outages: Outages,
}

impl Run<'_> {
    async fn owner_now(&self) -> Result<Option<&Object>, ApiError> {
        Ok(self.owner_now.get_or_try_init(|| self.family.read_owner()).await?.as_deref())
    }

    /// Takes out of `listed` the children that an orphaning delete has freed, of this owner or of an
    /// earlier one of its name.
    async fn release_orphans(&mut self, listed: &mut BTreeMap<Key, Listed>) -> Result<Vec<ChildEntry>, ApiError> {
        let (family, owner) = (&self.family, self.family.owner());
        let has_another_owner = listed
            .values()
            .any(|it| it.object.details().annotations.get(marks::OWNER_UID).is_some_and(|uid| *uid != owner.uid));
        if listed.is_empty() || !(owner.deleting || has_another_owner) {
            return Ok(Vec::new());
        }
        let owner_now = self.owner_now().await?;
        let departure = family.api.departure(&owner.key)?;
        let Some(uid) = clean_up::orphaning_uid(family, owner_now, &departure, listed) else { return Ok(Vec::new()) };
        let is_freed = |key: &Key, it: &mut Listed| family.as_child(key, it).is_some_and(|it| was_made_for(&it, &uid));
        let freed = listed.extract_if(.., is_freed).map(|(key, it)| (key, it.object, Removal::Release)).collect();
        Ok(family.remove_all(freed, &mut self.outages).await)
    }

    /// `counts` has how often each key is wanted, and loses those that get their entry.
    async fn converge_all(
        &mut self,
        group: &Wanted,
        listed: &mut BTreeMap<Key, Listed>,
        counts: &mut BTreeMap<Key, usize>,
    ) -> Vec<ChildEntry> {
        let mut prepared = body::parse(&group.body).and_then(|body| body::normalize(&group.kind, body));
        if let (Ok(body), true) = (&mut prepared, group.options.copy) {
            body::strip_for_copy(body);
        }
        let references = prepared.as_ref().ok().and_then(|body| body["metadata"]["ownerReferences"].as_array());
        let references = references.cloned().unwrap_or_default();

        let mut entries = Vec::new();
        for target in targets(group) {
            let key = target.key();
            let Some(count) = counts.remove(&key) else { continue };
            if let Some(failed) = self.outages.check(&key) {
                entries.push(failed);
                continue;
            }
            let state = async {
                self.check(&key, count)?;
                let body = prepared.as_mut().map_err(|error| error.clone())?;
                self.family.kinship.mark(&key, body, &references);
                let version = &target.kind.version;
                let is_comparable =
                    |it: &Listed| it.is_whole && (version.is_empty() || it.object.resource().version == *version);
                self.converge(&key, &target, body, listed.remove(&key).filter(is_comparable).map(|it| it.object)).await
            };
            let state = state.await.unwrap_or_else(ChildState::Failed);
            let entry = ChildEntry { key, state };
            self.outages.note(&entry);
            entries.push(entry);
            tokio::task::consume_budget().await;
        }
        entries
    }

    fn check(&self, key: &Key, count: usize) -> Result<(), ApiError> {
        let mut watches = self.family.caller.description.routed_to(&Route::Children {});
        let flaw = match count {
            _ if key.name.is_empty() => "a child needs a name",
            2.. => "the child was added twice",
            _ if self.options.namespaces.as_ref().is_some_and(|scope| !scope.contains(&key.namespace)) => {
                "the child is outside the namespaces of the sync"
            }
            _ if !watches.any(|watch| watch.covers(key)) => {
                "the controller declares no children of this kind, namespace and cluster"
            }
            _ => return Ok(()),
        };
        Err(ApiError::new("InvalidChild", flaw))
    }

    async fn converge(
        &self,
        key: &Key,
        target: &Target,
        body: &Value,
        cached: Option<Arc<Object>>,
    ) -> Result<ChildState, ApiError> {
        let SyncOptions { exact, replace_immutable, .. } = *self.options;
        let (api, manager) = (self.family.api, &self.family.kinship.manager);
        let applier = Applier { api, manager, target, body, exact, replace_immutable };
        if cached.is_none() && !self.family.owner().deleting && matches!(api.guess(target), Some(Guess::Absent)) {
            match applier.create().await {
                // The server's refusal may be about an object that is in the way.
                Err(error) if (400..500).contains(&error.code) && !error.is_throttled() => {}
                created => return created.map(ChildState::Written),
            }
        }
        let (mut attempts, mut takeover) = (Retries::new(api, target, cached), Takeover::default());
        loop {
            let state = match attempts.read().await? {
                // Foreground deletion would remove a new child again, and never finish.
                None if self.family.owner().deleting => Ok(ChildState::Waiting),
                None => applier.create().await.map(ChildState::Written),
                Some(stored) => self.repair(key, &applier, stored, &mut takeover).await,
            };
            if !attempts.should_retry(&state) {
                return state;
            }
        }
    }

    /// `takeover` outlasts a lost race, after which the object may already have our marks.
    async fn repair(
        &self,
        key: &Key,
        applier: &Applier<'_>,
        stored: Stored,
        takeover: &mut Takeover,
    ) -> Result<ChildState, ApiError> {
        let (Family { api, kinship, .. }, owner) = (&self.family, self.family.owner());
        match kinship.relation(key, &stored) {
            relation if owner.deleting && relation != Relation::Child => return Ok(ChildState::Waiting),
            Relation::Child => takeover.is_adoption |= stored.fields(&kinship.manager).is_anothers(),
            Relation::Adoptable => takeover.is_adoption = true,
            Relation::Unowned if self.options.adopt => takeover.is_adoption = true,
            Relation::Renamed(earlier) if !api.is_running(&earlier)? => {
                (takeover.is_adoption, takeover.predecessor) = (true, Some(apply::field_manager(&earlier)));
            }
            // The watch of our children never sees it.
            Relation::Renamed(_) | Relation::Unowned | Relation::Foreign => {
                return self.family.follow(applier.target.clone()).await.map(|()| ChildState::Foreign(stored.object));
            }
        }
        if stored.object.is_deleting() {
            // Until it is adopted, the watch of our children does not see it go.
            if takeover.is_adoption {
                self.family.follow(applier.target.clone()).await?;
            }
            return Ok(ChildState::Waiting);
        }

        // The garbage collector deletes whatever refers to an owner that is gone. So no object gets a
        // reference on the word of a cache, least of all one that was orphaned a moment ago.
        let mut references = kinship.references(key, &stored);
        let wanted = applier.body["metadata"]["ownerReferences"].as_array();
        let refers = wanted.is_some_and(|wanted| wanted.iter().any(|it| it["uid"] == owner.uid));
        if !owner.uid.is_empty() && (takeover.is_adoption || (refers && !references.contains(&owner.uid))) {
            let is_alive = self.owner_now().await?.is_some_and(|now| now.uid() == owner.uid && !now.is_deleting());
            if !is_alive {
                return Ok(ChildState::Waiting);
            }
        }
        references.retain(|uid| refers && *uid != owner.uid);
        takeover.stale_owner_uids = references;

        Ok(match applier.repair(stored, takeover).await? {
            Applied::Unchanged(child) => ChildState::Current(child),
            Applied::Written(child) => ChildState::Written(child),
            Applied::Deferred => ChildState::Deferred,
        })
    }
}
