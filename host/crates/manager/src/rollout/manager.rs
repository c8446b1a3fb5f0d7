//! Keeps one rollout going for each name that a file or an object gives.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use pintle_core::{
    ControllerId,
    manifest::ComponentSource,
    status::{Problem, reason},
};
use pintle_runtime::rollout::{Claim, DesiredState, LastGoodRecord, ManifestRevision};
use tokio::{
    sync::{oneshot, watch},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    admission::{self, AdmissionResult},
    departure::{self, departing},
    driver::{Driver, DriverContext},
    handle::RolloutHandle,
    mirrors::Original,
    object_status::Treatment,
    status_keeper,
    status_writer::StatusWriter,
};
use crate::{
    Host,
    source::{Contents, ControllerObject, Files, LastGoodStore, Objects, Places},
};

/// Of Controllers, and of NamespacedControllers. Each kind has its own, so that no tenant holds up a Controller.
pub type ByKind<T> = [T; 2];

/// What each controller is asked for, with its manifest if that is an object.
type Assignments<'a> = BTreeMap<ControllerId, (DesiredState, Option<&'a Arc<ControllerObject>>)>;

pub struct RolloutManager {
    context: DriverContext,
    entries: BTreeMap<ControllerId, Entry>,
    /// Each ends with its name, once its controller is gone.
    tasks: JoinSet<ControllerId>,
    /// Records from an earlier run that no manifest has claimed yet.
    unclaimed: Vec<LastGoodRecord>,
    scans: watch::Sender<()>,
    component_dirs: watch::Sender<BTreeSet<PathBuf>>,
    originals: watch::Sender<Vec<Original>>,
    writers: ByKind<Arc<StatusWriter>>,
}

struct Entry {
    handle: Arc<RolloutHandle>,
    desired: watch::Sender<DesiredState>,
    /// Its name stays taken until its calls in flight have ended.
    removed: CancellationToken,
}

impl RolloutManager {
    pub fn new(
        host: Arc<Host>,
        places: Places,
        store: LastGoodStore,
        records: Vec<LastGoodRecord>,
        writers: ByKind<Arc<StatusWriter>>,
    ) -> Self {
        let scans = watch::Sender::new(());
        Self {
            context: DriverContext { host, places: Arc::new(places), store, scans: scans.subscribe() },
            entries: BTreeMap::new(),
            tasks: JoinSet::new(),
            unclaimed: records,
            scans,
            component_dirs: watch::Sender::default(),
            originals: watch::Sender::default(),
            writers,
        }
    }

    /// The directories that hold the component files of all manifests.
    pub fn component_dirs(&self) -> watch::Receiver<BTreeSet<PathBuf>> {
        self.component_dirs.subscribe()
    }

    /// The controllers that come from files.
    pub fn originals(&self) -> watch::Receiver<Vec<Original>> {
        self.originals.subscribe()
    }

