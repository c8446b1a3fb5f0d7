//! Where this host can get components: its plugin directories, registries, and the last good versions.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use pintle_core::{
    Backoff,
    status::{Problem, reason},
};
use pintle_registry::Registries;
use pintle_runtime::rollout::Origin;

use super::{files, last_good::LastGoodStore};
use crate::services::Services;

pub struct Places {
    pub(super) services: Arc<Services>,
    plugin_dirs: Vec<PathBuf>,
    pub(super) registries: Registries,
    pub(super) store: LastGoodStore,
}

impl Places {
    /// Fails if the registries' certificate authorities cannot be read, so that this shows at the start.
    pub fn new(
        services: Arc<Services>,
        plugin_dirs: Vec<PathBuf>,
        registries: Registries,
        store: LastGoodStore,
    ) -> anyhow::Result<Self> {
        registries.authorities()?;
        Ok(Self { services, plugin_dirs, registries, store })
    }

    /// For trying a failed fetch again.
    pub fn backoff(&self) -> Backoff {
        Backoff { base: std::time::Duration::from_millis(500), cap: self.services.timers.retry_cap }
    }

    /// The directories in which a change may be a change to the component at `path`.
    pub fn dirs_of(&self, origin: &Origin, path: &Path) -> impl Iterator<Item = PathBuf> {
        let named = origin.file().map(|manifest| files::beside(manifest, path));
        let real = self.locate(origin, path).ok().and_then(|path| path.canonicalize().ok());
        named.into_iter().chain(real).filter_map(|path| Some(path.parent()?.into()))
    }

    pub(super) fn locate(&self, origin: &Origin, path: &Path) -> Result<PathBuf, Problem> {
        let rule = "a Controller object cannot name a path outside the plugin directories";
        match origin {
            Origin::File(manifest) => Ok(files::beside(manifest, path)),
            Origin::Object { .. } => files::confined(&self.plugin_dirs, path)
                .map_err(|error| Problem::new(reason::FETCH_FAILED, error))?
                .ok_or_else(|| Problem::new(reason::PATH_NOT_ALLOWED, rule)),
        }
    }
}
