//! Keeps one rollout going for each name that a file or an object gives.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use pintle_core::manifest::Source;
use tokio::{
    sync::{Notify, oneshot, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    directories::Files,
    fetch::Fetcher,
    objects::Objects,
    report::{Board, Fate},
    rollout::{Rollout, Services},
    store::{Record, Store},
    wanted::Wanted,
};
use crate::Host;

pub struct Roster {
    host: Arc<Host>,
    services: Arc<Services>,
    entries: BTreeMap<String, Entry>,
    /// Each ends with its name, once its controller is gone.
    tasks: JoinSet<String>,
    /// Records from an earlier run that no manifest has claimed yet.
    unclaimed: Vec<Record>,
    scans: watch::Sender<()>,
    component_dirs: watch::Sender<BTreeSet<PathBuf>>,
    board: Arc<Board>,
}

struct Entry {
    rollout: Arc<Rollout>,
    wanted: watch::Sender<Wanted>,
    /// Its name stays taken until its calls in flight have ended.
    removed: CancellationToken,
}

impl Roster {
    pub fn new(host: Arc<Host>, fetcher: Fetcher, store: Store, records: Vec<Record>) -> Self {
        let (scans, news) = (watch::Sender::new(()), Arc::new(Notify::new()));
        let (gate, lease_notes) = (host.gate().clone(), host.notes().clone());
        Self {
            host,
            services: Arc::new(Services {
                fetcher,
                store,
                scans: scans.subscribe(),
                news: news.clone(),
                gate,
                lease_notes,
            }),
            entries: BTreeMap::new(),
            tasks: JoinSet::new(),
            unclaimed: records,
            scans,
            component_dirs: watch::Sender::default(),
            board: Arc::new(Board::new(news)),
        }
    }

    /// The directories that hold the component files of all manifests.
    pub fn component_dirs(&self) -> watch::Receiver<BTreeSet<PathBuf>> {
        self.component_dirs.subscribe()
    }

    pub fn board(&self) -> Arc<Board> {
        self.board.clone()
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
        let mut all: BTreeMap<_, _> = objects.iter().map(|(name, object)| (name, object.wanted.clone())).collect();
        for (name, wanted) in files {
            let mut wanted = wanted.clone();
            if objects.contains_key(name) {
                wanted.notes.push("a Controller object has this name too, and is ignored: the file wins".into());
            }
            all.insert(name, wanted);
        }
        self.note_component_dirs(all.values());

        for (name, entry) in self.entries.iter().filter(|(_, entry)| !entry.removed.is_cancelled()) {
            let earlier = entry.wanted.borrow().clone();
            match all.get(name).filter(|wanted| wanted.revision.origin.continues(&earlier.revision.origin)) {
                Some(wanted) if *wanted == earlier => {}
                Some(wanted) => drop(entry.wanted.send_replace(wanted.clone())),
                None => entry.removed.cancel(),
            }
        }
        for (name, wanted) in all {
            if !self.entries.contains_key(name) {
                self.start(name.clone(), wanted);
            }
        }

        self.board.post(objects.iter().filter_map(|(name, object)| {
            let fate = match files.get(name).and_then(|wanted| wanted.revision.origin.file()) {
                Some(file) => Fate::Shadowed(file.into()),
                None => Fate::Runs(self.entries.get(name).filter(|it| !it.removed.is_cancelled())?.rollout.clone()),
            };
            Some((object.clone(), fate))
        }));
    }

    fn start(&mut self, name: String, wanted: Wanted) {
        let origin = &wanted.revision.origin;
        let is_own = |record: &Record| {
            record.name == name && (record.origin == *origin || record.origin.file().and(origin.file()).is_some())
        };
        let record = self.unclaimed.iter().position(is_own).map(|index| self.unclaimed.swap_remove(index));
        let wanted = watch::Sender::new(wanted);
        let rollout = Rollout::new(self.host.controller(&name), self.services.clone(), wanted.subscribe(), record);
        let entry = Entry { rollout: Arc::new(rollout), wanted, removed: CancellationToken::new() };

        let (host, rollout, removed) = (self.host.clone(), entry.rollout.clone(), entry.removed.clone());
        self.entries.insert(name.clone(), entry);
        self.tasks.spawn(async move {
            removed.run_until_cancelled(rollout.run()).await;
            rollout.forget().await;
            host.remove(&name).await;
            name
        });
    }

    /// Their manifests were removed while no host ran.
    async fn drop_unclaimed(&mut self, are_objects_known: bool) {
        let is_settled = |record: &mut Record| are_objects_known || record.origin.file().is_some();
        for record in self.unclaimed.extract_if(.., is_settled).collect::<Vec<_>>() {
            self.services.store.remove(Some(record)).await;
        }
    }

    fn note_component_dirs<'a>(&self, all: impl Iterator<Item = &'a Wanted>) {
        let mut dirs = BTreeSet::new();
        for Wanted { revision, .. } in all {
            for source in revision.spec.iter().flat_map(|spec| spec.sources()) {
                if let Source::File(path) = source {
                    dirs.extend(self.services.fetcher.dirs_of(&revision.origin, path));
                }
            }
        }
        if *self.component_dirs.borrow() != dirs {
            self.component_dirs.send_replace(dirs);
        }
    }
}
