//! Binds a description's watches to informers, as the API and the grants change.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use pintle_core::{
    Access, ApiError, KindRef, Query, Resource,
    description::{EveryKind, Kinds, Watch},
    reason,
    status::{
        Problem,
        reason::{HOST_FORBIDDEN, SYNCING},
    },
};
use pintle_kube::{Cluster, InformerSpec, Lane};
use smol_str::SmolStr;

use super::{Controller, Feed, Version, mailbox::Opening};

const MAX_WARNINGS: usize = 10;

#[derive(Default)]
pub(super) struct Watches {
    bound: RwLock<Binding>,
    /// The feeds whose objects this version has been shown, and in which opening of the mailbox.
    replayed: Mutex<HashSet<(Arc<Feed>, Opening)>>,
}

#[derive(Default)]
struct Binding {
    /// Each feed, with the numbers of the watches that it serves.
    feeds: HashMap<Arc<Feed>, Arc<[usize]>>,
    blocker: Option<Problem>,
    warnings: Vec<String>,
}

impl Watches {
    pub fn served_by(&self, feed: &Feed) -> Option<Arc<[usize]>> {
        self.bound.read().feeds.get(feed).cloned()
    }

    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        self.bound.read().feeds.keys().cloned().collect()
    }

    /// Why the version cannot work.
    pub fn blocker(&self) -> Option<Problem> {
        self.bound.read().blocker.clone()
    }

    /// What is wrong with members of its wildcards.
    pub fn warnings(&self) -> Vec<String> {
        self.bound.read().warnings.clone()
    }

    /// The synced feeds whose objects are still to be shown. Each is given once an opening.
    pub fn take_unreplayed(&self, opening: Opening) -> Vec<Arc<Feed>> {
        let readable = self.feeds().into_iter().filter(|feed| feed.informer.is_readable());
        let readable: HashSet<_> = readable.map(|feed| (feed, opening)).collect();
        let mut replayed = self.replayed.lock();
        let new = readable.difference(&replayed).map(|(feed, _)| feed.clone()).collect();
        *replayed = readable;
        new
    }

    pub fn forget_replays(&self) {
        self.replayed.lock().clear();
    }

    /// Starts and releases informers as needed. Tells whether the blocker or the warnings changed.
    pub fn refresh(&self, controller: &Controller, version: &Version) -> bool {
        let new = Binding::of(controller, version);
        let mut bound = self.bound.write();
        let changed = (&bound.blocker, &bound.warnings) != (&new.blocker, &new.warnings);
        *bound = new;
        changed
    }
}

impl Version {
    /// Whether a refresh would leave its watches blocked for this reason.
    pub(super) fn is_still_blocked(&self, controller: &Controller, reason: &str) -> bool {
        Binding::of(controller, self).blocker.is_some_and(|blocker| blocker.reason == reason)
    }
}

impl Binding {
    fn of(controller: &Controller, version: &Version) -> Self {
        let mut binder =
            Binder { controller, version, feeds: HashMap::new(), blockers: Vec::new(), warnings: BTreeSet::new() };
        for (name, named) in &version.clusters {
            binder.check_cluster(name, &named.cluster);
        }
        for (number, watch) in version.description.watches.iter().enumerate() {
            let cluster = &version.clusters[watch.kinds.cluster()].cluster;
            match &watch.kinds {
                _ if !cluster.current_catalog().is_loaded() => {}
                Kinds::One(kind) => binder.bind_one(number, watch, kind, cluster),
                Kinds::Every(kinds) => binder.bind_every(number, watch, kinds, cluster),
            }
        }
        binder.finish()
    }
}

struct Binder<'a> {
    controller: &'a Controller,
    version: &'a Version,
    feeds: HashMap<Arc<Feed>, Vec<usize>>,
    blockers: Vec<Problem>,
    warnings: BTreeSet<String>,
}

