//! End-to-end tests: the real binary and real components, on real API servers.
//!
//! They are one executable, because each would link the whole host and start its own control
//! plane. docs/development.md says how to run and write them.

mod rig;

mod clusters;
mod control_plane;
mod fault_proxy;
mod faults;
#[cfg(target_os = "linux")]
mod helm;
mod import_policy;
mod kinds;
mod leadership;
mod observability;
mod release;
mod unmanaged_detector;
