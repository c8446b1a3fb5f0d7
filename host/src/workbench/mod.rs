//! The plugin author's tools: making a project, building it, following its files, and looking
//! inside a component.
//!
//! All that depends on a project's language is behind [`Language`].

mod changes;
mod child;
mod contract;
mod controller_gen;
pub mod crds;
mod create;
mod derived;
pub mod draft;
mod go;
mod go_module;
pub mod inspect;
pub mod kubebuilder;
mod language;
mod project;
mod python;
mod rust;
mod scaffold;
mod session;
pub mod stand_in;

pub use changes::FileChanges;
pub use create::create;
pub use language::Language;
pub use project::{LANGUAGES, Project};
pub use scaffold::Kind;
pub use session::Session;
