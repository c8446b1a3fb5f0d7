//! The plugin author's tools: making a project, building it, following its files, and looking
//! inside a component.
//!
//! All that depends on a project's language is behind [`Language`].

mod changes;
mod child;
mod contract;
pub mod crds;
mod go;
pub mod inspect;
mod language;
mod project;
mod python;
mod rust;
mod scaffold;
mod session;
mod stand_in;

pub use changes::Changes;
pub use language::Language;
pub use project::Project;
pub use scaffold::{Kind, create};
pub use session::Session;

/// A folder is in the first language whose marker it has. The first is also the default of `new`.
pub const LANGUAGES: &[&dyn Language] = &[&rust::Rust, &go::Go, &python::Python];

/// The contract, which each SDK generates its bindings from.
static WIT: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/wit");
