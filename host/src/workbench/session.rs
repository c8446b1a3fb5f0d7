//! The files through which another terminal reaches a running `pintle dev`.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use pintle_testenv::tools;

const FOLDER: &str = ".pintle";
const FILES: [&str; 3] = [".gitignore", "kubeconfig", "env"];

/// The folder `.pintle` in a project. Dropping this removes it.
pub struct Session {
    dir: PathBuf,
    /// On the project's folder, so that it ends with the process, however that ends.
    _lock: File,
}

impl Session {
    pub fn begin(project: &Path) -> anyhow::Result<Self> {
        let lock = File::open(project).with_context(|| format!("cannot open {}", project.display()))?;
        // Some network file systems cannot lock a folder, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another `pintle dev` runs in {}", project.display());
        }
        let dir = project.join(FOLDER);
        // It will hold an administrator's token.
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
        made.with_context(|| format!("could not make {}", dir.display()))?;
        let session = Self { dir, _lock: lock };
        session.write(".gitignore", "*\n")?;
        Ok(session)
    }

    pub fn write_kubeconfig(&self, kubeconfig: &str) -> anyhow::Result<PathBuf> {
        self.write("kubeconfig", kubeconfig)
    }

    /// Writes the shell commands that aim `kubectl` and `pintle status` at this session, and gives them.
    pub fn write_env(&self, kubeconfig: &Path, admin: SocketAddr) -> anyhow::Result<String> {
        let mut env = format!("export KUBECONFIG={}\nexport PINTLE_ADMIN={admin}\n", quoted(kubeconfig));
        let kubectl = |dirs| tools::find("kubectl", dirs);
        if let (None, Some(found)) = (kubectl(tools::path_dirs()), kubectl(tools::environment_dirs())) {
            env += &format!("export PATH=\"$PATH\":{}\n", quoted(&found.with_file_name("")));
        }
        self.write("env", &env)?;
        Ok(env)
    }

    fn write(&self, file: &str, content: &str) -> anyhow::Result<PathBuf> {
        let path = self.dir.join(file);
        fs::write(&path, content).with_context(|| format!("could not write {}", path.display()))?;
        Ok(path)
    }
}

impl Drop for Session {
    /// Whatever else someone has put in the folder stays.
    fn drop(&mut self) {
        FILES.iter().for_each(|file| drop(fs::remove_file(self.dir.join(file))));
        let _ = fs::remove_dir(&self.dir);
    }
}

/// As one word for a shell.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    match path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        true => path.into(),
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}