impl Binder<'_> {
    fn check_cluster(&mut self, name: &str, cluster: &Cluster) {
        let catalog = cluster.current_catalog();
        let error =
            cluster.client().problem().or_else(|| catalog.error().cloned()).or_else(|| catalog.require_loaded().err());
        self.blockers.extend(error.map(|error| problem(name, &error)));
    }

    fn bind_one(&mut self, number: usize, watch: &Watch, kind: &KindRef, cluster: &Arc<Cluster>) {
        let resolved = cluster.current_catalog().resolve(kind).map_err(|error| match error.reason.as_str() {
            // The catalog is loaded, so this is a group that is down.
            reason::NOT_SYNCED => ApiError::new(reason::UNREACHABLE, error.message),
            _ => error,
        });
        let allowed = resolved.and_then(|resource| {
            resource.check_namespace(&watch.query.namespace)?;
            self.authorize(watch, &resource, &watch.query.namespace).map(|()| resource)
        });
        let trouble = match allowed {
            Ok(resource) => self.bind(number, watch, cluster, &resource, &watch.query.namespace, Lane::Named),
            Err(error) => Some(error),
        };
        self.blockers.extend(trouble.map(|error| problem(&kind.cluster, &error)));
    }

    fn bind_every(&mut self, number: usize, watch: &Watch, kinds: &EveryKind, cluster: &Arc<Cluster>) {
        let catalog = cluster.current_catalog();
        let mut troubles: Vec<_> =
            catalog.crd_error().filter(|_| kinds.crd_labels.is_some()).cloned().into_iter().collect();
        for resource in catalog.kinds().filter_map(|kind| kinds.pick(kind)) {
            for namespace in self.granted_namespaces(watch, resource) {
                troubles.extend(self.bind(number, watch, cluster, resource, &namespace, Lane::Wildcard));
            }
        }
        let problems = troubles.iter().map(|error| problem(&kinds.cluster, error));
        self.warnings.extend(problems.filter(|problem| problem.reason != SYNCING).map(|problem| problem.message));
    }

    /// Where a wildcard may watch `resource`: everywhere that it asks to, or else where grants say.
    fn granted_namespaces(&self, watch: &Watch, resource: &Resource) -> BTreeSet<SmolStr> {
        let may_watch = |namespace: &&SmolStr| {
            resource.check_namespace(namespace).is_ok() && self.authorize(watch, resource, namespace).is_ok()
        };
        let asked = &watch.query.namespace;
        match may_watch(&asked) {
            true => [asked.clone()].into(),
            false if asked.is_empty() => self.version.spec.grants.namespaces().filter(may_watch).cloned().collect(),
            false => BTreeSet::new(),
        }
    }

    fn authorize(&self, watch: &Watch, resource: &Resource, namespace: &str) -> Result<(), ApiError> {
        let (cluster, name) = (watch.kinds.cluster(), watch.query.fields.name().unwrap_or_default());
        let authorize =
            |verb| self.controller.authorize(self.version, &Access::to(cluster, verb, resource, namespace, name));
        authorize("list").and_then(|()| authorize("watch"))
    }

    /// Gives the informer's trouble, if it has any.
    fn bind(
        &mut self,
        number: usize,
        watch: &Watch,
        cluster: &Arc<Cluster>,
        resource: &Arc<Resource>,
        namespace: &SmolStr,
        lane: Lane,
    ) -> Option<ApiError> {
        let query = Query { namespace: namespace.clone(), ..watch.query.clone() };
        let informer =
            cluster.informer_in(lane, InformerSpec { resource: resource.clone(), query, projection: watch.projection });
        let feed = self.controller.feed(watch.kinds.cluster(), cluster, informer);
        let trouble = feed.informer.trouble();
        self.feeds.entry(feed).or_default().push(number);
        trouble
    }

    fn finish(self) -> Binding {
        let beyond = self.warnings.len().saturating_sub(MAX_WARNINGS);
        let rest = (beyond > 0).then(|| format!("and {beyond} more kinds cannot be watched"));
        Binding {
            feeds: self.feeds.into_iter().map(|(feed, numbers)| (feed, numbers.into())).collect(),
            blocker: self.blockers.into_iter().min_by_key(|problem| problem.reason == SYNCING),
            warnings: self.warnings.into_iter().take(MAX_WARNINGS).chain(rest).collect(),
        }
    }
}

fn problem(cluster_name: &str, error: &ApiError) -> Problem {
    let (reason, preface) = match (error.code, error.reason.as_str()) {
        (403, _) => (HOST_FORBIDDEN, "the host lacks RBAC: "),
        (0, reason::NOT_SYNCED) => (SYNCING, ""),
        (0, reason::NOT_GRANTED) => (reason::NOT_GRANTED, ""),
        (0, reason::INVALID_KUBECONFIG) => (reason::INVALID_KUBECONFIG, ""),
        (0, reason::UNKNOWN_KIND) | (404, _) => (reason::UNKNOWN_KIND, ""),
        (0, reason::INVALID_ARGUMENT) | (400 | 405, _) => ("InvalidWatch", ""),
        _ => (reason::UNREACHABLE, ""),
    };
    match cluster_name {
        "" => Problem::new(reason, format_args!("{preface}{}", error.message)),
        name => Problem::new(reason, format_args!("cluster {name}: {preface}{}", error.message)),
    }
}
