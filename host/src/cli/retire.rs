//! `pintle retire`: after an installation is gone, has its Controllers say so.
//!
//! A host that stops never does this by itself. It cannot know that no replica will follow it.

use pintle_manager::rollout;

use super::{
    kubeconfig::KubeconfigArgs,
    stdout::{print, say},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle retire pintle-system/pintle

`helm uninstall` runs this as a Job.")]
pub struct Args {
    /// What the Controllers have in status.installation
    installation: String,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(Args { installation, kubeconfig }: Args) -> anyhow::Result<()> {
    let done = rollout::retire(&kubeconfig.connect().await?, &installation).await?;
    if done.is_empty() {
        say(&format!("No Controller is run by {installation}."));
    }
    done.iter().try_for_each(|line| print(&format!("{line}\n")))
}
