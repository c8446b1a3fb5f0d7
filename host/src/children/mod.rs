//! Keeps the set of objects that an owner wants, by the rules of docs/children.md.
//!
//! All of it goes through a [`World`], so grants, the write limit, `diff`, `record` and `replay` see
//! each request as if the guest had made it.

mod clean_up;
mod family;
mod kinship;
mod sync;

pub use clean_up::clean_up;
pub use sync::sync;

use crate::{model::description::Description, world::World};

/// The controller on whose behalf the host acts.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub world: &'a dyn World,
    pub controller: &'a str,
    pub description: &'a Description,
}
