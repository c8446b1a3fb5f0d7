//! Kubernetes, with no Wasm: the client, discovery, informers and their stores.

mod built_in;
mod catalog;
mod client;
mod cluster;
mod credentials;
mod discovery;
pub mod files;
mod frames;
mod gate;
mod informer;
mod informers;
pub mod kubeconfig;
pub mod lease;
mod link;
mod outage;
mod page;
mod paging;
mod recorder;
mod reflector;
mod remotes;
mod requests;
mod schemas;
mod store;
mod transport;
mod warnings;

pub use built_in::resource_of;
pub use catalog::Catalog;
pub use client::Client;
pub use cluster::Cluster;
pub use gate::WriteGate;
pub use informer::{Informer, InformerId, InformerSpec, Listener, Relist};
pub use informers::{InformerHandle, Lane};
pub use paging::Meter;
pub use recorder::EventRecorder;
pub use remotes::Remotes;
pub use transport::{RequestLabels, request_counts};