    /// Each input is `None` until it is known. Returns only if a rollout panics.
    pub async fn run(
        mut self,
        mut files: watch::Receiver<Option<Files>>,
        [mut controllers, mut tenants]: ByKind<watch::Receiver<Option<Objects>>>,
        started: oneshot::Sender<()>,
    ) -> anyhow::Error {
        let (mut started, host) = (Some(started), self.context.host.clone());
        let (mut notes, services) = (host.notes().changes(), host.services());
        let mut registered = services.registered.subscribe();
        loop {
            let mut was_scanned = false;
            tokio::select! {
                biased;
                Ok(()) = files.changed() => was_scanned = true,
                Ok(()) = controllers.changed() => {}
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(id) => drop(self.entries.remove(&id)),
                    Err(error) => return anyhow::Error::new(error).context("a rollout failed"),
                },
                Ok(()) = notes.changed() => {}
                Ok(()) = registered.changed() => {}
                Ok(()) = tenants.changed() => {}
                // On a standby, nothing else tells that a swap has left room within a tenant's caps.
                () = sleep(services.timers.rescan), if services.setup.tenants.is_some() => {}
            }
            // Files come first, or an object could run under a name that a file is about to take.
            let Some(files) = files.borrow().clone() else { continue };
            let [of_controllers, of_tenants] = &self.writers;
            let verdicts = [self.admit(&controllers, of_controllers), self.admit(&tenants, of_tenants)];
            self.assign(&files, &verdicts);
            if verdicts[0].is_some() {
                host.mark_complete();
            }
            // After the manifests, so that no rollout pairs a new component with an old spec.
            if was_scanned {
                self.scans.send_replace(());
            }
            self.drop_unclaimed(verdicts.iter().all(Option::is_some)).await;
            if let Some(started) = started.take() {
                let _ = started.send(());
            }
        }
    }

    /// None until both the objects and their seals are known.
    fn admit(&self, objects: &watch::Receiver<Option<Objects>>, writer: &StatusWriter) -> Option<Vec<AdmissionResult>> {
        let (objects, seals) = (objects.borrow().clone()?, writer.vouchers.current()?);
        let running = |id: &ControllerId| self.live(id)?.handle.status()?.running;
        Some(admission::admit(self.context.host.services(), &objects, &seals, running))
    }

    fn live(&self, id: &ControllerId) -> Option<&Entry> {
        self.entries.get(id).filter(|entry| !entry.removed.is_cancelled())
    }

    fn assign(&mut self, files: &Files, verdicts: &ByKind<Option<Vec<AdmissionResult>>>) {
        let admitted = verdicts.iter().flatten().flatten();
        let admitted = admitted.filter_map(|(object, it)| Some((object.id.clone(), (it.clone().ok()?, Some(object)))));
        let mut all: Assignments<'_> = admitted.collect();
        for (name, desired) in files {
            let (id, mut desired) = (ControllerId::new("", name), desired.clone());
            if all.contains_key(&id) {
                desired.warnings.push("a Controller object has this name too, and is ignored: the file wins".into());
            }
            all.insert(id, (desired, None));
        }
        self.keep_converters(&mut all, verdicts[0].is_some());
        self.update_component_dirs(all.values().map(|(desired, _)| desired));

        for (id, entry) in self.entries.iter().filter(|(_, entry)| !entry.removed.is_cancelled()) {
            let earlier = entry.desired.borrow().clone();
            match all.get(id).filter(|(desired, _)| desired.revision.origin.continues(&earlier.revision.origin)) {
                Some((desired, object)) => {
                    self.attach(&entry.handle, *object);
                    if *desired != earlier {
                        entry.desired.send_replace(desired.clone());
                    }
                }
                None => entry.removed.cancel(),
            }
        }
        for (id, (desired, object)) in all {
            if !self.entries.contains_key(&id) {
                self.start(id, desired, object);
            }
        }
        let original = |(name, DesiredState { revision, .. }): (&String, &DesiredState)| {
            let handle = self.live(&ControllerId::new("", name))?.handle.clone();
            Some(Original { file: revision.origin.file()?.into(), spec: revision.spec.clone().ok(), handle })
        };
        self.originals.send_replace(files.iter().filter_map(original).collect());
        for (writer, verdicts) in self.writers.iter().zip(verdicts) {
            let treated = |verdict: &AdmissionResult| (verdict.0.clone(), self.treatment(files, verdict));
            verdicts.iter().for_each(|verdicts| writer.set_objects(verdicts.iter().map(treated).collect()));
        }
    }

    /// Adds the controllers whose manifests are gone, and whose converters must stay.
    fn keep_converters(&self, all: &mut Assignments<'_>, are_objects_known: bool) {
        let services = self.context.host.services();
        for (id, (desired, object)) in all.iter_mut() {
            if let Some(problem) = object.and_then(|it| departure::hold_of_object(services, id, &it.object)) {
                *desired = departing(desired.clone(), desired.revision.restriction.as_deref(), problem);
            }
        }
        for (id, entry) in self.entries.iter().filter(|(_, entry)| !entry.removed.is_cancelled()) {
            let plugin = &entry.handle.controller.plugin;
            let converts = || !plugin.converters.crds().is_empty() || entry.desired.borrow().revision.spec.is_err();
            if !all.contains_key(id)
                && let Some(problem) = departure::hold(services, id, converts())
            {
                let desired =
                    departing(entry.desired.borrow().clone(), plugin.permissions.newest().as_deref(), problem);
                all.insert(id.clone(), (desired, None));
            }
        }
        for record in self.unclaimed.iter().filter(|record| are_objects_known || record.origin.file().is_some()) {
            let (id, version) = (ControllerId::new("", &record.name), &record.version);
            if !all.contains_key(&id)
                && let Some(problem) = departure::hold(services, &id, !version.spec.conversion.is_empty())
            {
                let (origin, spec) = (record.origin.clone(), Ok(version.spec.clone()));
                let revision = ManifestRevision { origin, generation: version.generation, spec, restriction: None };
                all.insert(id, (departing(revision.into(), Some(&record.restriction), problem), None));
            }
        }
    }

    /// A file is its host's own.
    fn attach(&self, handle: &RolloutHandle, object: Option<&Arc<ControllerObject>>) {
        let services = self.context.host.services();
        *handle.controller.object.lock() = object.map(|it| it.object.clone());
        handle.set_claim(object.map_or(Claim::Ours, |it| Claim::of(&it.status, &services.setup.installation)));
    }

    fn treatment(&self, files: &Files, (object, verdict): &AdmissionResult) -> Treatment {
        let namesake = files.get(object.id.name.as_str()).filter(|_| !object.id.is_tenant());
        if let Some(file) = namesake.and_then(|desired| desired.revision.origin.file()) {
            let message = format_args!("this object is ignored: the file {} has its name, and wins", file.display());
            return Treatment::Ignored(Problem::new(reason::DUPLICATE_NAME, message));
        }
        match (verdict, self.live(&object.id)) {
            (Err(problem), _) => Treatment::Ignored(problem.clone()),
            (Ok(_), Some(entry)) => Treatment::Rollout(entry.handle.clone()),
            (Ok(_), None) => Treatment::Waiting,
        }
    }

    fn start(&mut self, id: ControllerId, desired: DesiredState, object: Option<&Arc<ControllerObject>>) {
        let (origin, mark) = (&desired.revision.origin, id.mark());
        let is_own = |record: &LastGoodRecord| {
            record.name == mark && (record.origin == *origin || record.origin.file().and(origin.file()).is_some())
        };
        let record = self.unclaimed.iter().position(is_own).map(|index| self.unclaimed.swap_remove(index));
        let (desired, writer) = (watch::Sender::new(desired), &self.writers[usize::from(id.is_tenant())]);
        let (host, removed) = (self.context.host.clone(), CancellationToken::new());
        let handle = Arc::new(RolloutHandle::new(host.controller(&id), writer.waker()));
        self.attach(&handle, object);
        let driver = Driver::start(self.context.clone(), handle.clone(), desired.subscribe(), record);

        self.entries.insert(id.clone(), Entry { handle, desired, removed: removed.clone() });
        let object = object.map(|it| it.object.clone());
        self.tasks.spawn(async move {
            driver.run(removed).await;
            host.remove(&id).await;
            if let Some(object) = object {
                status_keeper::release(&host, &object).await;
            }
            id
        });
    }

    /// Deletes the records whose manifests were removed while no host ran.
    async fn drop_unclaimed(&mut self, are_objects_known: bool) {
        let is_settled = |record: &mut LastGoodRecord| are_objects_known || record.origin.file().is_some();
        for record in self.unclaimed.extract_if(.., is_settled).collect::<Vec<_>>() {
            self.context.store.replace(Some(record), None, Contents::default()).await;
        }
    }

    fn update_component_dirs<'a>(&self, all: impl Iterator<Item = &'a DesiredState>) {
        let mut dirs = BTreeSet::new();
        for DesiredState { revision, .. } in all {
            for source in revision.spec.iter().flat_map(|spec| spec.sources()) {
                if let ComponentSource::File(path) = source {
                    dirs.extend(self.context.places.dirs_of(&revision.origin, path));
                }
            }
        }
        if *self.component_dirs.borrow() != dirs {
            self.component_dirs.send_replace(dirs);
        }
    }
}
