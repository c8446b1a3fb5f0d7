//! Reads: from the cache, where they subscribe, or live from the server.

use std::marker::PhantomData;

use super::{Cluster, NOTES, ServedKind};
use crate::backend::{ReadOptions, Source, Target, backend};
use crate::model::{Error, FromObject, Kind, Object, Resource, Result, Selector};
use crate::runtime;

impl Cluster {
    /// One object from the cache. The namespace is empty for a cluster-scoped kind.
    pub fn get<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>> {
        self.query::<T>().in_namespace(namespace).get(name)
    }

    /// The matching objects of all namespaces, from the cache.
    pub fn list<T: Resource>(&self, selector: &Selector) -> Result<List<T>> {
        self.query::<T>().labels(selector).list()
    }

    /// A typed read with more options.
    pub fn query<T: Resource>(&self) -> Query<T> {
        Query::new(self.target(&Kind::of::<T>(), "", ""), ReadOptions::default())
    }

    /// A read of any kind. It gives handles, so nothing is copied or parsed until it is looked at.
    pub fn objects(&self, kind: &Kind) -> Query<Object> {
        Query::new(self.target(kind, "", ""), ReadOptions::default())
    }

    /// Every served kind. The key runs again when one comes, goes or changes.
    pub fn kinds(&self) -> Result<Vec<ServedKind>> {
        backend().kinds(&self.name, None)
    }

    /// As [`kinds`](Self::kinds), for one group.
    pub fn kinds_in(&self, group: &str) -> Result<Vec<ServedKind>> {
        backend().kinds(&self.name, Some(group))
    }

    /// The groups whose API is down. A kind of theirs that `kinds` lacks may exist all the same.
    pub fn stale_groups(&self) -> Result<Vec<String>> {
        backend().stale_groups(&self.name)
    }
}

/// A read, to finish with [`get`](Query::get) or [`list`](Query::list).
///
/// In a reconcile, a cached read is a subscription: the key runs again when the answer changes. Of an
/// [`Object`], only the parts that the reconcile asks for count.
#[must_use]
pub struct Query<T> {
    source: Source,
    target: Target,
    options: ReadOptions,
    form: PhantomData<fn() -> T>,
}

impl<T> Query<T> {
    pub(crate) fn new(target: Target, options: ReadOptions) -> Self {
        Self { source: Source::Cache, target, options, form: PhantomData }
    }

    /// Without this, a list covers every namespace.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.target.namespace = namespace.into();
        self
    }

    /// An object that does not match counts as absent. A live `get` takes no selectors.
    pub fn labels(mut self, selector: &Selector) -> Self {
        self.options.label_selector = selector.to_string();
        self
    }

    /// Such as `spec.nodeName=a`. The cache takes any path; the server, only those it indexes.
    pub fn fields(mut self, selector: &str) -> Self {
        self.options.field_selector = selector.into();
        self
    }

    /// `metadata` is enough, so a much smaller informer can serve.
    pub fn metadata_only(mut self) -> Self {
        self.options.metadata_only = true;
        self
    }

    /// Keeps `metadata.managedFields`.
    pub fn managed_fields(mut self) -> Self {
        self.options.managed_fields = true;
        self
    }

    /// Reads the cache and subscribes to nothing. For a busy kind that every key reads, whose
    /// [`Watch::map`](crate::Watch::map) knows better whom a change concerns.
    pub fn unsubscribed(mut self) -> Self {
        self.options.unsubscribed = true;
        self
    }

    /// Asks the server. It costs a request, and subscribes to nothing.
    pub fn live(mut self) -> Self {
        self.source = Source::Server;
        self
    }

    /// Gets a subresource, such as `scale`. Only the server has those.
    pub fn subresource(mut self, subresource: &str) -> Self {
        self.target.subresource = subresource.into();
        self.live()
    }
}

impl<T: FromObject> Query<T> {
    /// An object of the wrong shape is the error `Malformed`, never `None`.
    pub fn get(&self, name: &str) -> Result<Option<T>> {
        let target = Target { name: name.into(), ..self.target.clone() };
        backend().get(self.source, &target, &self.options)?.as_ref().map(T::from_object).transpose()
    }

    /// Sorted by namespace and name.
    pub fn list(&self) -> Result<List<T>> {
        let mut list = List { items: Vec::new(), malformed: Vec::new() };
        for object in backend().list(self.source, &self.target, &self.options)? {
            match T::from_object(&object) {
                Ok(item) => list.items.push(item),
                Err(error) => {
                    note_malformed(&error);
                    list.malformed.push((object, error));
                }
            }
        }
        Ok(list)
    }
}

fn note_malformed(error: &Error) {
    runtime::warn(error.message());
    NOTES.with_borrow_mut(|notes| notes.partial_list = true);
}

/// The objects of a list that have the expected shape. It derefs to a slice.
///
/// Any other is logged and set aside, so that it holds up none of the rest. It still exists, so
/// [`Children`](crate::Children) prunes nothing in this reconcile. Code of your own that acts on
/// an object's absence should call [`complete`](List::complete).
#[derive(Debug)]
pub struct List<T> {
    items: Vec<T>,
    malformed: Vec<(Object, Error)>,
}

impl<T> List<T> {
    /// The objects that were set aside, and why.
    pub fn malformed(&self) -> &[(Object, Error)] {
        &self.malformed
    }

    /// All of the objects, or the error of the first that was set aside.
    pub fn complete(self) -> Result<Vec<T>> {
        self.malformed.into_iter().next().map_or(Ok(self.items), |(_, error)| Err(error))
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}
