//! Keeping the set of objects that an owner wants, in any namespace and cluster.

mod child;
mod diff;
mod marks;

use std::collections::BTreeMap;
use std::rc::Rc;

#[cfg(not(target_family = "wasm"))]
pub(crate) use marks::marked_owner;
pub(crate) use marks::{Owner, narrow_to_ours};

use self::child::{Child, State};
use crate::client::{NOTES, Scope};
use crate::model::{AnyObject, Error, Key, Object, Result};
use crate::runtime;

/// All the children that one owner should have: [`add`](Self::add) each, then [`sync`](Self::sync).
///
/// Declare their kinds with [`Controller::owns`](crate::Controller::owns), and grant get, list,
/// watch, create, patch and delete on them. Give values as the server stores them (`500m`, not
/// `0.5`), or each sync sends an apply that changes nothing.
#[must_use = "nothing happens until `sync`"]
pub struct Children {
    owner: Owner,
    owned: Rc<[Scope]>,
    /// `None` for a child to leave as it is.
    wanted: BTreeMap<Key, Option<Result<Child>>>,
    policy: Policy,
}

#[derive(Clone, Copy, Default)]
struct Policy {
    exact: bool,
    replace_immutable: bool,
    keep_all: bool,
}

/// What a sync found and did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The wanted children that now are as wanted, with their status.
    pub current: Vec<Object>,
    /// Those of them that took a write.
    pub written: Vec<Key>,
    /// Objects that have a wanted child's name and are not ours. The key runs again when one goes.
    pub foreign: Vec<Object>,
    /// Wanted children that must finish terminating first, or whose owner is terminating.
    pub waiting: Vec<Key>,
    pub pruned: Vec<Key>,
    /// Unwanted children that finalizers still hold.
    pub terminating: Vec<Key>,
    /// Children that could not be written or pruned. A key with no name stands for a kind that
    /// could not be listed, of which nothing was pruned.
    pub failed: Vec<(Key, Error)>,
    /// Members of a wildcard that could not be listed. Nothing of them was pruned, and the key runs
    /// again when they can be. They do not fail the sync.
    pub unlisted: Vec<(Key, Error)>,
}

impl Report {
    /// Fails with the first of [`failed`](Self::failed), if there is any.
    pub fn into_result(self) -> Result<Self> {
        let Some((key, error)) = self.failed.first() else {
            return Ok(self);
        };
        Err(error.clone().context(match self.failed.len() - 1 {
            0 => key.to_string(),
            more => format!("{key} (and {more} more)"),
        }))
    }
}

impl Children {
    pub(crate) fn new(owner: Owner, owned: Rc<[Scope]>) -> Self {
        Self { owner, owned, wanted: BTreeMap::new(), policy: Policy::default() }
    }

    /// Wants this child, in the owner's cluster. Its status and server-set metadata are ignored.
    pub fn add(&mut self, child: impl AnyObject) -> &mut Self {
        self.insert(child.key().in_cluster(&self.owner.key.cluster), &child)
    }

    /// Wants this child in one of the manifest's `clusters`, or with `""` in the host's own.
    pub fn add_in(&mut self, cluster: &str, child: impl AnyObject) -> &mut Self {
        self.insert(child.key().in_cluster(cluster), &child)
    }

    fn insert(&mut self, key: Key, object: &dyn AnyObject) -> &mut Self {
        let child = self.prepare(&key, object);
        self.wanted.insert(key, Some(child));
        self
    }

    fn prepare(&self, key: &Key, object: &dyn AnyObject) -> Result<Child> {
        let invalid = |message| Err(Error::new("InvalidChild", message));
        if key.name.is_empty() {
            return invalid("a child needs a name");
        }
        if matches!(self.wanted.get(key), Some(Some(_))) {
            return invalid("the child was added twice");
        }
        if !self.owned.iter().any(|scope| scope.covers(key)) {
            return invalid("no `owns` of the controller covers this kind, namespace and cluster");
        }
        let mut body = object.to_value()?;
        diff::normalize(key, &mut body);
        self.owner.mark(key, &mut body);
        Ok(Child { key: key.clone(), kind: object.kind(), body })
    }

