//! Binds a description's watches to informers, as the API and the grants change.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use pintle_core::{
    Access, ApiError, KindRef, Query, Resource,
    description::{Description, EveryKind, Kinds, Watch},
    manifest::Spec,
    reason,
    status::{
        Problem,
        reason::{HOST_FORBIDDEN, SYNCING},
    },
};
use pintle_kube::{Catalog, Cluster, InformerSpec, Lane};
use smol_str::SmolStr;

use super::{
    permissions::Permissions,
    sources::{Source, Sources},
};

const MAX_WARNINGS: usize = 10;

pub(crate) struct NamedCluster {
    pub cluster: Arc<Cluster>,
    /// The last catalog whose changes the subscribed keys were told of.
    pub announced: Mutex<Arc<Catalog>>,
}

impl NamedCluster {
    pub(super) fn new(cluster: Arc<Cluster>) -> Self {
        Self { announced: cluster.current_catalog().into(), cluster }
    }
}

#[derive(Default)]
pub(crate) struct Watches {
    bound: RwLock<Binding>,
    /// The sources whose objects this version has been shown, and in which epoch of the inbox.
    replayed: Mutex<HashSet<(Arc<Source>, u64)>>,
}

#[derive(Default)]
pub(crate) struct Binding {
    /// Each source, with the numbers of the watches that it serves.
    sources: HashMap<Arc<Source>, Arc<[usize]>>,
    pub blocker: Option<Problem>,
    warnings: Vec<String>,
}

impl Watches {
    pub fn served_by(&self, source: &Source) -> Option<Arc<[usize]>> {
        self.bound.read().sources.get(source).cloned()
    }

    pub fn sources(&self) -> Vec<Arc<Source>> {
        self.bound.read().sources.keys().cloned().collect()
    }

    /// Why the version cannot work.
    pub fn blocker(&self) -> Option<Problem> {
        self.bound.read().blocker.clone()
    }

    /// What is wrong with members of its wildcards.
    pub fn warnings(&self) -> Vec<String> {
        self.bound.read().warnings.clone()
    }

    /// The synced sources whose objects are still to be shown. Each is given once an epoch.
    pub fn take_unreplayed(&self, epoch: u64) -> Vec<Arc<Source>> {
        let readable = self.sources().into_iter().filter(|source| source.informer.is_readable());
        let readable: HashSet<_> = readable.map(|source| (source, epoch)).collect();
        let mut replayed = self.replayed.lock();
        let new = readable.difference(&replayed).map(|(source, _)| source.clone()).collect();
        *replayed = readable;
        new
    }

    pub fn forget_replays(&self) {
        self.replayed.lock().clear();
    }

    /// Tells whether the blocker or the warnings changed.
    pub(super) fn replace(&self, new: Binding) -> bool {
        let mut bound = self.bound.write();
        let changed = (&bound.blocker, &bound.warnings) != (&new.blocker, &new.warnings);
        *bound = new;
        changed
    }
}

impl Binding {
    pub(super) fn new(
        spec: &Spec,
        description: &Description,
        clusters: &BTreeMap<SmolStr, NamedCluster>,
        permissions: &Permissions,
        all_sources: &Sources,
    ) -> Self {
        let (sources, blockers, warnings) = Default::default();
        let mut binder = Binder { spec, permissions, all_sources, sources, blockers, warnings };
        for (name, named) in clusters {
            binder.check_cluster(name, &named.cluster);
        }
        for (number, watch) in description.watches.iter().enumerate() {
            let cluster = &clusters[watch.kinds.cluster()].cluster;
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
    spec: &'a Spec,
    permissions: &'a Permissions,
    all_sources: &'a Sources,
    sources: HashMap<Arc<Source>, Vec<usize>>,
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
            false if asked.is_empty() => self.spec.grants.namespaces().filter(may_watch).cloned().collect(),
            false => BTreeSet::new(),
        }
    }

    fn authorize(&self, watch: &Watch, resource: &Resource, namespace: &str) -> Result<(), ApiError> {
        let (cluster, name) = (watch.kinds.cluster(), watch.query.fields.name().unwrap_or_default());
        let authorize =
            |verb| self.permissions.authorize(self.spec, &Access::to(cluster, verb, resource, namespace, name));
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
        let source = self.all_sources.acquire(watch.kinds.cluster(), cluster, informer);
        let trouble = source.informer.trouble();
        self.sources.entry(source).or_default().push(number);
        trouble
    }

    fn finish(self) -> Binding {
        let beyond = self.warnings.len().saturating_sub(MAX_WARNINGS);
        let rest = (beyond > 0).then(|| format!("and {beyond} more kinds cannot be watched"));
        Binding {
            sources: self.sources.into_iter().map(|(source, numbers)| (source, numbers.into())).collect(),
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
