//! What `pintle install`, `rollback` and `uninstall` do to a cluster.
//!
//! ```text
//! package + values -> record --merged with the user's edits--> Controller
//!                                  CRDs -> account and wider roles -> Controller -> ready -> exact roles
//! ```

mod crd_change;
mod installed;
mod merge;
mod pinning;
mod plan;
mod readiness;
pub mod rights;
pub mod values;

pub use self::{
    crd_change::CrdChange,
    installed::{InstallRecord, Installed, controllers, new_object},
    merge::with_edits,
    pinning::{Pin, unpin},
    plan::{ACCOUNT_LABEL, Plan, delete},
    readiness::POLL_INTERVAL,
};

const FIELD_MANAGER: &str = "pintle-install";
