//! Where manifests and components come from.
//!
//! Manifests come from plugin directories and from Controller objects. Components come from files, registries and
//! ConfigMaps, or from the copy of the last good version. [`crate::rollout`] turns them into running controllers.

mod directories;
mod fetch;
mod files;
mod last_good;
mod objects;
mod places;
mod provenance;
mod reader;
mod resolver;
mod saves;
mod watcher;

pub use files::read as read_file;
pub use reader::{
    MAX_FILE_BYTES, ReadError, manifest_files, parse_documents, parse_file, parse_manifests, read_documents,
    read_manifests,
};
pub use watcher::Watcher;

pub(crate) use self::{
    directories::{Directories, Files},
    fetch::{Fetched, Fetcher},
    last_good::{Contents, LastGoodStore},
    objects::{ControllerObject, Objects, follow_objects},
    places::Places,
    resolver::Resolver,
};
