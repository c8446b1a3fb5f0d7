//! Where an installation's webhooks are registered, and how they are reached.

use pintle_runtime::hooks::registration::Address;

#[derive(Clone)]
pub struct Settings {
    /// Of the two webhook configurations, the Secret with the certificate, and the Lease that replicas report on.
    pub name: String,
    /// Of that Secret and Lease.
    pub namespace: String,
    pub address: Address,
    /// A Secret there whose certificate someone else issues and renews.
    pub issued_secret: Option<String>,
}
