//! What the leader knows during one round of registering, and what it finds in the way.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use pintle_core::{
    ApiError, Projection,
    manifest::Spec,
    status::{Problem, reason},
};
use pintle_kube::{Client, resource_of};
use pintle_runtime::hooks::{keyring::Keyring, replicas::HookReport};
use smol_str::SmolStr;

use super::problem::problem_of;
use crate::{Host, controller::Controller, webhook::Settings};

pub struct Round<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    pub keyring: &'a Keyring,
    pub bundle: &'a str,
    /// No tenant's is among them.
    pub controllers: Vec<Arc<Controller>>,
    /// The registered controllers that this host has had.
    pub known: BTreeSet<SmolStr>,
    pub knows_every_name: bool,
    /// The other replicas that may get requests.
    pub replicas: Vec<&'a HookReport>,
    pub obstacles: BTreeMap<SmolStr, Problem>,
}

impl Round<'_> {
    pub fn client(&self) -> &Client {
        self.host.home().client()
    }

    /// Whether a controller's manifest asks for something, or may for all that this host knows.
    pub fn may_want(&self, name: &str, asks: impl FnOnce(&Spec) -> bool) -> bool {
        match self.controllers.iter().find(|controller| controller.name() == name) {
            Some(controller) => controller.plugin.permissions.newest().is_none_or(|spec| asks(&spec)),
            None => !self.knows_every_name && !self.known.contains(name),
        }
    }

    /// Whether every replica can serve an offer or a CRD of this controller. If not, notes which cannot.
    pub fn is_agreed(&mut self, controller: &str, item: &str) -> bool {
        let item = (controller.into(), item.into());
        let lagging =
            self.replicas.iter().find(|it| !it.serves.contains(&item) || !self.keyring.covers(&it.certificate));
        let Some(HookReport { name, .. }) = lagging else { return true };
        let message = format!("its webhooks are registered once the replica {name} can serve them too");
        self.note(controller, Err(Problem::new(reason::REGISTERING, message)));
        false
    }

    pub fn note(&mut self, controller: &str, outcome: Result<(), Problem>) {
        if let Err(problem) = outcome {
            self.obstacles.entry(controller.into()).or_insert(problem);
        }
    }

    pub async fn write(&self, request: impl Future<Output = Result<(), ApiError>>) -> Result<(), Problem> {
        self.host.gate().guard(request).await.map_err(|error| problem_of(&error))
    }

    /// An uninstall deletes the configurations and then releases the CRDs. Our caches may show that in the other order.
    pub async fn require_installed(&self) -> Result<(), Problem> {
        let resource = resource_of::<ValidatingWebhookConfiguration>();
        let found = self.client().look_up(&resource, "", &self.settings.name, Projection::METADATA).await;
        let gone = || Problem::new(reason::REGISTERING, "the webhook configuration is gone");
        found.map_err(|error| problem_of(&error))?.map(drop).ok_or_else(gone)
    }
}
