//! Finding and reading the files that manifests name.

use std::{
    fs::File,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use pintle_core::units::TooLarge;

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
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this task.
        Err(_) => std::future::pending().await,
    }
}
