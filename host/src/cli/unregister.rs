//! `pintle unregister`: takes an installation's webhooks off the API server, before its hosts go for good.
//!
//! A host that stops never does this by itself. It may be back in a moment, and its policies must hold meanwhile.

use pintle_core::Timers;
use pintle_kube::Client;
use pintle_manager::webhook;

use super::{kubeconfig::KubeconfigArgs, stdout::print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle unregister pintle-webhooks-1a2b3c4d
  pintle unregister hooks -n operators

It removes nothing while some CRD's objects still need their converter.")]
pub struct Args {
    /// The hosts' --webhook-name, which `kubectl get validatingwebhookconfigurations` shows
    name: String,

    /// The hosts' namespace [default: the pod's, or that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,

    /// Do nothing, and need no right to, unless something is registered
    #[arg(long)]
    if_present: bool,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(Args { name, namespace, if_present, kubeconfig }: Args) -> anyhow::Result<()> {
    let config = kubeconfig.load().await?;
    let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
    let client = Client::connect(config, Timers::default()).await?;
    if if_present && !webhook::is_registered(&client, &name).await? {
        return Ok(());
    }
    let done = webhook::unregister(&client, &namespace, &name, false).await?;
    if done.is_empty() {
        crate::stderr::write(&format!("Nothing is registered as {name}.\n"));
    }
    done.iter().try_for_each(|line| print(&format!("{line}\n")))
}
