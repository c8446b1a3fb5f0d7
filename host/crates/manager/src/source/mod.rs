//! Where manifests and components come from.
//!
//! Manifests come from plugin directories and from Controller objects. Components come from files, registries and
//! ConfigMaps, or from the copy of the last good version. [`crate::rollout`] turns them into running controllers.

mod credentials;
mod directories;
mod fetch;
mod files;
mod last_good;
mod objects;
mod oci;
mod places;
mod reader;
mod resolver;
mod saves;
mod watcher;

pub use credentials::{Login, docker_login};
pub use files::read as read_file;
pub use oci::Registries;
pub use reader::{ReadError, manifest_files, parse_documents, read_documents, read_manifests};
pub use watcher::Watcher;

pub(crate) use self::{
    directories::{Directories, Files},
    fetch::Fetcher,
    last_good::LastGoodStore,
    objects::{ControllerObject, Objects, follow_objects},
    places::Places,
    resolver::Resolver,
};
