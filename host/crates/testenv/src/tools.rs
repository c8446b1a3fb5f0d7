//! Where this machine keeps the programs that Pintle runs.

use std::{
    cmp::Reverse,
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// None for a user without a home.
pub fn user_cache_dir() -> Option<PathBuf> {
    let from_env = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = from_env("XDG_CACHE_HOME").or_else(|| Some(from_env("HOME")?.join(".cache")))?;
    Some(caches.join("pintle"))
}

/// The `bin` of each conda environment that `make` has installed, the newest first.
pub fn environment_dirs() -> Vec<PathBuf> {
    let entries = user_cache_dir().and_then(|cache| cache.read_dir().ok()).into_iter().flatten().flatten();
    // scripts/environment makes the link last, so a folder without one may be half installed.
    let mut links: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("environment-"))
        .filter_map(|entry| Some((entry.path(), entry.metadata().ok().filter(fs::Metadata::is_symlink)?)))
        .collect();
    links.sort_by_key(|(_, link)| Reverse(link.modified().ok()));
    links.into_iter().filter_map(|(path, _)| path.join("bin").canonicalize().ok()).collect()
}

/// The folders of `PATH`.
pub fn path_dirs() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// The program in the first folder that has it. The path is absolute, so it holds in any directory.
pub fn find(program: &str, dirs: impl IntoIterator<Item = impl AsRef<Path>>) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    dirs.into_iter().filter_map(|dir| std::path::absolute(dir.as_ref().join(program)).ok()).find(is_executable)
}
