//! The values that a plugin works with: names, objects, selectors, conditions and errors.

mod condition;
mod dynamic;
mod error;
pub(crate) mod http;
pub(crate) mod json;
mod kind;
mod object;
mod requirement;
mod resource;
mod selector;

pub use condition::Condition;
pub use dynamic::Dynamic;
pub use error::{Error, Result, ResultExt};
pub use kind::{Key, Kind};
pub(crate) use object::Handle;
pub use object::{Event, Object};
pub use resource::{AnyObject, FromObject, Resource, StringMap, named};
pub use selector::Selector;
