//! Turns what the sources ask for into running versions. The rules are in [`pintle_runtime::rollout`]; this module
//! does the I/O that they call for.
//!
//! ```text
//! directories --+                                   +-- source: resolve, fetch, the last good version
//!               +--> RolloutManager --> Driver -----+
//! objects ------+                         |         +-- controller: restrict, prepare, canary, flip
//!    ^------------ StatusWriter <---------+
//! ```
//!
//! There is one driver for each controller name, whether that comes from a file or from an object.

mod admission;
mod attempts;
mod departure;
mod driver;
mod handle;
mod manager;
mod mirrors;
mod object_status;
mod retirement;
mod status_keeper;
mod status_writer;
mod vouchers;

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use pintle_core::{
    LabelSelector, Timers,
    manifest::{KIND, NAMESPACED_KIND},
};
use pintle_registry::Registries;
use tokio::sync::{oneshot, watch};

pub use self::retirement::retire;
use self::{manager::RolloutManager, status_writer::StatusWriter, vouchers::Vouchers};
use crate::{
    Host,
    source::{Directories, LastGoodStore, Objects, Places, follow_objects},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub plugin_dirs: Vec<PathBuf>,
    /// Without one, the last good version of a file's controller does not outlast the host.
    pub cache_dir: Option<PathBuf>,
    /// Picks among both files and objects.
    pub controller_selector: LabelSelector,
    /// Leaves the Controller objects to other hosts.
    pub files_only: bool,
    /// Shows each manifest file as a Controller object too.
    pub mirrors_files: bool,
    pub registries: Registries,
    pub timers: Timers,
}

/// Keeps the host's controllers in step with their manifests, until dropped.
///
/// `started` fires once each manifest file has its controller, which may not run yet.
pub async fn run(host: Arc<Host>, options: Options, started: oneshot::Sender<()>) -> anyhow::Result<()> {
    let Options { plugin_dirs, cache_dir, controller_selector, files_only, mirrors_files, registries, timers } =
        options;
    let plugin_dirs = existing_dirs(plugin_dirs)?;

    let store = LastGoodStore::new(cache_dir, &controller_selector);
    let records = store.records(plugin_dirs.clone()).await;
    let directories = Directories::new(plugin_dirs.clone(), controller_selector.clone(), &records, timers);
    let services = host.services();
    let places = Places::new(services.clone(), plugin_dirs, registries, store.clone())?;

    let has_tenants = services.setup.tenants.is_some();
    let (publish_files, files) = watch::channel(None);
    let (publish_controllers, controllers) = watch::channel(None);
    let (publish_tenants, tenants) = watch::channel((!has_tenants).then(Objects::new));
    let writer = async |kind| {
        let vouchers = Vouchers::open(host.notes().clone(), store.clone(), &services.setup.installation, kind).await;
        Arc::new(StatusWriter::new(host.clone(), vouchers))
    };
    let writers = [writer(KIND).await, writer(NAMESPACED_KIND).await];
    let manager = RolloutManager::new(host.clone(), places, store.clone(), records, writers.clone());
    let (component_dirs, originals) = (manager.component_dirs(), manager.originals());
    let follow = |kind, publish| follow_objects(services, kind, controller_selector.clone(), publish);
    tokio::select! {
        never = directories.follow(component_dirs, publish_files) => match never {},
        never = follow(KIND, publish_controllers), if !files_only => match never {},
        never = follow(NAMESPACED_KIND, publish_tenants), if has_tenants => match never {},
        never = writers[0].run() => match never {},
        never = writers[1].run(), if has_tenants => match never {},
        never = mirrors::keep(&host, originals, writers[0].rounds()), if mirrors_files => match never {},
        error = manager.run(files, [controllers, tenants], started) => Err(error),
    }
}

/// Absolute, but with links left as they are, since one may later lead elsewhere.
fn existing_dirs(given: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    let (mut dirs, mut seen) = (Vec::new(), Vec::new());
    for dir in given {
        let real = dir.read_dir().and_then(|_| dir.canonicalize());
        let real = real.with_context(|| format!("cannot read the plugin directory {}", dir.display()))?;
        if !seen.contains(&real) {
            seen.push(real);
            dirs.push(std::path::absolute(dir)?);
        }
    }
    Ok(dirs)
}
