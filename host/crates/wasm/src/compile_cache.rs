//! Compiled code on disk. Whatever is wrong with an entry or with the directory is only a miss.
//!
//! An entry is `DIGEST-ENGINE.cwasm`, beside a `.sum` that covers both its name and its content.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::ensure;
use pintle_core::Digest;
use wasmtime::{Engine, component::Component};

/// Beyond this, the entries that were used longest ago go. An operator on controller-runtime takes about 120 MiB.
const MAX_BYTES: u64 = 2 << 30;

pub(crate) struct CompileCache {
    directory: PathBuf,
    engine: Engine,
    /// Differs between compilers, their settings and processors.
    compatibility: u64,
}

/// An entry that was checked. It is held open, so it outlasts its eviction.
pub(crate) struct CodeFile(File);

impl CodeFile {
    pub fn map(&self, engine: &Engine) -> wasmtime::Result<Component> {
        let open_files = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
        // SAFETY: the file is native code, so it must be what wasmtime wrote, and must not change
        // while it is mapped. Only this user can write it, its checksum holds, no plugin source
        // ever leads here, and entries are replaced only by rename.
        unsafe { Component::deserialize_file(engine, format!("{open_files}/{}", self.0.as_raw_fd())) }
    }
}

impl CompileCache {
    pub fn new(directory: PathBuf, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { directory, engine: engine.clone(), compatibility: hasher.finish() }
    }

    pub fn get(&self, digest: Digest) -> Option<(Component, CodeFile)> {
        self.read(digest).inspect_err(|error| tracing::debug!(%digest, "compile cache miss: {error:#}")).ok()
    }

    /// Gives the component, mapped from its file. `code` must be what wasmtime wrote.
    pub fn put(&self, digest: Digest, code: &[u8]) -> Option<(Component, CodeFile)> {
        let written = self.write(digest, code).and_then(|()| self.read(digest));
        written
            .inspect_err(|error| {
                tracing::warn!("cannot cache compiled code in {}: {error:#}", self.directory.display())
            })
            .ok()
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.directory.join(format!("{}-{:016x}.cwasm", digest.hex(), self.compatibility))
    }

    fn read(&self, digest: Digest) -> anyhow::Result<(Component, CodeFile)> {
        let path = self.path(digest);
        for trusted in [&self.directory, &path] {
            ensure!(is_private(trusted)?, "other users can write to {}", trusted.display());
        }
        let expected = fs::read_to_string(path.with_extension("sum"))?;
        let file = File::open(&path)?;
        ensure!(checksum(digest, Digest::of_stream(&file)?) == expected, "the entry is damaged");
        // Only the order of eviction depends on this.
        drop(file.set_modified(SystemTime::now()));
        let file = CodeFile(file);
        Ok((file.map(&self.engine)?, file))
    }

    fn write(&self, digest: Digest, code: &[u8]) -> anyhow::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let (path, sum) = (self.path(digest), checksum(digest, Digest::of(code)));
        self.make_room(code.len() as u64)?;
        for (path, content) in [(path.with_extension("sum"), sum.as_bytes()), (path, code)] {
            let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
            file.write_all(content)?;
            file.persist(path)?;
        }
        Ok(())
    }

    fn make_room(&self, mut used: u64) -> std::io::Result<()> {
        let paths = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.path());
        let entries = paths.filter(|path| path.extension().is_some_and(|extension| extension == "cwasm"));
        let mut entries: Vec<_> = entries.filter_map(|path| Some((path.metadata().ok()?, path))).collect();
        entries.sort_by_key(|(metadata, _)| Reverse(metadata.mtime()));
        for (metadata, path) in entries {
            used += metadata.len();
            if used > MAX_BYTES {
                // Another host may share the directory, and have been quicker.
                drop(fs::remove_file(path.with_extension("sum")));
                drop(fs::remove_file(path));
            }
        }
        Ok(())
    }
}

fn checksum(source: Digest, code: Digest) -> String {
    format!("{source} {code}\n")
}

/// A group may write, since Kubernetes' `fsGroup` makes every file of a volume so.
fn is_private(path: &Path) -> std::io::Result<bool> {
    let metadata = path.metadata()?;
    Ok([0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) && metadata.mode() & 0o002 == 0)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn compiled(engine: &Engine) -> Vec<u8> {
        engine.precompile_component(EMPTY_COMPONENT).unwrap()
    }

    #[test]
    fn an_entry_that_is_held_can_be_mapped_again_after_its_eviction() {
        let (directory, engine) = (tempfile::tempdir().unwrap(), Engine::default());
        let cache = CompileCache::new(directory.path().join("compiled"), &engine);
        let (_, file) = cache.put(Digest::of(b"ours"), &compiled(&engine)).unwrap();
        cache.make_room(MAX_BYTES).unwrap();
        assert!(cache.get(Digest::of(b"ours")).is_none());
        file.map(&engine).unwrap();
    }

    #[test]
    fn a_damaged_or_foreign_entry_is_a_miss_and_is_replaced_by_rename() {
        let (directory, engine) = (tempfile::tempdir().unwrap(), Engine::default());
        let cache = CompileCache::new(directory.path().join("compiled"), &engine);
        let [ours, theirs] = [b"ours", b"else"].map(|name| Digest::of(name));
        let (path, sum) = (cache.path(ours), cache.path(ours).with_extension("sum"));
        cache.put(theirs, &compiled(&engine)).unwrap();
        let other_engine = Engine::new(wasmtime::Config::new().epoch_interruption(true)).unwrap();
        let other_code = compiled(&other_engine);

        let rewrite = |change: fn(&mut Vec<u8>)| {
            let mut code = fs::read(&path).unwrap();
            change(&mut code);
            fs::write(&path, code).unwrap();
        };
        let harms: [(&str, &dyn Fn()); 6] = [
            ("truncated", &|| rewrite(|code| code.truncate(100))),
            ("one bit flipped", &|| rewrite(|code| code[100] ^= 1)),
            ("no checksum", &|| fs::remove_file(&sum).unwrap()),
            ("another component's", &|| {
                fs::copy(cache.path(theirs), &path).unwrap();
                fs::copy(cache.path(theirs).with_extension("sum"), &sum).unwrap();
            }),
            ("another engine's", &|| {
                fs::write(&path, &other_code).unwrap();
                fs::write(&sum, checksum(ours, Digest::of(&other_code))).unwrap();
            }),
            ("anyone's to write", &|| fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap()),
        ];
        cache.put(ours, &compiled(&engine)).unwrap();
        for (harm, inflict) in harms {
            inflict();
            assert!(cache.get(ours).is_none(), "{harm}");
            // Held open, the old file keeps its inode.
            let old = File::open(&path).unwrap();
            assert!(cache.put(ours, &compiled(&engine)).is_some(), "{harm}");
            assert_ne!(path.metadata().unwrap().ino(), old.metadata().unwrap().ino(), "{harm}");
        }
    }
}
