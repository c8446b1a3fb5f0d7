//! What the plugin directories ask for.
//!
//! A scan alone cannot tell a removed controller from a broken or half-saved file, so this
//! remembers which file gave which name.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    mem,
    path::{Path, PathBuf},
};

use pintle_core::{
    LabelSelector, Timers,
    status::{Problem, reason},
};
use pintle_runtime::rollout::{DesiredState, LastGoodRecord};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{
    files::blocking,
    reader::{self, Document, ReadError},
    saves::Saves,
    watcher::Watcher,
};

/// How many times `manifest-settle` all scans wait for a file that is being saved.
const LONGEST_SAVE: u32 = 5;

/// By controller name. A broken file that has never given a name goes by its path.
pub type Files = BTreeMap<String, DesiredState>;

pub struct Directories {
    dirs: Vec<PathBuf>,
    selector: LabelSelector,
    known: BTreeMap<String, Known>,
    timers: Timers,
}

struct Known {
    file: PathBuf,
    /// None for a name from before this host started.
    desired: Option<DesiredState>,
    /// Set while no file gives the name.
    forget_at: Option<Instant>,
}

impl Directories {
    pub fn new(dirs: Vec<PathBuf>, selector: LabelSelector, records: &[LastGoodRecord], timers: Timers) -> Self {
        let known = records.iter().filter_map(|record| {
            Some((record.name.clone(), Known { file: record.origin.file()?.into(), desired: None, forget_at: None }))
        });
        Self { dirs, selector, known: known.collect(), timers }
    }

    /// Publishes every scan, even one that finds the same manifests, since a component may have
    /// changed. A change in one of `component_dirs` prompts a scan too.
    pub async fn follow(
        mut self,
        mut component_dirs: watch::Receiver<BTreeSet<PathBuf>>,
        publish: watch::Sender<Option<Files>>,
    ) -> Infallible {
        let (mut watcher, mut saving_since, settle) = (Watcher::default(), None, self.timers.manifest_settle);
        loop {
            watcher.aim(component_dirs.borrow_and_update().iter().chain(&self.dirs).cloned().collect());
            let (dirs, selector) = (self.dirs.clone(), self.selector.clone());
            let saves = Saves { settle, last_seen: watcher.last_seen() };
            let scan = blocking(move || Scan::of(&dirs, &selector, &saves)).await;

            // The whole scan waits for a save, or a new component could run under the old manifest. If that goes
            // on, the file counts as broken, so that it holds up no other controller.
            saving_since = scan.has_unfinished.then(|| saving_since.unwrap_or_else(Instant::now));
            if saving_since.is_none_or(|since: Instant| since.elapsed() >= settle * LONGEST_SAVE) {
                publish.send_replace(Some(self.interpret(scan)));
            }

            let forgettings = self.known.values().filter_map(|known| known.forget_at);
            let next_poll = match saving_since {
                Some(_) => Instant::now() + settle / 4,
                None => forgettings.fold(Instant::now() + self.timers.rescan, Ord::min),
            };
            tokio::select! {
                () = watcher.changed() => {}
                Ok(()) = component_dirs.changed() => {}
                () = sleep_until(next_poll) => {}
            }
        }
    }

    fn interpret(&mut self, mut scan: Scan) -> Files {
        let mut earlier = mem::take(&mut self.known);
        for (name, documents) in mem::take(&mut scan.named) {
            let earlier_file = earlier.remove(&name).map(|known| known.file);
            let (file, desired) = choose(&name, documents, earlier_file);
            self.known.insert(name, Known { file, desired: Some(desired), forget_at: None });
        }
        let now = Instant::now();
        for (name, mut known) in earlier {
            if let Some(problem) = scan.excuse(&known.file) {
                (known.desired, known.forget_at) = (Some(DesiredState::from_file(&known.file, Err(problem))), None);
                scan.shown.insert(known.file.clone());
            } else if known.desired.is_none()
                || *known.forget_at.get_or_insert(now + self.timers.manifest_linger) <= now
            {
                continue;
            }
            self.known.insert(name, known);
        }

        let named = self.known.iter().filter_map(|(name, known)| Some((name.clone(), known.desired.clone()?)));
        let is_shown = |path: &Path| scan.shown.iter().any(|file| file == path || file.parent() == Some(path));
        let nameless = scan.nameless.iter().filter(|(path, _)| !is_shown(path));
        let nameless = nameless
            .map(|(path, error)| (path.display().to_string(), DesiredState::from_file(path, Err(invalid(error)))));
        named.chain(nameless).collect()
    }
}

