//! The last good version of each controller, on disk.
//!
//! ```text
//! CACHE_DIR/last-good/v1/NAME.SCOPE.json         a LastGoodRecord
//! CACHE_DIR/last-good/v1/blobs/HEX               a component that some record names, by its SHA-256
//! CACHE_DIR/last-good/v1/provenance/HEX.SOURCE   under a trust policy, the Provenance of that component
//! CACHE_DIR/last-good/v1/SCOPE.note              a note that a host with an election keeps on its Lease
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

use pintle_core::{ControllerId, Digest, LabelSelector};
use pintle_runtime::rollout::{LastGoodRecord, Origin};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};
use tokio::sync::Mutex;

use super::{
    files::{self, blocking},
    provenance::{Provenance, SourcedComponent},
};

/// A release that changes the layout or the meaning of a record takes the next number.
const FORMAT: &str = "v1";

/// What is stored with a record.
#[derive(Default)]
pub struct Contents {
    pub components: Vec<Wasm>,
    pub provenances: Vec<(SourcedComponent, Provenance)>,
}

/// Clones are the same store.
#[derive(Clone)]
pub struct LastGoodStore {
    disk: Option<Arc<Disk>>,
    /// Lets one write at a time take a thread, since each may have to wait for another host's lock.
    turn: Arc<Mutex<()>>,
}

impl LastGoodStore {
    pub fn new(cache_dir: Option<PathBuf>, selector: &LabelSelector) -> Self {
        let selector = selector.to_string();
        let disk = cache_dir.map(|dir| Arc::new(Disk { dir: dir.join("last-good").join(FORMAT), selector }));
        Self { disk, turn: Arc::default() }
    }

    /// The records of objects, of files in these directories, and of files in ones that are gone.
    pub async fn records(&self, plugin_dirs: Vec<PathBuf>) -> Vec<LastGoodRecord> {
        let Some(disk) = self.disk.clone() else { return Vec::new() };
        let may_be_ours = move |record: &LastGoodRecord| {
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

    pub async fn provenance(&self, subject: SourcedComponent) -> Option<Provenance> {
        let path = self.disk.as_ref()?.provenance(subject);
        blocking(move || serde_json::from_slice(&fs::read(path).ok()?).ok()).await
    }

    pub async fn note(&self, name: &str) -> Option<String> {
        let path = self.disk.as_ref()?.note(name);
        blocking(move || fs::read_to_string(path).ok()).await
    }

    pub async fn set_note(&self, name: &str, text: String) {
        let Some(disk) = self.disk.clone() else { return };
        let (path, _turn) = (disk.note(name), self.turn.lock().await);
        blocking(move || {
            if let Err(error) = disk.lock().and_then(|_lock| disk.write(&path, text.as_bytes())) {
                tracing::warn!("cannot write {}: {error}", path.display());
            }
        })
        .await;
    }

    /// Puts `new` in the place of `old`. `contents` are those of `new` that the store may lack.
    /// A failure is only logged, since a controller can run without its copy.
    pub async fn replace(&self, old: Option<LastGoodRecord>, new: Option<LastGoodRecord>, contents: Contents) {
        let Some(disk) = self.disk.clone() else { return };
        let _turn = self.turn.lock().await;
        blocking(move || {
            let Some(LastGoodRecord { name, .. }) = new.as_ref().or(old.as_ref()) else { return };
            if let Err(error) = disk.replace(old.as_ref(), new.as_ref(), &contents) {
                let dir = disk.dir.display();
                tracing::warn!(controller = name, "cannot keep the last good version in {dir}: {error}");
            }
        })
        .await;
    }
}

struct Disk {
    dir: PathBuf,
    selector: String,
}

impl Disk {
    fn records(&self) -> impl Iterator<Item = LastGoodRecord> {
        let read = |path: PathBuf| serde_json::from_slice::<LastGoodRecord>(&fs::read(path).ok()?).ok();
        entries(&self.dir)
            .filter_map(read)
            .filter(|record| ControllerId::is_mark(&record.name) && record.version.is_valid())
    }

    fn component(&self, digest: Digest) -> Option<Wasm> {
        let bytes = files::read(&self.blob(digest), MAX_COMPONENT_BYTES).ok()?;
        Some(Wasm::new(bytes.into())).filter(|wasm| wasm.digest == digest)
    }

    fn replace(
        &self,
        old: Option<&LastGoodRecord>,
        new: Option<&LastGoodRecord>,
        Contents { components, provenances }: &Contents,
    ) -> io::Result<()> {
        let _lock = self.lock()?;
        for wasm in components.iter().filter(|wasm| self.component(wasm.digest).is_none()) {
            self.write(&self.blob(wasm.digest), &wasm.bytes)?;
        }
        for (subject, provenance) in provenances {
            fs::create_dir_all(self.provenances())?;
            self.write(&self.provenance(*subject), &serde_json::to_vec(provenance)?)?;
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

    /// Or another host could sweep away a draft, or a blob before the record that names it is there.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.blobs())?;
        let lock = File::create(self.dir.join("lock"))?;
        lock.lock().map(|()| lock)
    }

    /// Drafts start among the blobs, so those that a crash left go too.
    fn sweep(&self) -> io::Result<()> {
        let mut named = HashSet::new();
        for record in self.records() {
            named.extend(record.version.digests.iter().map(|digest| digest.hex()));
        }
        let is_named =
            |file: &PathBuf| file.file_stem().and_then(|hex| hex.to_str()).is_some_and(|it| named.contains(it));
        let files = entries(&self.blobs()).chain(entries(&self.provenances()));
        files.filter(|file| !is_named(file)).try_for_each(fs::remove_file)
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.blobs())?;
        draft.write_all(content)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        Ok(())
    }

    /// Hosts with other plugin directories or selectors may use the same name for something else.
    fn path(&self, record: &LastGoodRecord) -> PathBuf {
        let place = match &record.origin {
            Origin::File(path) => path.parent().unwrap_or(path).as_os_str().as_encoded_bytes(),
            Origin::Object { uid } => uid.as_bytes(),
        };
        let scope = Digest::of(&[place, b"\0", self.selector.as_bytes()].concat());
        self.dir.join(format!("{}.{}.json", record.name, &scope.hex()[..16]))
    }

    fn note(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{}.note", &Digest::of(name.as_bytes()).hex()[..16]))
    }

    fn blobs(&self) -> PathBuf {
        self.dir.join("blobs")
    }

    fn blob(&self, digest: Digest) -> PathBuf {
        self.blobs().join(digest.hex())
    }

    fn provenances(&self) -> PathBuf {
        self.dir.join("provenance")
    }

    fn provenance(&self, SourcedComponent { component, source }: SourcedComponent) -> PathBuf {
        self.provenances().join(format!("{}.{}", component.hex(), source.hex()))
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
