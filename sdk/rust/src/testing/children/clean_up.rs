//! The children and finalizers of an owner that is gone, is being orphaned, or has left its watch.

use std::time::Duration;

use super::marks::OWNER_UID;
use super::{Family, Removal};
use crate::backend::Backend;
use crate::client::{Cluster, Scope};
use crate::model::{AnyObject, Object, Result};

/// How long children outlast an owner that nobody saw go.
const GRACE: Duration = Duration::from_secs(600);

/// What the server says of an owner.
enum Fate {
    Watched,
    Unwatched { owner: Object, prunes: bool },
    Gone,
}

impl Family<'_> {
    pub fn clean_up(mut self) -> Result<()> {
        let key = &self.owner.key;
        if !self.world.state().run.synced.contains(key) {
            self.list();
            self.release_orphans();
        }
        let fate = self.fate()?;
        self.dispose(&fate)?;
        if let Fate::Unwatched { owner, .. } = &fate
            && self.declared.primaries.iter().any(|(scope, _)| scope.covers(key))
        {
            for name in &self.declared.finalizers {
                Cluster::local().remove_finalizer(owner, name)?;
            }
        }
        let mut failed = self.entries.into_iter().filter(|entry| entry.state == "failed");
        failed.find_map(|entry| Some(entry.error?.context(entry.key))).map_or(Ok(()), Err)
    }

    /// Of this owner, or of an earlier one of its name.
    pub(super) fn release_orphans(&mut self) {
        let deletion = self.world.state().store.deletions.get(&self.owner.key).cloned();
        let Some(deletion) = deletion.filter(|it| it.orphans) else { return };
        let is_back = self
            .world
            .state()
            .store
            .objects
            .get(&self.owner.key)
            .is_some_and(|it| it["metadata"]["uid"] != *deletion.uid);
        let is_freed = |child: &Object| child.annotation(OWNER_UID).map_or(!is_back, |uid| uid == deletion.uid);
        let freed = self.listed.extract_if(.., |_, child| is_freed(child)).collect();
        self.remove(freed, Removal::Release);
    }

    /// Leaves the children of an owner that is in its watch, or of a key that has none, to the sync.
    pub(super) fn dispose_unless_watched(&mut self) -> Result<()> {
        if self.listed.is_empty() || !self.declared.primaries.iter().any(|(scope, _)| scope.covers(&self.owner.key)) {
            return Ok(());
        }
        let fate = self.fate()?;
        if !matches!(fate, Fate::Watched) {
            self.dispose(&fate)?;
        }
        Ok(())
    }

    fn dispose(&mut self, fate: &Fate) -> Result<()> {
        let (key, children) = (&self.owner.key, Vec::from_iter(std::mem::take(&mut self.listed)));
        let was_deleted = self.world.state().store.deletions.contains_key(key);
        let wait = match fate {
            _ if children.is_empty() => return Ok(()),
            Fate::Watched | Fate::Unwatched { prunes: false, .. } => return Ok(()),
            Fate::Gone if !was_deleted => {
                let now = self.world.elapsed.get();
                (*self.world.state().missed_since.entry(key.clone()).or_insert(now) + GRACE).saturating_sub(now)
            }
            Fate::Gone | Fate::Unwatched { prunes: true, .. } => Duration::ZERO,
        };
        if !wait.is_zero() {
            return self.world.enqueue(key, wait);
        }
        self.remove(children, Removal::Delete);
        Ok(())
    }

    fn fate(&self) -> Result<Fate> {
        let key = &self.owner.key;
        let server = Cluster::named(&key.cluster).objects(&key.kind()).in_namespace(&key.namespace).live();
        let Some(owner) = server.get(&key.name)? else { return Ok(Fate::Gone) };
        let mut prunes = false;
        for (scope, prune_on_leave) in self.declared.primaries.iter().filter(|(scope, _)| scope.covers(key)) {
            if is_in(scope, &owner)? {
                return Ok(Fate::Watched);
            }
            prunes |= prune_on_leave;
        }
        Ok(Fate::Unwatched { owner, prunes })
    }
}

fn is_in(scope: &Scope, owner: &Object) -> Result<bool> {
    let Some(kind) = scope.member(&owner.key())? else { return Ok(false) };
    Ok(scope.query(&kind).live().list()?.iter().any(|it| it.uid() == owner.uid()))
}
