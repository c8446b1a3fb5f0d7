//! Keys, objects as bytes, selectors, grants and the manifest. Nothing here does I/O.

mod allowed_hosts;
mod backoff;
pub mod builtin;
mod cursor;
pub mod description;
mod digest;
mod error;
mod event;
mod field_selector;
mod grant;
mod identity;
mod key;
mod label_selector;
pub mod manifest;
pub mod marks;
mod object;
mod object_version;
mod outline;
mod packing;
mod projection;
#[cfg(test)]
mod properties;
mod query;
pub mod rate_limit;
pub mod request;
// A link to the Rust SDK's file, so that the host and plugins read a selector alike.
mod requirement;
mod resource;
pub mod samples;
mod server_fields;
mod skim;
pub mod status;
mod timers;
pub mod units;

pub use allowed_hosts::{AllowedHosts, HostPattern, is_node_local};
pub use backoff::Backoff;
pub use cursor::Cursor;
pub use digest::Digest;
pub use error::{ApiError, reason};
pub use event::Event;
pub use field_selector::FieldSelector;
pub use grant::{Access, Grant, Grants, OWN_GROUP};
pub use identity::{ControllerId, Installation};
pub use key::{Key, KindPattern, KindRef};
pub use label_selector::{LabelSelector, SelectorError};
pub use object::{Details, Object, OwnerReference};
pub use object_version::ObjectVersion;
pub use outline::Outline;
pub use packing::Packer;
pub use projection::Projection;
pub use query::{Anchor, Facet, Query};
pub use resource::{Resource, ServedKind};
pub use server_fields::ServerField;
pub use skim::{SkimError, pointer};
pub use timers::Timers;
