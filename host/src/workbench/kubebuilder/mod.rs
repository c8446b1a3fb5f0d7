//! Projects that kubebuilder or operator-sdk made, whose Go code stays as it is.

mod code;
mod grants;
mod init;
mod linkage;
mod notes;
mod program;
mod rendered;
#[cfg(test)]
mod tests;
mod webhooks;

pub use init::init;
pub use linkage::Linkage;
pub use rendered::{bears_on_crds, crds};
