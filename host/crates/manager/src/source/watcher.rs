//! Tells when directories may have changed. It does not say what changed: whoever cares must look.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
    event::{ModifyKind, RenameMode},
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

/// One save is often several writes, and one deployment several files.
const QUIET: Duration = Duration::from_millis(50);
/// So that a directory that is never quiet is still read.
const LONGEST_BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Watcher {
    touched: Arc<Notify>,
    renamed: Arc<Mutex<BTreeSet<PathBuf>>>,
    watches: Option<RecommendedWatcher>,
    has_warned: bool,
}

impl Watcher {
    /// Watches these directories as they are now. Call it before each look: a watch sticks to its
    /// directory, and another may have taken that one's place.
    pub fn aim(&mut self, dirs: BTreeSet<PathBuf>) {
        match watch(dirs, self.touched.clone(), self.renamed.clone()) {
            Ok(watches) => self.watches = watches,
            Err(error) if !std::mem::replace(&mut self.has_warned, true) => {
                tracing::warn!("cannot watch the plugin directories, so changes wait for the next poll: {error}");
            }
            Err(_) => {}
        }
    }

    /// The files that were last seen to be moved into place, and not written there.
    pub fn renamed(&self) -> BTreeSet<PathBuf> {
        self.renamed.lock().clone()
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
    renamed: Arc<Mutex<BTreeSet<PathBuf>>>,
) -> notify::Result<Option<RecommendedWatcher>> {
    if dirs.is_empty() {
        return Ok(None);
    }
    let ours = dirs.clone();
    let handler = move |event: notify::Result<Event>| {
        let is_ours = |path: &PathBuf| path.ancestors().take(2).any(|path| ours.contains(path));
        for (kind, path) in event.iter().flat_map(|event| event.paths.iter().map(|path| (event.kind, path))) {
            match kind {
                EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => {}
                EventKind::Modify(ModifyKind::Name(RenameMode::To)) if is_ours(path) => {
                    _ = renamed.lock().insert(path.clone())
                }
                _ => _ = renamed.lock().remove(path),
            }
        }
        if !event.is_ok_and(|event| !event.need_rescan() && !event.paths.iter().any(is_ours)) {
            touched.notify_one();
        }
    };
    // Without the kinds that are reads, or each look would prompt the next.
    let mut watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE))?;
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
}
