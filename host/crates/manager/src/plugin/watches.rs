//! Binds a description's watches to informers, as the API and the grants change.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::{Mutex, RwLock};
use pintle_core::{
    Access, ApiError, KindRef, Query, Resource,
    description::{Description, EveryKind, Kinds, Watch},
    manifest::{ClusterSource, Spec},
    reason,
    status::{
        Problem,
        reason::{HOST_FORBIDDEN, OVER_QUOTA, SYNCING, TOO_MANY_WATCHES},
    },
};
use pintle_kube::{Catalog, Cluster, InformerSpec, Lane, files, resource_of};
use smol_str::SmolStr;

use super::{
    permissions::Permissions,
    sources::{Source, Sources},
};
use crate::accounts::Account;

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
    pub(super) fn blocked(problem: Problem) -> Self {
        Self { blocker: Some(problem), ..Self::default() }
    }

    pub(super) fn new(
        spec: &Spec,
        description: &Description,
        clusters: &BTreeMap<SmolStr, NamedCluster>,
        account: Option<&Account>,
        permissions: &Permissions,
        all_sources: &Sources,
    ) -> Self {
        let (wanted, blockers, warnings) = Default::default();
        let mut binder = Binder { spec, account, permissions, wanted, blockers, warnings };
        if let Err(problem) = binder.check_identity() {
            return Self::blocked(problem);
        }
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
        binder.finish(all_sources)
    }
}

struct Binder<'a> {
    spec: &'a Spec,
    account: Option<&'a Account>,
    permissions: &'a Permissions,
    wanted: Vec<Wanted<'a>>,
    blockers: Vec<Problem>,
    warnings: BTreeSet<String>,
}

/// An informer that the watch of this number needs.
struct Wanted<'a> {
    number: usize,
    watch: &'a Watch,
    cluster: &'a Arc<Cluster>,
    spec: InformerSpec,
}

impl<'a> Binder<'a> {
    /// Nothing is watched for an account that is gone, or that may not read the kubeconfig of another cluster.
    fn check_identity(&self) -> Result<(), Problem> {
        self.permissions.check_account(self.spec).map_err(|error| problem("", &error))?;
        let Some(account) = self.account else { return Ok(()) };
        account.check_exists()?;
        for source in self.spec.clusters.values() {
            if let ClusterSource::Secret(entry) = source {
                account.check_follow(&resource_of::<Secret>(), &entry.namespace, &entry.name)?;
            }
        }
        Ok(())
    }

    fn check_cluster(&mut self, name: &str, cluster: &Cluster) {
        let error = cluster.client().problem().or_else(|| cluster.current_catalog().trouble());
        self.blockers.extend(error.map(|error| problem(name, &error)));
    }

    fn bind_one(&mut self, number: usize, watch: &'a Watch, kind: &KindRef, cluster: &'a Arc<Cluster>) {
        let catalog = cluster.current_catalog();
        let resolved = catalog.resolve(kind).map_err(|error| match error.reason.as_str() {
            // The catalog is loaded, so this is a group that is down.
            reason::NOT_SYNCED => ApiError::new(reason::UNREACHABLE, error.message),
            _ => error,
        });
        if resolved.as_ref().is_ok_and(|resource| !watch.suits(resource)) {
            return;
        }
        let allowed = resolved.and_then(|resource| {
            resource.check_namespace(&watch.query.namespace)?;
            catalog.require_watchable(&resource)?;
            self.authorize(watch, &resource, &watch.query.namespace).map(|()| resource)
        });
        match allowed {
            Ok(resource) => self.want(number, watch, cluster, &resource, &watch.query.namespace),
            Err(error) => self.blockers.push(problem(&kind.cluster, &error)),
        }
    }

    fn bind_every(&mut self, number: usize, watch: &'a Watch, kinds: &EveryKind, cluster: &'a Arc<Cluster>) {
        let catalog = cluster.current_catalog();
        if let Some(error) = catalog.crd_error().filter(|_| kinds.crd_labels.is_some()) {
            self.note_trouble(watch, problem(&kinds.cluster, error));
        }
        for resource in catalog.kinds().filter_map(|kind| kinds.pick(kind)) {
            for namespace in self.granted_namespaces(watch, resource) {
                self.want(number, watch, cluster, resource, &namespace);
            }
        }
    }

    /// One member of a wildcard does not hold up the rest.
    fn note_trouble(&mut self, watch: &Watch, problem: Problem) {
        match watch.kinds {
            Kinds::One(_) => self.blockers.push(problem),
            Kinds::Every(_) => self.warnings.extend((problem.reason != SYNCING).then_some(problem.message)),
        }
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

    fn want(
        &mut self,
        number: usize,
        watch: &'a Watch,
        cluster: &'a Arc<Cluster>,
        resource: &Arc<Resource>,
        namespace: &SmolStr,
    ) {
        if let Some(account) = self.account.filter(|_| watch.kinds.cluster().is_empty())
            && let Err(refusal) =
                account.check_follow(resource, namespace, watch.query.fields.name().unwrap_or_default())
        {
            return self.note_trouble(watch, refusal.into());
        }
        let query = Query { namespace: namespace.clone(), ..watch.query.clone() };
        let spec = InformerSpec { resource: resource.clone(), query, projection: watch.projection };
        self.wanted.push(Wanted { number, watch, cluster, spec });
    }

    /// Starts no informer unless all fit, or a controller that cannot work would still use up the others' room.
    fn refuse_unless_all_fit(&mut self) {
        let room = files::room_for_watches();
        let is_new = |wanted: &&Wanted| !wanted.cluster.has_informer(&wanted.spec);
        let new = || self.wanted.iter().filter(is_new).map(|it| (it.watch.kinds.cluster(), &it.spec));
        let count_new = || new().collect::<HashSet<_>>().len();
        let refusal = if self.wanted.len() > room && count_new() > room {
            let (count, limit) = (self.wanted.len(), files::limit());
            let message = format!("the host's limit of {limit} open files leaves no room for its {count} watches");
            Some(Problem::new(TOO_MANY_WATCHES, message))
        } else {
            self.account.and_then(|it| it.cluster.check_room_for(count_new()).err()).map(|error| problem("", &error))
        };
        if let Some(refusal) = refusal {
            self.blockers.push(refusal);
            self.wanted.retain(|wanted| !is_new(&wanted));
        }
    }

    fn finish(mut self, all_sources: &Sources) -> Binding {
        // So that two controllers do not count on the same room.
        static ADMISSION: Mutex<()> = Mutex::new(());
        let (_turn, mut sources) = (ADMISSION.lock(), HashMap::<_, Vec<_>>::new());
        self.refuse_unless_all_fit();
        for Wanted { number, watch, cluster, spec } in std::mem::take(&mut self.wanted) {
            let lane = if watch.kinds.every().is_some() { Lane::Wildcard } else { Lane::Named };
            let source = all_sources.acquire(watch.kinds.cluster(), cluster, cluster.informer_in(lane, spec));
            source.informer.trouble().inspect(|error| self.note_trouble(watch, problem(watch.kinds.cluster(), error)));
            sources.entry(source).or_default().push(number);
        }

        let beyond = self.warnings.len().saturating_sub(MAX_WARNINGS);
        let rest = (beyond > 0).then(|| format!("and {beyond} more kinds cannot be watched"));
        Binding {
            sources: sources.into_iter().map(|(source, numbers)| (source, numbers.into())).collect(),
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
        (0, reason::LIMIT_EXCEEDED) => (OVER_QUOTA, ""),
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
