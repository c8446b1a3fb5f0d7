//! Keeps one rollout going for each name that a file or an object gives.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use pintle_core::manifest::Source;
use pintle_runtime::rollout::{DesiredState, LastGoodRecord};
use tokio::{
    sync::{oneshot, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    driver::{Driver, DriverContext},
    handle::RolloutHandle,
    object_status::NameOwner,
    status_writer::StatusWriter,
};
use crate::{
    Host,
    source::{Fetcher, Files, LastGoodStore, Objects},
};

pub struct RolloutManager {
    context: DriverContext,
    entries: BTreeMap<String, Entry>,
    /// Each ends with its name, once its controller is gone.
    tasks: JoinSet<String>,
    /// Records from an earlier run that no manifest has claimed yet.
    unclaimed: Vec<LastGoodRecord>,
    scans: watch::Sender<()>,
    component_dirs: watch::Sender<BTreeSet<PathBuf>>,
    status_writer: Arc<StatusWriter>,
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
        fetcher: Fetcher,
        store: LastGoodStore,
        records: Vec<LastGoodRecord>,
        status_writer: Arc<StatusWriter>,
    ) -> Self {
        let scans = watch::Sender::new(());
        Self {
            context: DriverContext { host, fetcher: Arc::new(fetcher), store, scans: scans.subscribe() },
            entries: BTreeMap::new(),
            tasks: JoinSet::new(),
            unclaimed: records,
            scans,
            component_dirs: watch::Sender::default(),
            status_writer,
        }
    }

    /// The directories that hold the component files of all manifests.
    pub fn component_dirs(&self) -> watch::Receiver<BTreeSet<PathBuf>> {
        self.component_dirs.subscribe()
    }

    /// Either side is `None` until it is known. Returns only if a rollout panics.
    pub async fn run(
        mut self,
        mut files: watch::Receiver<Option<Files>>,
        mut objects: watch::Receiver<Option<Objects>>,
        started: oneshot::Sender<()>,
    ) -> anyhow::Error {
        let mut started = Some(started);
        loop {
            let mut was_scanned = false;
            tokio::select! {
                biased;
                Ok(()) = files.changed() => was_scanned = true,
                Ok(()) = objects.changed() => {}
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(name) => drop(self.entries.remove(&name)),
                    Err(error) => return anyhow::Error::new(error).context("a rollout failed"),
                },
            }
            // Files come first, or an object could run under a name that a file is about to take.
            let Some(files) = files.borrow().clone() else { continue };
            let objects = objects.borrow().clone();
            self.assign(&files, objects.as_ref().unwrap_or(&Objects::new()));
            if objects.is_some() {
                self.context.host.mark_complete();
            }
            // After the manifests, so that no rollout pairs a new component with an old spec.
            if was_scanned {
                self.scans.send_replace(());
            }
            self.drop_unclaimed(objects.is_some()).await;
            if let Some(started) = started.take() {
                let _ = started.send(());
            }
        }
    }

    fn assign(&mut self, files: &Files, objects: &Objects) {
        let mut all: BTreeMap<_, _> = objects.iter().map(|(name, object)| (name, object.desired.clone())).collect();
        for (name, desired) in files {
            let mut desired = desired.clone();
            if objects.contains_key(name) {
                desired.warnings.push("a Controller object has this name too, and is ignored: the file wins".into());
            }
            all.insert(name, desired);
        }
        self.update_component_dirs(all.values());

        for (name, entry) in self.entries.iter().filter(|(_, entry)| !entry.removed.is_cancelled()) {
            let earlier = entry.desired.borrow().clone();
            match all.get(name).filter(|desired| desired.revision.origin.continues(&earlier.revision.origin)) {
                Some(desired) if *desired == earlier => {}
                Some(desired) => drop(entry.desired.send_replace(desired.clone())),
                None => entry.removed.cancel(),
            }
        }
        for (name, desired) in all {
            if !self.entries.contains_key(name) {
                self.start(name.clone(), desired);
            }
        }

        self.status_writer.set_objects(objects.iter().filter_map(|(name, object)| {
            let owner = match files.get(name).and_then(|desired| desired.revision.origin.file()) {
                Some(file) => NameOwner::File(file.into()),
                None => {
                    NameOwner::Rollout(self.entries.get(name).filter(|it| !it.removed.is_cancelled())?.handle.clone())
                }
            };
            Some((object.clone(), owner))
        }));
    }

    fn start(&mut self, name: String, desired: DesiredState) {
        let origin = &desired.revision.origin;
        let is_own = |record: &LastGoodRecord| {
            record.name == name && (record.origin == *origin || record.origin.file().and(origin.file()).is_some())
        };
        let record = self.unclaimed.iter().position(is_own).map(|index| self.unclaimed.swap_remove(index));
        let desired = watch::Sender::new(desired);
        let (host, removed) = (self.context.host.clone(), CancellationToken::new());
        let handle = Arc::new(RolloutHandle::new(host.controller(&name), self.status_writer.waker()));
        let driver = Driver::start(self.context.clone(), handle.clone(), desired.subscribe(), record);

        self.entries.insert(name.clone(), Entry { handle, desired, removed: removed.clone() });
        self.tasks.spawn(async move {
            driver.run(removed).await;
            host.remove(&name).await;
            name
        });
    }

    /// Deletes the records whose manifests were removed while no host ran.
    async fn drop_unclaimed(&mut self, are_objects_known: bool) {
        let is_settled = |record: &mut LastGoodRecord| are_objects_known || record.origin.file().is_some();
        for record in self.unclaimed.extract_if(.., is_settled).collect::<Vec<_>>() {
            self.context.store.replace(Some(record), None, Vec::new()).await;
        }
    }

    fn update_component_dirs<'a>(&self, all: impl Iterator<Item = &'a DesiredState>) {
        let mut dirs = BTreeSet::new();
        for DesiredState { revision, .. } in all {
            for source in revision.spec.iter().flat_map(|spec| spec.sources()) {
                if let Source::File(path) = source {
                    dirs.extend(self.context.fetcher.dirs_of(&revision.origin, path));
                }
            }
        }
        if *self.component_dirs.borrow() != dirs {
            self.component_dirs.send_replace(dirs);
        }
    }
}
