//! Where manifests and components come from, and how each becomes the version that runs.
//!
//! ```text
//! directories --+                        +-- fetch: file, OCI, ConfigMap
//!               +--> roster --> rollout -+-- store: the last good version
//! objects ------+                  |     +-- controller: restrict, prepare, flip
//!    ^---------- report <----------+
//! ```
//!
//! Each side says what it wants under each name. The roster keeps one rollout for each name, which
//! does not care whether that came from a file or from an object.

mod credentials;
mod directories;
mod fetch;
mod files;
mod objects;
mod oci;
mod reader;
mod report;
mod resolver;
mod rollout;
mod roster;
mod store;
mod wanted;
mod watcher;

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
pub use credentials::{Login, docker_login};
pub use files::read as read_file;
pub use oci::Registries;
use pintle_core::{LabelSelector, Timers};
pub use reader::{ReadError, manifest_files, parse_documents, read_documents, read_manifests};
use tokio::sync::{oneshot, watch};
pub use watcher::Watcher;

use self::{directories::Directories, fetch::Fetcher, roster::Roster, store::Store};
use crate::Host;

/// The CustomResourceDefinition of `Controller`, in YAML.
pub const CRD: &str = include_str!("crd.yaml");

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
    registries.authorities()?;

    let store = Store::new(cache_dir, &controller_selector);
    let records = store.records(plugin_dirs.clone()).await;
    let directories = Directories::new(plugin_dirs.clone(), controller_selector.clone(), &records, timers);
    let fetcher = Fetcher::new(host.home().clone(), plugin_dirs, registries, store.clone(), timers);

    let (publish_files, files) = watch::channel(None);
    let (publish_objects, objects) = watch::channel(None);
    let roster = Roster::new(host.clone(), fetcher, store, records);
    let (component_dirs, board) = (roster.component_dirs(), roster.board());
    tokio::select! {
        never = directories.follow(component_dirs, publish_files) => match never {},
        never = objects::follow(host.home(), controller_selector, publish_objects), if !files_only => match never {},
        never = report::run(&host, board, timers) => match never {},
        error = roster.run(files, objects, started) => Err(error),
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
