//! The flags that choose a cluster.

use std::{path::PathBuf, time::Duration};

use pintle_core::Timers;
use pintle_kube::{Client, kubeconfig};

#[derive(clap::Args, Default)]
pub struct KubeconfigArgs {
    /// The cluster to use [default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current-context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeconfigArgs {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub async fn load(&self) -> anyhow::Result<kube::Config> {
        kubeconfig::load(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.connect_within(Timers::default().request_timeout).await
    }

    pub async fn connect_within(&self, request_timeout: Duration) -> anyhow::Result<Client> {
        Client::connect(self.load().await?, Timers { request_timeout, ..Timers::default() }).await
    }
}
