//! Tells when directories may have changed. It does not say what changed: whoever cares must look.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
    event::{ModifyKind, RenameMode},
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::saves::LastSeen;

/// One save is often several writes, and one deployment several files.
const QUIET: Duration = Duration::from_millis(50);
/// So that a directory that is never quiet is still read.
const LONGEST_BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Watcher {
    touched: Arc<Notify>,
    last_seen: Arc<Mutex<BTreeMap<PathBuf, LastSeen>>>,
    watches: Option<RecommendedWatcher>,
    has_warned: bool,
}

impl Watcher {
    /// Watches these directories as they are now. Call it before each look: a watch sticks to its
    /// directory, and another may have taken that one's place.
    pub fn aim(&mut self, dirs: BTreeSet<PathBuf>) {
        match watch(dirs, self.touched.clone(), self.last_seen.clone()) {
            Ok(watches) => self.watches = watches,
            Err(error) if !std::mem::replace(&mut self.has_warned, true) => {
                tracing::warn!("cannot watch the plugin directories, so changes wait for the next poll: {error}");
            }
            Err(_) => {}
        }
    }

    pub(super) fn last_seen(&self) -> BTreeMap<PathBuf, LastSeen> {
        self.last_seen.lock().clone()
    }

    /// Returns at the end of a burst of changes.
    pub async fn changed(&self) {
        self.touched.notified().await;
        let burst = async { while timeout(QUIET, self.touched.notified()).await.is_ok() {} };
        let _ = timeout(LONGEST_BURST, burst).await;
    }
}

fn watch(
    dirs: BTreeSet<PathBuf>,
    touched: Arc<Notify>,
    last_seen: Arc<Mutex<BTreeMap<PathBuf, LastSeen>>>,
) -> notify::Result<Option<RecommendedWatcher>> {
    if dirs.is_empty() {
        return Ok(None);
    }
    let ours = dirs.clone();
    let handler = move |event: notify::Result<Event>| {
        let is_ours = |path: &PathBuf| path.ancestors().take(2).any(|path| ours.contains(path));
        for (kind, path) in event.iter().flat_map(|event| event.paths.iter().map(|path| (event.kind, path))) {
            let seen = match kind {
                EventKind::Modify(ModifyKind::Name(RenameMode::Both) | ModifyKind::Metadata(_)) => continue,
                EventKind::Modify(ModifyKind::Name(RenameMode::To)) => Some(LastSeen::Renamed),
                // Other systems do not tell of the closing.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => Some(LastSeen::Open),
                _ => None,
            };
            match seen.filter(|_| is_ours(path)) {
                Some(seen) => last_seen.lock().insert(path.clone(), seen),
                None => last_seen.lock().remove(path),
            };
        }
        if !event.is_ok_and(|event| !event.need_rescan() && !event.paths.iter().any(is_ours)) {
            touched.notify_one();
        }
    };
    // Without the kinds that are reads, or each look would prompt the next.
    let mut watcher = RecommendedWatcher::new(
        handler,
        Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE),
    )?;
    for dir in &dirs {
        // The parent tells when the directory comes, goes or is replaced. It need not be readable.
        if let Some(parent) = dir.parent() {
            let _ = watcher.watch(parent, RecursiveMode::NonRecursive);
        }
        match watcher.watch(dir, RecursiveMode::NonRecursive) {
            Err(error) if dir.read_dir().is_ok() => return Err(error),
            _ => {}
        }
    }
    Ok(Some(watcher))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_prompts_a_look_and_a_look_prompts_nothing() {
        let root = tempfile::tempdir().unwrap();
        let [dir, marker] = ["plugins", "marker"].map(|name| root.path().join(name));
        fs::create_dir(&dir).unwrap();
        fs::write(dir.join("a.yaml"), "").unwrap();
        let mut watcher = Watcher::default();
        watcher.aim([dir.clone()].into());

        fs::read(dir.join("a.yaml")).unwrap();
        assert_eq!(dir.read_dir().unwrap().count(), 1);
        fs::write(marker, "a neighbour").unwrap();
        // The watcher's thread answers this only between batches of events.
        for _ in 0..2 {
            watcher.watches.as_mut().unwrap().watch(&dir, RecursiveMode::NonRecursive).unwrap();
        }
        assert!(watcher.touched.notified().now_or_never().is_none());

        fs::write(dir.join("a.yaml"), "changed").unwrap();
        timeout(Duration::from_secs(60), watcher.changed()).await.unwrap();
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_file_is_seen_to_be_open_from_its_first_write_until_it_is_closed() {
        let (dir, mut watcher) = (tempfile::tempdir().unwrap(), Watcher::default());
        let path = dir.path().join("a.yaml");
        watcher.aim([dir.path().into()].into());
        let comes_to_be = async |wanted| {
            while watcher.last_seen().get(&path).copied() != wanted {
                timeout(Duration::from_secs(60), watcher.changed()).await.unwrap();
            }
        };
        let mut file = fs::File::create(&path).unwrap();
        std::io::Write::write_all(&mut file, b"half").unwrap();
        comes_to_be(Some(LastSeen::Open)).await;
        drop(file);
        comes_to_be(None).await;
    }
}
