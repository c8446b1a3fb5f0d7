//! Works out the Controller and the roles, from the package, the flags and what is installed.

use std::sync::Arc;

use anyhow::ensure;
use k8s_openapi::api::core::v1;
use pintle_core::{
    ControllerId, Object, Projection, Resource,
    manifest::{ComponentSource, ObjectRef, ServiceAccount},
    request::Target,
};
use pintle_kube::{Client, resource_of};
use serde_json::{Value, json};

use super::{args::Args, config::Reconciler, origin::PackageOrigin};
use crate::{
    install::{ACCOUNT_LABEL, InstallRecord, Installed, Pin, Plan, new_object, unpin, values::overlay, with_edits},
    rbac::{self, Rbac, Survey},
};

pub struct Planner<'a> {
    pub args: &'a Args,
    pub origin: &'a PackageOrigin,
    pub name: &'a str,
    pub installed: Option<Installed>,
    pub survey: Survey,
    /// None if there is no cluster to ask.
    pub client: Option<&'a Client>,
}

impl Planner<'_> {
    /// With no CRDs yet.
    pub async fn plan(mut self) -> anyhow::Result<Plan> {
        let Self { args, origin, name, .. } = self;
        let mut record = self.installed.as_ref().and_then(|it| it.record.clone()).unwrap_or_default();
        record.rbac = args.rbac.or(&record.rbac);
        let account = self.account(&record.rbac).await?;
        let reconciler = Reconciler::load(origin, name, &args.registries).await?;
        let given = reconciler.values(&args.value_files, &args.settings).await?;
        if args.reset_values || record.values.is_null() {
            record.values = json!({});
        }
        overlay(&mut record.values, &given, false);
        (record.package, record.spec) = (origin.reference.clone(), origin.spec.clone());
        set_config(&mut record.spec, &record.values);
        record.spec["serviceAccount"] = json!(account);
        if args.suspended {
            let is_idle =
                |it: &Installed| it.spec.suspend && it.spec.admission.is_empty() && it.spec.conversion.is_empty();
            ensure!(
                self.installed.as_ref().is_none_or(is_idle),
                "--suspended would stop {name}, which is in use: try a new version with --diff"
            );
            // In the record too, so that the next install does not keep it as an edit.
            record.spec["suspend"] = json!(true);
            record
                .spec
                .as_object_mut()
                .into_iter()
                .for_each(|spec| spec.retain(|field, _| field != "admission" && field != "conversion"));
        }

        let mut spec = self.with_edits(&record.spec);
        set_config(&mut spec, &given);
        Pin { reference: origin.reference.clone(), pull_secret: self.pull_secret(&account) }
            .apply(&origin.package, &mut spec);
        record.finalizers.extend(reconciler.check(&spec).await?);
        record.finalizers.sort();
        record.finalizers.dedup();

        let controller = self.controller(spec, &record);
        let groups = origin.package.crds.iter().filter_map(|crd| crd.document()["spec"]["group"].as_str());
        self.survey.groups.iter_mut().for_each(|served| served.extend(groups.clone().map(Into::into)));
        let mut plan =
            Plan { name: name.into(), installed: self.installed, controller, crds: Vec::new(), rbac: Rbac::default() };
        plan.rbac = Rbac::of(&[(&ControllerId::new("", name), &plan.spec()?)], "", &record.rbac, self.survey);
        plan.rbac.wanted.iter_mut().filter(|it| it.is_account()).for_each(|it| it.set_label(ACCOUNT_LABEL, name));
        Ok(plan)
    }

    fn with_edits(&self, meant: &Value) -> Value {
        let Some(Installed { object, record, spec }) = &self.installed else { return meant.clone() };
        if self.args.reset_values {
            let mut meant = meant.clone();
            meant
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.extend(spec.suspend.then(|| ("suspend".into(), true.into()))));
            return meant;
        }
        let mut live = object["spec"].clone();
        record.iter().for_each(|record| unpin(&mut live, &record.package));
        with_edits(record.as_ref().map(|record| &record.spec), &live, meant)
    }

    /// A package's labels count only at first, so that no upgrade moves it to another installation.
    fn controller(&self, spec: Value, record: &InstallRecord) -> Value {
        let mut controller = match &self.installed {
            Some(installed) => installed.replaced(spec, Some(record)),
            None => new_object(self.name, spec, record),
        };
        let of_package = self.origin.package.manifest.labels.iter().filter(|_| self.installed.is_none());
        for (key, value) in of_package.chain(self.args.labels.iter().map(|(key, value)| (key, value))) {
            controller["metadata"]["labels"][key] = json!(value);
        }
        controller
    }

    /// A plugin that is installed keeps its account. A second copy of a package gets one of its own.
    async fn account(&self, options: &rbac::Options) -> anyhow::Result<ServiceAccount> {
        let (manifest, kept) =
            (&self.origin.package.manifest, self.installed.as_ref().and_then(|it| it.spec.service_account.as_ref()));
        let host = options.service_account.clone().unwrap_or_else(|| self.survey.hosts_or_usual().remove(0));
        let usual_name = format!("plugin-{}", self.name);
        let mut account = ServiceAccount { namespace: host.namespace.clone(), name: usual_name.clone() };
        if let Some(named) = manifest.spec.service_account.as_ref().filter(|_| kept.is_none()) {
            if self.client.is_none() || self.find(resource_of::<v1::Namespace>(), "", &named.namespace).await?.is_some()
            {
                account.namespace.clone_from(&named.namespace);
            }
            if manifest.id.name == self.name {
                account.name.clone_from(&named.name);
            }
        }
        let ServiceAccount { namespace, name } = kept.cloned().unwrap_or(account);
        let (namespace, name) =
            (self.args.namespace.clone().unwrap_or(namespace), self.args.account.clone().unwrap_or(name));
        let account = ServiceAccount { namespace, name };

        // Whoever else uses the account would get the plugin's rights.
        let is_the_hosts = account == host || self.survey.hosts.contains(&account);
        ensure!(!is_the_hosts, "the account {account} is the host's own; give another --account");
        if self.args.account.is_none() && kept != Some(&account) && account.name != usual_name {
            let existing = self.find(resource_of::<v1::ServiceAccount>(), &account.namespace, &account.name).await?;
            ensure!(
                existing.is_none_or(|it| it.label(ACCOUNT_LABEL) == Some(self.name)),
                "the account {account} exists already, and its users would gain the plugin's permissions; pass --account to confirm it or to choose another"
            );
        }
        Ok(account)
    }

    async fn find(&self, resource: Arc<Resource>, namespace: &str, name: &str) -> anyhow::Result<Option<Object>> {
        let Some(client) = self.client else { return Ok(None) };
        Ok(client.get(&resource, &Target::of(&resource, namespace, name), Projection::METADATA).await?)
    }

    /// An earlier install's is kept only for the same registry.
    fn pull_secret(&self, account: &ServiceAccount) -> Option<ObjectRef> {
        if let Some(given) = &self.args.pull_secret {
            let (namespace, name) = given.split_once('/').unwrap_or((&account.namespace, given));
            return Some(ObjectRef { namespace: namespace.into(), name: name.into() });
        }
        let registry = self.origin.reference.split('/').next();
        self.installed.as_ref()?.spec.sources().find_map(|source| match source {
            ComponentSource::Oci(artifact) if artifact.reference.split('/').next() == registry => {
                artifact.pull_secret.clone()
            }
            _ => None,
        })
    }
}

fn set_config(spec: &mut Value, values: &Value) {
    if *values != json!({}) {
        overlay(&mut spec["config"], values, true);
    }
}
