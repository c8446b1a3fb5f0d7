//! Tells when some of a project's files have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use pintle_core::{Digest, Timers};
use pintle_manager::source::Watcher;

/// Marks a folder of build products. Cargo puts one in `target`, for example.
const CACHE_TAG: &str = "CACHEDIR.TAG";

pub struct FileChanges {
    root: PathBuf,
    matters: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    watcher: Watcher,
    seen: Listing,
}

#[derive(Default)]
struct Listing {
    dirs: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Version>,
}

#[derive(Clone, Copy)]
struct Version {
    /// The time of the last write, and the size. While these stay, the file is not read again.
    stamp: (Option<SystemTime>, u64),
    digest: Digest,
}

impl Listing {
    fn contents(&self) -> impl Iterator<Item = (&PathBuf, Digest)> {
        self.files.iter().map(|(path, version)| (path, version.digest))
    }
}

impl FileChanges {
    /// `matters` gets paths relative to `root`. Hidden files and build products never matter.
    pub fn from_now(root: &Path, matters: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        let (matters, watcher) = (Box::new(matters), Watcher::default());
        let mut changes = Self { root: root.into(), matters, watcher, seen: Listing::default() };
        changes.seen = changes.list();
        changes
    }

    /// Returns once the files' contents differ from when it last returned, so no save is missed in between.
    pub async fn next(&mut self) {
        loop {
            self.watcher.aim(self.seen.dirs.clone());
            let now = self.list();
            let earlier = std::mem::replace(&mut self.seen, now);
            if self.seen.contents().ne(earlier.contents()) {
                return;
            }
            if self.seen.dirs == earlier.dirs {
                // Some file systems send no events.
                let _ = tokio::time::timeout(Timers::default().rescan, self.watcher.changed()).await;
            }
        }
    }

    fn list(&self) -> Listing {
        let (mut listing, mut unread) = (Listing::default(), vec![self.root.clone()]);
        while let Some(dir) = unread.pop() {
            let entries = dir.read_dir().into_iter().flatten().flatten();
            for entry in entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '#'])) {
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    unread.extend(Some(path).filter(|dir| !dir.join(CACHE_TAG).exists()));
                } else if path.strip_prefix(&self.root).is_ok_and(&self.matters)
                    && let Ok(version) = self.version_of(&path)
                {
                    listing.files.insert(path, version);
                }
            }
            listing.dirs.insert(dir);
        }
        listing
    }

    fn version_of(&self, path: &Path) -> io::Result<Version> {
        let stamp = path.metadata().map(|file| (file.modified().ok(), file.len()))?;
        match self.seen.files.get(path) {
            Some(known) if known.stamp == stamp => Ok(*known),
            _ => Ok(Version { stamp, digest: Digest::of(&fs::read(path)?) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_files_that_matter_count_and_each_change_counts_once() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        };
        let mut changes = FileChanges::from_now(root.path(), |path| path.extension().is_some_and(|it| it == "rs"));
        let mut has_changed = || changes.next().now_or_never().is_some();

        ["notes.txt", ".#lib.rs", ".git/a.rs", "target/CACHEDIR.TAG", "target/a.rs"].into_iter().for_each(write);
        assert!(!has_changed());
        write("src/new/a.rs");
        assert!(has_changed());
        assert!(!has_changed());
        fs::File::create(root.path().join("src/new/a.rs")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(!has_changed(), "a save that changes nothing");
        fs::write(root.path().join("src/new/a.rs"), "x").unwrap();
        assert!(has_changed());
        fs::remove_file(root.path().join("src/new/a.rs")).unwrap();
        assert!(has_changed());
    }
}
