//! Keeps the set of objects that an owner wants, by the rules of docs/children.md.
//!
//! All of it goes through a [`HostApi`], so grants, the write limit, `diff`, `record` and `replay` see
//! each request as if the guest had made it.

mod clean_up;
mod family;
mod kinship;
mod owners;
mod sync;

pub use clean_up::clean_up;
pub use owners::Owners;
use pintle_core::description::Description;
pub use sync::sync;

use crate::api::HostApi;

/// The controller on whose behalf the host acts.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub api: &'a dyn HostApi,
    pub controller: &'a str,
    pub description: &'a Description,
}
