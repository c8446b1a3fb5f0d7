//! Finding and reading the files that manifests name.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use pintle_core::{Digest, units::TooLarge};
use tokio::sync::Semaphore;

/// The coarsest tick of a file system's clock.
const TICK: Duration = Duration::from_secs(2);

/// While this stays the same, so does a file's content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStamp {
    inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl FileStamp {
    /// None if the file is so new that another write could leave the same stamp.
    pub fn of(path: &Path, now: SystemTime) -> Option<Self> {
        // Opening it makes a network file system ask its server. Opening a pipe could block for ever.
        let file = File::open(path.is_file().then_some(path)?).ok()?.metadata().ok()?;
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().try_into().ok()?);
        let stamp =
            Self { inode: (file.dev(), file.ino()), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) };
        (now > changed + 2 * TICK).then_some(stamp)
    }
}

/// Reads a whole file of at most `limit` bytes.
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit as u64) as usize);
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(TooLarge(limit)));
    }
    Ok(bytes)
}

/// The same for its digest, with none of it held in memory.
pub fn hash(path: &Path, limit: usize) -> io::Result<Digest> {
    let mut content = File::open(path)?.take(limit as u64 + 1);
    let digest = Digest::of_stream(&mut content)?;
    if content.limit() == 0 { Err(io::Error::other(TooLarge(limit))) } else { Ok(digest) }
}

/// What `path` means in the manifest file `manifest`.
pub fn beside(manifest: &Path, path: &Path) -> PathBuf {
    let path = manifest.with_file_name("").join(path);
    std::path::absolute(&path).unwrap_or(path)
}

/// What `path` means in a Controller object: the file in the first of `dirs` that has it, with
/// links followed. `None` if it leads outside them.
pub fn confined(dirs: &[PathBuf], path: &Path) -> io::Result<Option<PathBuf>> {
    let places: Vec<_> = dirs.iter().map(|dir| dir.join(path)).filter(|place| is_under(dirs, place)).collect();
    // Judged by its spelling first, so that the answer tells nothing of what is out there.
    if places.is_empty() || path.components().any(|part| part == Component::ParentDir) {
        return Ok(None);
    }
    let real = places.iter().find_map(|place| place.canonicalize().ok());
    let real = real.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no plugin directory has this file"))?;
    let real_dirs: Vec<_> = dirs.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
    Ok(is_under(&real_dirs, &real).then_some(real))
}

fn is_under(dirs: &[PathBuf], path: &Path) -> bool {
    dirs.iter().any(|dir| path.starts_with(dir))
}

/// Runs file work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Each scan asks about every controller's files, which would start a thread for each.
    static TURNS: Semaphore = Semaphore::const_new(8);
    let _turn = TURNS.acquire().await;
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this task.
        Err(_) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_settled_file_has_a_stamp_and_its_replacement_has_another() {
        let [file, next] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let later = SystemTime::now() + 10 * TICK;
        assert_eq!(FileStamp::of(file.path(), file.as_file().metadata().unwrap().modified().unwrap()), None);
        let first = FileStamp::of(file.path(), later).unwrap();
        assert_eq!(FileStamp::of(file.path(), later), Some(first));
        next.persist(file.path()).unwrap();
        assert_ne!(FileStamp::of(file.path(), later).unwrap(), first);
    }
}
