//! One owner and the children that it has: listing them, and deleting or releasing one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use pintle_core::{
    ApiError, FieldSelector, Key, KindRef, Object,
    description::{Kinds, Route, Watch},
    marks, reason,
    request::{ReadOptions, Target, Verb, Write, WriteOptions},
};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{
    Caller,
    kinship::{Kinship, Relation},
};
use crate::{
    api::{ChildEntry, ChildState, HostApi, Owner},
    apply::{self, Retries, Stored},
};

/// How soon to look again for an object that the server has and the cache lacks.
const CACHE_LAG: Duration = Duration::from_secs(1);

pub struct Family<'a> {
    pub caller: Caller<'a>,
    pub api: &'a dyn HostApi,
    pub kinship: Kinship<'a>,
    /// Every kind of children could be listed.
    pub is_listed_in_full: bool,
}

/// An object in the cache with the owner's label. [`Kinship::relation`] says whether it is a child.
pub struct Listed {
    pub object: Arc<Object>,
    /// The cache has more than its metadata.
    pub is_whole: bool,
}

/// What to do with a child that is to go.
#[derive(Clone, Copy)]
pub enum Removal {
    /// With the reason, for the log.
    Delete(&'static str),
    Release,
}

impl<'a> Family<'a> {
    pub fn new(caller: Caller<'a>, owner: &'a Owner) -> Self {
        let kinship = Kinship::new(caller.controller, caller.installation, owner);
        Self { caller, api: caller.api, kinship, is_listed_in_full: false }
    }

    pub fn owner(&self) -> &'a Owner {
        self.kinship.owner
    }

    /// Also gives an entry for each kind that cannot be listed. With `namespaces`, it lists only in those.
    pub async fn list(&mut self, namespaces: Option<&BTreeSet<SmolStr>>) -> (BTreeMap<Key, Listed>, Vec<ChildEntry>) {
        let (mut listed, mut unlisted) = (BTreeMap::new(), Vec::new());
        let scopes: Vec<_> = namespaces.map_or_else(|| vec![None], |all| all.iter().map(Some).collect());
        for watch in self.caller.description.routed_to(&Route::Children {}) {
            let (cluster, namespace) = (watch.kinds.cluster(), &watch.query.namespace);
            let kinds = self.kinds_of(watch).unwrap_or_else(|error| {
                let key = Key { cluster: cluster.clone(), name: "the served kinds".into(), ..Key::default() };
                unlisted.push(ChildEntry { key, state: ChildState::Failed(error) });
                Vec::new()
            });
            let mut options = ReadOptions { guarded: true, ..watch.read_options() };
            options.label_selector = options.label_selector.and_equals(marks::OWNER, &self.kinship.digest);
            for kind in kinds {
                for scope in &scopes {
                    let (mut options, is_whole) = (options.clone(), !options.metadata_only);
                    // A selector, since that suits a cluster-scoped kind and a watch of one namespace too.
                    if let Some(scope) = scope {
                        options.field_selector = options.field_selector.and_equals("metadata.namespace", scope);
                    }
                    let error = match self.api.cached_list(kind.clone(), namespace, options).await {
                        Ok(objects) => {
                            let keyed = |object: Arc<Object>| (Key::of(cluster, &object), Listed { object, is_whole });
                            listed.extend(objects.into_iter().map(keyed));
                            continue;
                        }
                        Err(error) => error,
                    };
                    let key = Target::named(kind.clone(), namespace, "").key();
                    unlisted.push(match watch.kinds {
                        Kinds::One(_) => ChildEntry { key, state: ChildState::Failed(error) },
                        Kinds::Every(_) => ChildEntry { key, state: ChildState::Unlisted(error) },
                    });
                    break;
                }
            }
        }
        self.is_listed_in_full = unlisted.is_empty() && namespaces.is_none();
        (listed, unlisted)
    }

    fn kinds_of(&self, watch: &Watch) -> Result<Vec<KindRef>, ApiError> {
        let every = match &watch.kinds {
            Kinds::One(kind) => return Ok(vec![kind.clone()]),
            Kinds::Every(every) => every,
        };
        let served = self.api.kinds(&every.cluster, None)?;
        let members = served.iter().filter(|kind| kind.granted).filter_map(|kind| every.pick(&kind.served));
        let in_scope = members.filter(|resource| resource.namespaced || watch.query.namespace.is_empty());
        Ok(in_scope.map(|resource| KindRef::of(&every.cluster, resource)).collect())
    }

    /// The listed object, if it is a child.
    pub fn as_child(&self, key: &Key, listed: &Listed) -> Option<Stored> {
        let stored = Stored::new(listed.object.clone()).ok()?;
        (self.kinship.relation(key, &stored) == Relation::Child).then_some(stored)
    }

