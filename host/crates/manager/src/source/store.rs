//! The last good version of each controller, on disk.
//!
//! ```text
//! CACHE_DIR/last-good/v1/NAME.SCOPE.json   a Record
//! CACHE_DIR/last-good/v1/blobs/HEX         a component that some record names, by its SHA-256
//! ```
//!
//! Hosts may share it. Whatever is missing, unreadable or damaged counts as never stored.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use pintle_core::{
    Digest, LabelSelector,
    manifest::{Spec, validate_name},
};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{
    files::{self, blocking},
    wanted::{Finding, Origin, Version},
};

/// A release that changes the layout or the meaning of a record takes the next number.
const FORMAT: &str = "v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub origin: Origin,
    pub version: Version,
    /// The newest spec, whose rights and `suspend` bind `version` too.
    pub binding: Arc<Spec>,
    /// The verdict on the wanted version's canary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Finding>,
}

/// Clones are the same store.
#[derive(Clone)]
pub struct Store {
    disk: Option<Arc<Disk>>,
    /// Keeps changes in the order in which they were asked for, even those that nobody awaits any more.
    turn: Arc<Mutex<()>>,
}

impl Store {
    pub fn new(cache_dir: Option<PathBuf>, selector: &LabelSelector) -> Self {
        let selector = selector.to_string();
        let disk = cache_dir.map(|dir| Arc::new(Disk { dir: dir.join("last-good").join(FORMAT), selector }));
        Self { disk, turn: Arc::default() }
    }

    /// The records of objects, of files in these directories, and of files in ones that are gone.
    pub async fn records(&self, plugin_dirs: Vec<PathBuf>) -> Vec<Record> {
        let Some(disk) = self.disk.clone() else { return Vec::new() };
        let may_be_ours = move |record: &Record| {
            let dir = record.origin.file().and_then(Path::parent);
            dir.is_none_or(|dir| plugin_dirs.iter().any(|ours| ours == dir) || !dir.exists())
        };
        blocking(move || disk.records().filter(|record| may_be_ours(record) && disk.path(record).exists()).collect())
            .await
    }

    pub async fn component(&self, digest: Digest) -> Option<Wasm> {
        let disk = self.disk.clone()?;
        blocking(move || disk.component(digest)).await
    }

    /// Puts `new` in the place of `record`. `components` are those of `new` that the old one may lack.
    ///
    /// Cancel safe: this changes `record` and starts the write in one step. The future that it gives
    /// only waits for the write's end.
    pub async fn replace(
        &self,
        record: &mut Option<Record>,
        new: Option<Record>,
        components: Vec<Wasm>,
    ) -> impl Future<Output = ()> + use<> {
        let turn = self.turn.clone().lock_owned().await;
        let (old, disk) = (std::mem::replace(record, new.clone()), self.disk.clone());
        let write = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let (Some(disk), Some(Record { name, .. })) = (disk, new.as_ref().or(old.as_ref())) else { return };
            if let Err(error) = disk.replace(old.as_ref(), new.as_ref(), &components) {
                tracing::warn!(
                    controller = name,
                    "cannot keep the last good version in {}: {error}",
                    disk.dir.display()
                );
            }
        });
        async { drop(write.await) }
    }

    pub async fn remove(&self, mut record: Option<Record>) {
        if record.is_some() {
            self.replace(&mut record, None, Vec::new()).await.await;
        }
    }
}

struct Disk {
    dir: PathBuf,
    selector: String,
}

impl Disk {
    fn records(&self) -> impl Iterator<Item = Record> {
        let read = |path: PathBuf| serde_json::from_slice::<Record>(&fs::read(path).ok()?).ok();
        entries(&self.dir)
            .filter_map(read)
            .filter(|record| validate_name(&record.name).is_ok() && record.version.is_sound())
    }

    fn component(&self, digest: Digest) -> Option<Wasm> {
        let bytes = files::read(&self.blob(digest), MAX_COMPONENT_BYTES).ok()?;
        Some(Wasm::new(bytes.into())).filter(|wasm| wasm.digest == digest)
    }

    fn replace(&self, old: Option<&Record>, new: Option<&Record>, components: &[Wasm]) -> io::Result<()> {
        fs::create_dir_all(self.blobs())?;
        // Or another host could sweep away a blob before the record that names it is there.
        let lock = File::create(self.dir.join("lock"))?;
        lock.lock()?;
        for wasm in components.iter().filter(|wasm| self.component(wasm.digest).is_none()) {
            self.write(&self.blob(wasm.digest), &wasm.bytes)?;
        }
        if let Some(new) = new {
            self.write(&self.path(new), &serde_json::to_vec_pretty(new)?)?;
        }
        if let Some(stale) = old.map(|old| self.path(old)).filter(|old| new.is_none_or(|new| self.path(new) != *old)) {
            match fs::remove_file(stale) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.sweep()
    }

    /// Drafts start among the blobs, so those that a crash left go too.
    fn sweep(&self) -> io::Result<()> {
        let mut named = HashSet::new();
        for record in self.records() {
            named.extend(record.version.digests.iter().map(|digest| self.blob(digest)));
        }
        entries(&self.blobs()).filter(|blob| !named.contains(blob)).try_for_each(fs::remove_file)
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.blobs())?;
        draft.write_all(content)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        Ok(())
    }

    /// Hosts with other plugin directories or selectors may use the same name for something else.
    fn path(&self, record: &Record) -> PathBuf {
        let place = match &record.origin {
            Origin::File(path) => path.parent().unwrap_or(path).as_os_str().as_encoded_bytes(),
            Origin::Object { uid } => uid.as_bytes(),
        };
        let scope = Digest::of(&[place, b"\0", self.selector.as_bytes()].concat());
        self.dir.join(format!("{}.{}.json", record.name, &scope.hex()[..16]))
    }

    fn blobs(&self) -> PathBuf {
        self.dir.join("blobs")
    }

    fn blob(&self, digest: Digest) -> PathBuf {
        self.blobs().join(digest.hex())
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
