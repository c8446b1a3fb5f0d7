//! The flags of `pintle run` that say which installation a host is of, and whether it runs tenants' controllers.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use pintle_core::LabelSelector;
use pintle_kube::lease;
use pintle_manager::{Setup, source};
use pintle_runtime::tenants::Tenants;
use smol_str::SmolStr;

#[derive(clap::Args)]
#[command(next_help_heading = "Installation")]
pub struct IdentityArgs {
    /// What Controllers' statuses and children's marks call this installation [default: the Lease's NAMESPACE/NAME. With
    /// no election, "standalone" and the --controller-selector]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    installation: Option<SmolStr>,

    /// What the marks on children in other clusters call this one [default: the UID of its APIService "v1."]
    #[arg(long, value_name = "ID", value_parser = parse_name)]
    cluster_id: Option<SmolStr>,

    /// Run NamespacedControllers too, within the caps in this file
    #[arg(long, value_name = "FILE")]
    tenants: Option<PathBuf>,
}

impl IdentityArgs {
    pub fn into_setup(
        self,
        lease: Option<&lease::Settings>,
        selector: Option<&LabelSelector>,
    ) -> anyhow::Result<Setup> {
        let usual = || match (lease, selector.filter(|selector| !selector.is_empty())) {
            (Some(lease), _) => format!("{}/{}", lease.namespace, lease.name).into(),
            (None, Some(selector)) => format!("standalone[{selector}]").into(),
            (None, None) => "standalone".into(),
        };
        Ok(Setup {
            installation: self.installation.unwrap_or_else(usual),
            cluster_id: self.cluster_id,
            tenants: self.tenants.as_deref().map(read_tenants).transpose()?,
            ignores_accounts: false,
            exemptions: None,
            trust_policy: None,
            traces: None,
        })
    }
}

fn read_tenants(file: &Path) -> anyhow::Result<Tenants> {
    match &source::read_documents(file)?[..] {
        [] => Ok(Tenants::default()),
        [document] => Tenants::parse(document).with_context(|| file.display().to_string()),
        several => bail!("{} has {} documents; give one", file.display(), several.len()),
    }
}

fn parse_name(text: &str) -> Result<SmolStr, &'static str> {
    let is_plain = (1..=253).contains(&text.len()) && !text.contains(|c: char| c == '@' || c.is_control());
    is_plain.then(|| text.into()).ok_or("it must have from 1 to 253 characters, and no @")
}