    pub async fn remove_all(
        &self,
        children: Vec<(Key, Arc<Object>, Removal)>,
        outages: &mut Outages,
    ) -> Vec<ChildEntry> {
        // After a restart, only the children can tell of an orphaning delete. So one that shows it goes last.
        let is_trace = |(key, child, removal): &(Key, Arc<Object>, Removal)| {
            matches!(removal, Removal::Release)
                && Stored::new(child.clone()).is_ok_and(|child| self.kinship.shows_orphaning(key, &child))
        };
        let mut children: Vec<_> = children.into_iter().map(|child| (is_trace(&child), child)).collect();
        if children.len() > 1
            && children.iter().all(|(is_trace, _)| !is_trace)
            && let Some((is_trace, (key, child, _))) =
                children.iter_mut().find(|(_, it)| matches!(it.2, Removal::Release))
            && let Ok(Some(marked)) =
                self.patch(key, child, &json!({"metadata": {"annotations": {marks::ORPHANED: "true"}}})).await
        {
            (*is_trace, *child) = (true, marked);
        }
        children.sort_by_key(|(is_trace, _)| *is_trace);

        let (mut entries, mut has_failed) = (Vec::new(), !self.is_listed_in_full);
        for (is_trace, (key, cached, removal)) in children {
            let entry = match outages.check(&key) {
                _ if is_trace && has_failed => Some(ChildEntry { key, state: ChildState::Deferred }),
                None => self.remove(key, cached, removal).await,
                failed => failed,
            };
            has_failed |= matches!(entry, Some(ChildEntry { state: ChildState::Failed(_), .. }));
            entries.extend(entry.inspect(|entry| outages.note(entry)));
            tokio::task::consume_budget().await;
        }
        entries
    }

    /// Gives no entry for an object that turns out to be gone, or no child.
    async fn remove(&self, key: Key, cached: Arc<Object>, removal: Removal) -> Option<ChildEntry> {
        let target = target_of(&key, &cached);
        let mut attempts = Retries::new(self.api, &target, Some(cached));
        loop {
            let removed = async {
                let is_child = |stored: &Stored| self.kinship.relation(&key, stored) == Relation::Child;
                match attempts.read().await?.filter(is_child) {
                    Some(child) => self.remove_version(&key, &target, &child, removal).await.map(Some),
                    None => Ok(None),
                }
            }
            .await;
            if !attempts.should_retry(&removed) {
                return removed
                    .unwrap_or_else(|error| Some(ChildState::Failed(error)))
                    .map(|state| ChildEntry { key, state });
            }
        }
    }

    async fn remove_version(
        &self,
        key: &Key,
        target: &Target,
        child: &Stored,
        removal: Removal,
    ) -> Result<ChildState, ApiError> {
        match removal {
            Removal::Release => {
                self.patch(key, &child.object, &self.kinship.release(key, child)).await?;
                Ok(ChildState::Released)
            }
            Removal::Delete(_) if child.object.is_deleting() => Ok(ChildState::Terminating),
            Removal::Delete(_) if !self.api.confirm().await? => Ok(ChildState::Deferred),
            Removal::Delete(reason) => {
                apply::delete(self.api, target, &child.object, reason).await.map(|()| ChildState::Pruned)
            }
        }
    }

    async fn patch(&self, key: &Key, child: &Object, patch: &Value) -> Result<Option<Arc<Object>>, ApiError> {
        let options = WriteOptions { managed_fields: true, ..apply::unchanged(child) };
        self.api
            .write(Write { verb: Verb::MergePatch, target: target_of(key, child), body: patch.to_string(), options })
            .await
    }

    /// The owner's metadata, from the server. None if it is gone, or its whole kind is.
    pub async fn read_owner(&self) -> Result<Option<Arc<Object>>, ApiError> {
        let (target, options) =
            (self.owner_target(), ReadOptions { metadata_only: true, managed_fields: true, ..ReadOptions::default() });
        let found = match self.api.live_get(target.clone(), options.clone()).await {
            // A plugin that got the owner from a list need not have the verb get.
            Err(error) if error.reason == reason::NOT_GRANTED => {
                let options = ReadOptions { field_selector: FieldSelector::named(&target.name), ..options };
                self.api.live_list(target.kind, &target.namespace, options).await.map(|mut found| found.pop())
            }
            found => found,
        };
        found.or_else(|error| if error.reason == reason::UNKNOWN_KIND { Ok(None) } else { Err(error) })
    }

    pub fn owner_target(&self) -> Target {
        let Key { cluster, group, kind, namespace, name } = &self.owner().key;
        Target::named(KindRef { cluster: cluster.clone(), ..KindRef::new(group, "", kind) }, namespace, name)
    }

    /// Has the owner run again when an object that the server has, and that no watch covers, changes or goes.
    pub async fn follow(&self, target: Target) -> Result<(), ApiError> {
        let options = ReadOptions { metadata_only: true, guarded: true, ..ReadOptions::default() };
        match self.api.cached_get(target, options).await? {
            Some(_) => Ok(()),
            // It is very new, or it went before the cache ever saw it.
            None => self.api.enqueue(self.owner().key.clone(), CACHE_LAG),
        }
    }
}

fn target_of(key: &Key, child: &Object) -> Target {
    Target::named(KindRef::of(&key.cluster, child.resource()), &key.namespace, &key.name)
}

/// Stops a long run of requests at the first that shows that no other can succeed either.
#[derive(Default)]
pub struct Outages(BTreeMap<SmolStr, ApiError>);

impl Outages {
    /// The entry for a child whose cluster cannot be written.
    pub fn check(&self, key: &Key) -> Option<ChildEntry> {
        self.0.get(&key.cluster).map(|error| ChildEntry { key: key.clone(), state: ChildState::Failed(error.clone()) })
    }

    pub fn note(&mut self, entry: &ChildEntry) {
        if let ChildState::Failed(error) = &entry.state
            && [reason::UNREACHABLE, reason::NOT_LEADER, reason::NOT_ALLOWED].contains(&error.reason.as_str())
        {
            self.0.insert(entry.key.cluster.clone(), error.clone());
        }
    }
}
