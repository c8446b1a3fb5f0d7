//! A model of the host's `children`, by the rules of docs/children.md.

mod clean_up;
mod marks;

use std::collections::BTreeMap;
use std::rc::Rc;

use self::marks::Relation;
pub use self::marks::marked_owner;
use super::apply::{self, Applied, Applier};
use super::world::World;
use crate::backend::{Backend, Body, Child, Entry, Owner, ReadOptions, Source, SyncOptions, Target};
use crate::client::{Cluster, Kinds, Scope};
use crate::controller::Declarations;
use crate::model::{AnyObject, Dynamic, Error, Key, Kind, Object, Result};

/// One owner, and the children that it has in the cache.
pub struct Family<'a> {
    world: &'a World,
    owner: &'a Owner,
    declared: Rc<Declarations>,
    listed: BTreeMap<Key, Object>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
enum Removal {
    Delete,
    Release,
}

/// The state of an [`Entry`], with its object.
type Outcome = (&'static str, Option<Object>);

impl<'a> Family<'a> {
    pub fn new(world: &'a World, owner: &'a Owner) -> Self {
        let declared = world.state().run.declared.clone();
        Self { world, owner, declared, listed: BTreeMap::new(), entries: Vec::new() }
    }

    pub fn sync(mut self, wanted: &[Child], keep: &[Key], options: &SyncOptions) -> Result<Vec<Entry>> {
        if options.namespaces.is_none() {
            self.world.state().run.synced.insert(self.owner.key.clone());
        } else if self.owner.uid.is_empty() || self.owner.deleting {
            let message = "the option namespaces needs an owner that exists and is not being deleted";
            return Err(Error::new("InvalidArgument", message));
        }
        self.list();
        self.listed.retain(|key, _| is_in_scope(key, options));
        self.release_orphans();
        // With no object in hand, wanting nothing may only mean that the owner is gone or has left its watch.
        if self.owner.uid.is_empty() && wanted.is_empty() && keep.is_empty() && !options.keep_all {
            self.dispose_unless_watched()?;
        }

        let mut bodies = BTreeMap::<_, Vec<_>>::new();
        for child in wanted {
            child.keys().for_each(|key| bodies.entry(key).or_default().push(&child.body));
        }
        let is_unwanted = |key: &Key| !(options.keep_all || bodies.contains_key(key) || keep.contains(key));
        let unwanted: Vec<_> = self.listed.extract_if(.., |key, _| is_unwanted(key)).collect();
        for (key, bodies) in bodies {
            let outcome = self.check(&key, &bodies, options).and_then(|()| self.converge(&key, bodies[0], options));
            self.note(key, outcome);
        }
        self.remove(unwanted, Removal::Delete);
        self.entries.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(self.entries)
    }

    fn list(&mut self) {
        for scope in &self.declared.clone().children {
            let members = members(scope).unwrap_or_else(|error| {
                self.note(Key::synthetic("the served kinds").in_cluster(&scope.cluster), Err(error));
                Vec::new()
            });
            let options =
                ReadOptions { label_selector: self.narrow(&scope.options.label_selector), ..Default::default() };
            for kind in members {
                let target = Cluster::named(&scope.cluster).target(&kind, &scope.namespace, "");
                match self.world.read("list", Source::Cache, &target, &options) {
                    Ok(found) => {
                        let children: Vec<_> = found.into_iter().filter(|it| self.is_child(it)).collect();
                        self.listed.extend(children.into_iter().map(|it| (it.key(), it)));
                    }
                    Err(error) => {
                        let state = if scope.is_wildcard() { "unlisted" } else { "failed" }.into();
                        self.entries.push(Entry { key: target.key(), state, object: None, error: Some(error) });
                    }
                }
            }
        }
    }

    fn check(&self, key: &Key, bodies: &[&Body], options: &SyncOptions) -> Result<()> {
        let flaw = match bodies.len() {
            _ if key.name.is_empty() => "a child needs a name",
            2.. => "the child was added twice",
            _ if !is_in_scope(key, options) => "the child is outside the namespaces of the sync",
            _ if !self.declared.children.iter().any(|scope| scope.covers(key)) => {
                "the controller declares no children of this kind, namespace and cluster"
            }
            _ => return Ok(()),
        };
        Err(Error::new("InvalidChild", flaw))
    }

    fn converge(&self, key: &Key, wanted: &Body, options: &SyncOptions) -> Result<Outcome> {
        let mut body = apply::normalize(key, serde_json::from_str(&wanted.json)?)?;
        if wanted.copy {
            let metadata = serde_json::from_value(body["metadata"].take())?;
            let mut metadata = Dynamic { metadata, ..Dynamic::new(&wanted.kind, "", "") }.portable().metadata;
            metadata.labels.get_or_insert_default().remove("app.kubernetes.io/instance");
            body["metadata"] = serde_json::to_value(metadata)?;
        }
        self.mark(key, &mut body);

        let (target, &SyncOptions { exact, replace_immutable, .. }) = (&target(key, &wanted.kind), options);
        let applier = Applier { world: self.world, target, body, exact, replace_immutable };
        apply::retrying(target, self.listed.get(key).cloned(), &|found| {
            let Some(found) = found else {
                // Foreground deletion would remove a new child again, and never finish.
                return Ok(if self.owner.deleting { ("waiting", None) } else { ("written", Some(applier.create()?)) });
            };
            let may_write = match self.relation(&found) {
                Relation::Child => true,
                Relation::Adoptable => !self.owner.deleting,
                Relation::Unowned if options.adopt => !self.owner.deleting,
                Relation::Unowned | Relation::Foreign => return Ok(("foreign", Some(found))),
            };
            if !may_write || found.deleting() {
                return Ok(("waiting", None));
            }
            Ok(match applier.repair(found)? {
                Applied::Unchanged(child) => ("current", Some(child)),
                Applied::Written(child) => ("written", Some(child)),
                Applied::Deferred => ("deferred", None),
            })
        })
    }

    fn remove(&mut self, children: Vec<(Key, Object)>, removal: Removal) {
        for (key, cached) in children {
            let state = apply::retrying(&target(&key, &cached.kind()), Some(cached), &|found| {
                let Some(child) = found.filter(|it| self.is_child(it)) else { return Ok(None) };
                Ok(Some(match removal {
                    Removal::Release => {
                        apply::unchanged(&child).merge_patch(&self.release(&child)).and(Ok("released"))?
                    }
                    Removal::Delete if child.deleting() => "terminating",
                    Removal::Delete if !self.world.confirm()? => "deferred",
                    Removal::Delete => apply::unchanged(&child).delete().and(Ok("pruned"))?,
                }))
            });
            if let Some(state) = state.transpose() {
                self.note(key, state.map(|state| (state, None)));
            }
        }
    }

    fn is_child(&self, object: &Object) -> bool {
        self.relation(object) == Relation::Child
    }

    fn note(&mut self, key: Key, outcome: Result<Outcome>) {
        self.entries.push(match outcome {
            Ok((state, object)) => Entry { key, state: state.into(), object, error: None },
            Err(error) => Entry { key, state: "failed".into(), object: None, error: Some(error) },
        });
    }
}

fn is_in_scope(key: &Key, options: &SyncOptions) -> bool {
    options.namespaces.as_ref().is_none_or(|scope| scope.contains(&key.namespace))
}

fn target(key: &Key, kind: &Kind) -> Target {
    Cluster::named(&key.cluster).target(kind, &key.namespace, &key.name)
}

/// The kinds that a watch stands for at present.
fn members(scope: &Scope) -> Result<Vec<Kind>> {
    let every = match &scope.kinds {
        Kinds::One(kind) => return Ok(vec![kind.clone()]),
        Kinds::Every(every) => every,
    };
    let served = Cluster::named(&scope.cluster).kinds()?.into_iter();
    let served = served.filter(|served| served.namespaced || scope.namespace.is_empty());
    Ok(served.filter_map(|served| every.pick(&served)).collect())
}
