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

mod attempts;
mod driver;
mod handle;
mod manager;
mod object_status;
mod status_writer;

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use pintle_core::{LabelSelector, Timers};
use tokio::sync::{oneshot, watch};

use self::{manager::RolloutManager, status_writer::StatusWriter};
use crate::{
    Host,
    source::{Directories, Fetcher, LastGoodStore, Registries, follow_objects},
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
    pub registries: Registries,
    pub timers: Timers,
}

/// Keeps the host's controllers in step with their manifests, until dropped.
///
/// `started` fires once each manifest file has its controller, which may not run yet.
pub async fn run(host: Arc<Host>, options: Options, started: oneshot::Sender<()>) -> anyhow::Result<()> {
    let Options { plugin_dirs, cache_dir, controller_selector, files_only, registries, timers } = options;
    let plugin_dirs = existing_dirs(plugin_dirs)?;

    let store = LastGoodStore::new(cache_dir, &controller_selector);
    let records = store.records(plugin_dirs.clone()).await;
    let directories = Directories::new(plugin_dirs.clone(), controller_selector.clone(), &records, timers);
    let fetcher = Fetcher::new(host.home().clone(), plugin_dirs, registries, store.clone(), timers)?;

    let (publish_files, files) = watch::channel(None);
    let (publish_objects, objects) = watch::channel(None);
    let status_writer = Arc::new(StatusWriter::new(host.clone(), timers));
    let manager = RolloutManager::new(host.clone(), fetcher, store, records, status_writer.clone());
    let component_dirs = manager.component_dirs();
    tokio::select! {
        never = directories.follow(component_dirs, publish_files) => match never {},
        never = follow_objects(host.home(), controller_selector, publish_objects), if !files_only => match never {},
        never = status_writer.run() => match never {},
        error = manager.run(files, objects, started) => Err(error),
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
