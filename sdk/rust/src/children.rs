//! The set of objects that an owner wants, in any namespace and cluster. The host keeps them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::backend::{Body, Child, Entry, Owner, SyncOptions, backend};
use crate::client::{NOTES, note_written};
use crate::model::{AnyObject, Error, Key, Object, Result};
use crate::runtime;

/// All the children that one owner should have: [`add`](Self::add) each, then [`sync`](Self::sync).
///
/// Declare their kinds with [`Controller::owns`](crate::Controller::owns), and grant get, list,
/// watch, create, patch and delete on them. Pintle's `docs/children.md` has the rules by which the
/// host writes, adopts and deletes them.
#[must_use = "nothing happens until `sync`"]
pub struct Children {
    owner: Owner,
    /// Each body is held once, with the namespaces that want it.
    wanted: BTreeMap<Body, Vec<String>>,
    keep: BTreeSet<Key>,
    /// Children that could not be turned into JSON.
    failed: Vec<(Key, Error)>,
    options: SyncOptions,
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
    /// Children that are to be deleted or replaced, but not yet, as when a cache proved stale. The
    /// key runs again.
    pub deferred: Vec<Key>,
    /// Children that lost their marks, because the owner was deleted with `--cascade=orphan`.
    pub released: Vec<Key>,
    /// Children that could not be written or pruned. A key with no name stands for a kind that
    /// could not be listed, of which nothing was pruned. The owner's key stands for the whole sync.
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

    fn add(&mut self, Entry { key, state, object, error }: Entry) {
        match (state.as_str(), error) {
            ("unlisted", Some(error)) => self.unlisted.push((key, error)),
            (_, Some(error)) => self.failed.push((key, error)),
            ("current", _) => self.current.extend(object),
            ("written", _) => {
                self.current.extend(object.inspect(note_written));
                self.written.push(key);
            }
            ("foreign", _) => self.foreign.extend(object),
            ("waiting", _) => self.waiting.push(key),
            ("pruned", _) => self.pruned.push(key),
            ("terminating", _) => self.terminating.push(key),
            ("deferred", _) => self.deferred.push(key),
            ("released", _) => self.released.push(key),
            // A later host may have more states.
            _ => {}
        }
    }
}

impl Children {
    pub(crate) fn new(owner: Owner) -> Self {
        let (wanted, keep, failed, options) = Default::default();
        Self { owner, wanted, keep, failed, options }
    }

    /// Wants this child, in the owner's cluster. Its status and server-set metadata are ignored.
    pub fn add(&mut self, child: impl AnyObject) -> &mut Self {
        self.insert(self.owner.key.cluster.clone(), &child, vec![child.namespace().into()], false)
    }

    /// Wants this child in one of the manifest's `clusters`, or with `""` in the host's own.
    pub fn add_in(&mut self, cluster: &str, child: impl AnyObject) -> &mut Self {
        self.insert(cluster.into(), &child, vec![child.namespace().into()], false)
    }

    /// Wants a copy of `source` under its name in each of these namespaces of the owner's cluster.
    /// A copy gets the content, labels and annotations, less the marks by which a deploy tool would
    /// claim it.
    pub fn add_copies(
        &mut self,
        source: &dyn AnyObject,
        namespaces: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> &mut Self {
        let namespaces: BTreeSet<String> = namespaces.into_iter().map(|it| it.as_ref().into()).collect();
        if namespaces.is_empty() {
            return self;
        }
        self.insert(self.owner.key.cluster.clone(), source, Vec::from_iter(namespaces), true)
    }

    fn insert(&mut self, cluster: String, object: &dyn AnyObject, namespaces: Vec<String>, copy: bool) -> &mut Self {
        let (kind, name) = (object.kind(), object.name().to_owned());
        match object.to_value() {
            Ok(mut value) => {
                if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
                    metadata.remove("namespace");
                }
                let body = Body { cluster, kind, name, copy, json: value.to_string() };
                self.wanted.entry(body).or_default().extend(namespaces);
            }
            Err(error) => {
                for namespace in namespaces {
                    let key = Key::new(&kind, &namespace, &name).in_cluster(&cluster);
                    self.keep.insert(key.clone());
                    self.failed.push((key, error.clone()));
                }
            }
        }
        self
    }

    /// Neither writes nor prunes this child, such as one whose wanted state could not be worked out.
    /// It has no effect on a child that is added too.
    pub fn keep(&mut self, child: Key) -> &mut Self {
        self.keep.insert(child);
        self
    }

    /// Prunes nothing, for when the wanted set is not known in full.
    pub fn keep_all(&mut self) -> &mut Self {
        self.options.keep_all = true;
        self
    }

    /// Syncs only the children in these namespaces, and leaves all others as they are. It is for a reconcile that
    /// knows [what has changed](crate::Context::changes). The owner must exist, and not be terminating.
    pub fn only_in(&mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.options.namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        self
    }

    /// Also removes what others added to a child, outside its metadata and status. That suits
    /// copies of stored objects, which already have the server's defaults.
    pub fn exact(&mut self) -> &mut Self {
        self.options.exact = true;
        self
    }

    /// Deletes and makes anew a child whose change the server refuses, such as a RoleBinding with
    /// another role, once a dry run shows the new one to be valid. Without this such a child fails,
    /// since deleting a volume claim or a workload loses more than its spec.
    pub fn replace_immutable(&mut self) -> &mut Self {
        self.options.replace_immutable = true;
        self
    }

    /// Takes over any object of a wanted name that nothing else controls. From then on it is a
    /// child, and is deleted like one.
    pub fn adopt(&mut self) -> &mut Self {
        self.options.adopt = true;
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
        let Self { owner, wanted, mut keep, failed, mut options } = self;
        if !options.keep_all && NOTES.with_borrow(|notes| notes.partial_list) {
            runtime::warn("pruning nothing, since a list left out an object of the wrong shape");
            options.keep_all = true;
        }
        let wanted = in_key_order(wanted);
        for key in wanted.iter().flat_map(Child::keys) {
            keep.remove(&key);
        }

        let mut report = Report { failed, ..Report::default() };
        match backend().sync(&owner, wanted, Vec::from_iter(keep), options) {
            Ok(entries) => entries.into_iter().for_each(|entry| report.add(entry)),
            Err(error) => report.failed.push((owner.key, error)),
        }
        report
    }
}

/// A replay compares the list, so its order must not depend on the order of the adds, nor on a
/// Secret's values, which a recording replaces.
fn in_key_order(wanted: BTreeMap<Body, Vec<String>>) -> Vec<Child> {
    let mut by_first_key = BTreeMap::new();
    for (place, (body, mut namespaces)) in wanted.into_iter().enumerate() {
        namespaces.sort();
        let child = Child { body, namespaces };
        let first = child.keys().next();
        by_first_key.insert((first, place), child);
    }
    by_first_key.into_values().collect()
}
