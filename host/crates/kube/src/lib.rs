//! Kubernetes, with no Wasm: the client, discovery, informers and their stores.

mod built_in;
mod catalog;
mod client;
mod cluster;
mod discovery;
mod frames;
mod gate;
mod informer;
mod informers;
pub mod kubeconfig;
pub mod lease;
mod link;
mod page;
mod paging;
mod recorder;
mod reflector;
mod remotes;
mod requests;
mod store;
mod token_file;
mod transport;

pub use built_in::resource_of;
pub use catalog::Catalog;
pub use client::Client;
pub use cluster::Cluster;
pub use gate::WriteGate;
pub use informer::{Informer, InformerId, InformerSpec, Listener};
pub use informers::{InformerHandle, Lane};
pub use recorder::EventRecorder;
pub use remotes::Remotes;
pub use transport::{RequestLabels, request_counts};