    /// Neither writes nor prunes this child, such as one whose wanted state could not be worked out.
    pub fn keep(&mut self, child: Key) -> &mut Self {
        self.wanted.entry(child).or_insert(None);
        self
    }

    /// Prunes nothing, for when the wanted set is not known in full.
    pub fn keep_all(&mut self) -> &mut Self {
        self.policy.keep_all = true;
        self
    }

    /// Also removes what others added to a child, outside its metadata and status. That suits
    /// copies of stored objects, which already have the server's defaults.
    pub fn exact(&mut self) -> &mut Self {
        self.policy.exact = true;
        self
    }

    /// Deletes and makes anew a child whose change the server refuses, such as a RoleBinding with
    /// another role, once a dry run shows the new one to be valid. Without this such a child fails,
    /// since deleting a volume claim or a workload loses more than its spec.
    pub fn replace_immutable(&mut self) -> &mut Self {
        self.policy.replace_immutable = true;
        self
    }

    /// Applies the children that differ, leaves foreign objects alone, and prunes the owner's other
    /// children. One that fails stops none of the others, and fails the sync at the end.
    pub fn sync(self) -> Result<Report> {
        self.sync_and_report().into_result()
    }

    /// As [`sync`](Self::sync), with the failures in the report.
    #[must_use = "the report holds the failures"]
    pub fn sync_and_report(self) -> Report {
        let mut report = Report::default();
        let mut existing = self.existing(&mut report);

        for (key, child) in self.wanted {
            let cached = existing.remove(&key);
            let Some(child) = child else { continue };
            let state = child.and_then(|child| {
                let comparable = |(object, whole): &(Object, bool)| *whole && child.kind.matches(&object.kind());
                let cached = cached.filter(comparable).map(|(object, _)| object);
                child.converge(cached, &self.owner, self.policy)
            });
            match state {
                Ok(State::Current(object)) => report.current.push(object),
                Ok(State::Written(object)) => {
                    report.current.push(object);
                    report.written.push(key);
                }
                Ok(State::Foreign(object)) => report.foreign.push(object),
                Ok(State::Waiting) => report.waiting.push(key),
                Err(error) => report.failed.push((key, error)),
            }
        }

        if self.policy.keep_all || existing.is_empty() {
            return report;
        }
        if NOTES.with_borrow(|notes| notes.partial_list) {
            runtime::warn("pruning nothing, since a list left out an object of the wrong shape");
            return report;
        }
        for (key, (object, _)) in existing {
            match child::prune(&object, &self.owner) {
                Ok(true) => report.pruned.push(key),
                Ok(false) if object.deleting() => report.terminating.push(key),
                Ok(false) => {}
                Err(error) => report.failed.push((key, error)),
            }
        }
        report
    }

    /// The owner's children in the cache, each with whether more than its metadata is there.
    fn existing(&self, report: &mut Report) -> BTreeMap<Key, (Object, bool)> {
        let mut existing = BTreeMap::new();
        for scope in self.owned.iter() {
            let mut scope = scope.clone();
            scope.options.label_selector = self.owner.narrow(&scope.options.label_selector);
            let members = scope.members().unwrap_or_else(|error| {
                report.failed.push((Key::synthetic("the served kinds").in_cluster(&scope.cluster), error));
                Vec::new()
            });
            for kind in members {
                match scope.query(&kind).list() {
                    Ok(children) => {
                        let whole = !scope.options.metadata_only;
                        existing.extend(children.into_iter().map(|it| (it.key(), (it, whole))));
                    }
                    Err(error) => {
                        let key = Key::new(&kind, &scope.namespace, "").in_cluster(&scope.cluster);
                        let list = if scope.is_wildcard() { &mut report.unlisted } else { &mut report.failed };
                        list.push((key, error));
                    }
                }
            }
        }
        existing
    }
}