/// Of two documents with one name neither is taken, since either may be the stale copy.
fn choose(
    name: &str,
    mut documents: Vec<(PathBuf, Document)>,
    earlier_file: Option<PathBuf>,
) -> (PathBuf, DesiredState) {
    let places: Vec<_> = documents.iter().map(|(_, document)| document.place.to_string()).collect();
    let incumbent = documents.iter().position(|(file, _)| Some(file) == earlier_file.as_ref());
    let (file, document) = documents.swap_remove(incumbent.unwrap_or(0));
    let spec = match documents.is_empty() {
        true => document.manifest.map(|manifest| manifest.spec).map_err(|error| invalid(&error)),
        false => {
            let message = format!("{name} is defined more than once, at {}; keep one", places.join(" and "));
            Err(Problem::new(reason::DUPLICATE_NAME, message))
        }
    };
    let desired = DesiredState::from_file(&file, spec);
    (file, desired)
}

fn invalid(error: &ReadError) -> Problem {
    Problem::new(reason::INVALID_MANIFEST, error)
}

/// One reading of the directories.
#[derive(Default)]
struct Scan {
    named: BTreeMap<String, Vec<(PathBuf, Document)>>,
    /// The first error of each file or directory that belongs to no name.
    nameless: BTreeMap<PathBuf, ReadError>,
    /// The first of any kind, for each file or directory that may have held more than it gave.
    doubtful: BTreeMap<PathBuf, ReadError>,
    /// The files whose errors show under a name that they gave before.
    shown: BTreeSet<PathBuf>,
    /// Some file is still being saved.
    has_unfinished: bool,
}

impl Scan {
    fn of(dirs: &[PathBuf], selector: &LabelSelector, saves: &Saves) -> Self {
        let mut scan = Self::default();
        for dir in dirs {
            match reader::manifest_files(dir) {
                Ok(files) => files.iter().for_each(|file| scan.add(file, selector, saves)),
                Err(error) => scan.add_nameless(dir, error),
            }
        }
        scan
    }

    fn add(&mut self, file: &Path, selector: &LabelSelector, saves: &Saves) {
        let documents = match reader::read(file) {
            _ if saves.is_unfinished(file) => {
                self.has_unfinished = true;
                return self.add_nameless(file, ReadError::new(file, None, "it is still being written"));
            }
            Ok(documents) => documents,
            Err(error) => return self.add_nameless(file, error),
        };
        if documents.is_empty() {
            let cause = "the file holds no Controller any more; to remove the controller, delete the file";
            self.doubtful.insert(file.into(), ReadError::new(file, None, cause));
        }
        for document in documents.into_iter().map(Document::unless_a_tenants) {
            if let Err(error) = &document.manifest {
                self.doubtful.entry(file.into()).or_insert_with(|| error.clone());
            }
            let is_selected = selector.matches(|key| document.labels.get(key).map(String::as_str));
            match (document.name.clone(), &document.manifest) {
                (Some(name), _) if is_selected => self.named.entry(name).or_default().push((file.into(), document)),
                (None, Err(error)) => self.add_nameless(file, error.clone()),
                _ => {}
            }
        }
    }

    fn add_nameless(&mut self, path: &Path, error: ReadError) {
        self.doubtful.entry(path.into()).or_insert_with(|| error.clone());
        self.nameless.entry(path.into()).or_insert(error);
    }

    /// Why a name that `file` gave before may be missing although nobody removed it.
    fn excuse(&self, file: &Path) -> Option<Problem> {
        file.ancestors().take(2).find_map(|path| self.doubtful.get(path)).map(invalid)
    }
}
