//! Keeps the set of objects that an owner wants, by the rules of docs/children.md.
//!
//! All of it goes through a [`HostApi`](crate::api::HostApi), so grants, the write limit, `diff`, `record` and `replay` see
//! each request as if the guest had made it.

mod caller;
mod clean_up;
mod family;
mod kinship;
mod owners;
mod sync;

pub use caller::Caller;
pub use clean_up::clean_up;
pub use owners::Owners;
pub use sync::sync;
