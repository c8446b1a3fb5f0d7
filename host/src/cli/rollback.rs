//! `pintle rollback`: returns a Controller to the spec that the last install replaced, with the roles for it.

use anyhow::Context;
use pintle_core::ControllerId;

use super::{
    consent::{self, Consent},
    kubeconfig::KubeconfigArgs,
};
use crate::{
    install::{Installed, Plan},
    rbac::{self, Rbac, Survey},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle rollback greeter

CRDs stay as they are, since objects may use their new fields by now.")]
pub struct Args {
    /// The Controller
    name: String,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    rbac: rbac::Options,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(Args { name, consent, rbac, kubeconfig }: Args) -> anyhow::Result<()> {
    let client = kubeconfig.connect().await?;
    let installed = Installed::find(&client, &name).await?.with_context(|| format!("there is no Controller {name}"))?;
    let mut previous = installed
        .previous()?
        .with_context(|| format!("`pintle install` has not upgraded {name}, so it has no version before"))?;
    // Whoever has paused a controller does not expect a rollback to start it.
    let fields = previous.spec.as_object_mut().context("the version before has no spec")?;
    fields.remove("suspend");
    fields.extend(installed.spec.suspend.then(|| ("suspend".into(), true.into())));
    let newer = installed.record.clone().unwrap_or_default();
    let rbac = rbac.or(&newer.rbac);
    if let Some(record) = &mut previous.record {
        (record.finalizers, record.rbac) = (newer.finalizers, rbac.clone());
    }

    let controller = installed.replaced(previous.spec, previous.record.as_ref());
    let mut plan =
        Plan { name: name.clone(), installed: Some(installed), controller, crds: Vec::new(), rbac: Rbac::default() };
    let survey = Survey::take(&client, &[&name]).await.context("could not ask the cluster")?;
    plan.rbac = Rbac::of(&[(&ControllerId::new("", &name), &plan.spec()?)], "", &rbac, survey);
    plan.rehearse(&client).await.context("nothing was changed")?;
    consent::show(&plan)?;
    consent.ask()?;
    consent.carry_out(&plan, &client, "The last good version keeps running if it can.").await
}
