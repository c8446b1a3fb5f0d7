//! The task that follows what is registered. On every replica it loads the certificate, and reports what that replica
//! can serve. On the leader it also brings the Secret, the configurations and the CRDs up to date.

mod certificates;
mod converters;
mod crds;
mod flushes;
mod owned;
mod presence;
mod problem;
mod removal;
mod round;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::select_all;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use pintle_core::{
    ApiError, HookRole,
    status::{Problem, reason},
};
use pintle_kube::resource_of;
use pintle_runtime::hooks::{
    registration::{Context, HookRoute, WantedHooks, offers_in, tokens_in},
    replicas::HookReport,
};
pub use removal::{converter_need, is_registered, unregister};
use smol_str::SmolStr;

use self::{
    certificates::Certificates, converters::ConvertedCrds, owned::Owned, presence::Presence, problem::problem_of,
    round::Round,
};
use super::{Settings, server::Server};
use crate::{Host, controller::Controller, plugin::Plugin, registered::Registered};

/// After each round, so that a fight over an object cannot spin.
const PAUSE: Duration = Duration::from_millis(20);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Registrar {
    host: Arc<Host>,
    settings: Settings,
    server: Arc<Server>,
    /// In the order of [`HookRole::ADMISSION`].
    configurations: [Owned; 2],
    converters: ConvertedCrds,
    certificates: Certificates,
    /// None if there is no election, and so no other replica.
    presence: Option<Presence>,
    last_ready: Instant,
}

impl Registrar {
    pub fn new(host: Arc<Host>, settings: Settings, server: Arc<Server>) -> Self {
        let kinds = [resource_of::<MutatingWebhookConfiguration>(), resource_of::<ValidatingWebhookConfiguration>()];
        Self {
            configurations: kinds.map(|resource| Owned::follow(host.home(), resource, "", &settings.name)),
            converters: ConvertedCrds::new(&host, &settings),
            certificates: Certificates::new(&host, &settings),
            presence: host.notes().are_on_a_lease().then(|| Presence::new(&host, &settings)),
            last_ready: Instant::now(),
            host,
            settings,
            server,
        }
    }

    /// Never returns.
    pub async fn run(&mut self) {
        let (host, timers) = (self.host.clone(), self.host.services().timers);
        let owned = self.configurations.iter().chain([&self.certificates.secret]);
        let owned = owned
            .chain(self.certificates.issued.iter().map(|it| &it.0))
            .chain(self.presence.iter().map(|it| &it.lease));
        let mut changes: Vec<_> =
            owned.map(|it| &it.informer).chain([&self.converters.informer]).map(|it| it.changes()).collect();
        let (mut gate, mut catalog) = (host.gate().changes(), host.home().catalog());
        let period = timers.rescan.min(timers.replica_expiry / 4).min(timers.webhook_settle / 2);
        loop {
            changes.iter_mut().for_each(|change| change.mark_unchanged());
            self.sync().await;
            tokio::time::sleep(PAUSE).await;
            let settling = self.converters.next_settling(&host.services().registered().settled);
            tokio::select! {
                _ = select_all(changes.iter_mut().map(|change| Box::pin(change.changed()))) => {}
                () = host.services().hooks_changed.notified() => {}
                _ = gate.changed() => {}
                _ = catalog.changed() => {}
                () = tokio::time::sleep(settling.unwrap_or(period).min(period)) => {}
            }
        }
    }

    pub async fn leave(self) {
        if let Some(presence) = &self.presence {
            drop(tokio::time::timeout(LEAVE_TIMEOUT, presence.leave(&self.host)).await);
        }
    }

    async fn sync(&mut self) {
        let (host, knows_every_name) = (self.host.clone(), self.host.knows_every_name());
        let (earlier, mut controllers) = (host.services().registered(), host.controllers());
        controllers.retain(|controller| !controller.id().is_tenant());
        if let Err(error) = self.refresh() {
            let settled = self.converters.settled();
            return self.publish(
                Registered { trouble: Some(problem_of(&error)), settled, ..Registered::clone(&earlier) },
                &controllers,
            );
        }

        let mut registered = self.observe();
        let serves = self.take_stock(&mut registered, &controllers);
        let is_idle = serves.is_empty() && self.registered_names().is_empty();
        registered.trouble = self.report(serves).await.err().map(|error| problem_of(&error));
        let has_certificate = self.certificates.keyring().is_some() || self.registered_names().is_empty();
        registered.has_joined = has_certificate && self.presence.as_ref().is_none_or(Presence::has_reported);
        if !host.gate().is_open() {
            self.certificates.note_published(None);
        } else if !is_idle || self.certificates.keyring().is_some() {
            // The writes may be slow, and what was read must not wait for them.
            let (trouble, obstacles) = (earlier.trouble.clone(), earlier.obstacles.clone());
            self.publish(Registered { trouble, obstacles, ..registered.clone() }, &controllers);
            self.lead(&mut registered, controllers.clone(), knows_every_name).await;
        }
        self.publish(registered, &controllers);
    }

    fn refresh(&mut self) -> Result<(), ApiError> {
        self.certificates.refresh(&self.server.certificate)?;
        self.configurations.iter_mut().try_for_each(Owned::refresh)?;
        self.configurations.iter().flat_map(|it| tokens_in(&it.value)).for_each(|it| self.server.accept_token(it));
        self.presence.iter_mut().try_for_each(Presence::refresh)?;
        self.converters.refresh()
    }

    fn observe(&self) -> Registered {
        let [mut offers, others] = self.configurations.each_ref().map(|it| offers_in(&it.value));
        offers.retain(|controller, id| others.get(controller) == Some(id));
        let conversions =
            self.converters.marked.iter().map(|crd| (crd.object.name().into(), crd.conversion())).collect();
        Registered { is_known: true, offers, conversions, settled: self.converters.settled(), ..Registered::default() }
    }

    /// The controllers that have anything registered.
    fn registered_names(&self) -> BTreeSet<SmolStr> {
        let of_admission = self.configurations.iter().flat_map(|it| offers_in(&it.value).into_keys());
        of_admission.chain(self.converters.marked.iter().map(|crd| crd.conversion().controller)).collect()
    }

    /// Drops the hooks that are no longer called, notes any shortfall, and gives what this replica serves.
    fn take_stock(&self, registered: &mut Registered, controllers: &[Arc<Controller>]) -> BTreeSet<(SmolStr, SmolStr)> {
        let (mut serves, settle) = (BTreeSet::new(), self.host.services().timers.webhook_settle);
        for plugin in controllers.iter().map(|controller| &controller.plugin) {
            let running = plugin.judge();
            plugin.retired.sweep(
                registered.offers.get(&plugin.name),
                running.as_ref().and_then(|it| it.offer_id()),
                settle,
            );
            plugin.converters.sweep(&Vec::from_iter(registered.conversions_by(&plugin.name)));
            let offers =
                running.into_iter().chain(plugin.retired.all()).filter_map(|version| version.offer_id().cloned());
            let converter = plugin.running().and_then(|version| Some(version.converter.as_ref()?.id.clone()));
            serves.extend(
                offers.chain(plugin.converters.crds()).chain(converter).map(|item| (plugin.name.clone(), item)),
            );
        }
        let is_here = |name: &SmolStr| controllers.iter().any(|controller| controller.name() == name);
        let mut known = self.server.known.lock();
        // An API server may still call a controller that has just been unregistered, so a name is never taken out.
        known.extend(self.registered_names().into_iter().filter(is_here));

        let stands_in =
            |name: &SmolStr| controllers.iter().any(|it| it.name() == name && self.can_stand_in(&it.plugin));
        let offers = registered.offers.iter().filter(|(name, _)| is_here(name) || !known.contains(*name));
        let offers = offers.filter(|(name, _)| !stands_in(name));
        let mut wanted = offers.chain(registered.conversions.iter().map(|(crd, it)| (&it.controller, crd)));
        let missing = wanted.find(|(name, item)| !serves.contains(&((*name).clone(), (*item).clone())));
        registered.shortfall =
            missing.map(|(name, _)| format!("the API server calls webhooks of {name} that this host does not serve"));
        serves
    }

    /// Whether it has the hooks that its own manifest asks for, and they take what is registered for other ones. Or a
    /// rolling update that brings a plugin new hooks would never get a ready replica.
    fn can_stand_in(&self, plugin: &Plugin) -> bool {
        let (Some(version), Some(newest)) = (plugin.running(), plugin.permissions.newest()) else { return false };
        let webhooks = self.configurations.iter().filter_map(|it| it.value["webhooks"].as_array()).flatten();
        let mut routes =
            webhooks.filter_map(|it| HookRoute::of(&it["clientConfig"])).filter(|it| it.controller == plugin.name);
        let takes = |route: HookRoute| {
            let hooks = || version.description().hooks_to(route.role);
            hooks().next().is_none() || hooks().any(|hook| hook.kind.version == route.subject)
        };
        version.spec.admission == newest.admission && routes.all(takes)
    }

    async fn report(&mut self, serves: BTreeSet<(SmolStr, SmolStr)>) -> Result<(), ApiError> {
        let Some(presence) = &mut self.presence else { return Ok(()) };
        if self.host.unreadiness().is_none() {
            self.last_ready = Instant::now();
        }
        let report = HookReport {
            name: rustix::system::uname().nodename().to_string_lossy().into(),
            beat: 0,
            is_out_of_service: self.last_ready.elapsed() > self.host.services().timers.replica_expiry,
            certificate: self.certificates.keyring().map(|keyring| keyring.serving.id()).unwrap_or_default(),
            serves,
        };
        presence.report(&self.host, report).await
    }

    async fn lead(&mut self, registered: &mut Registered, controllers: Vec<Arc<Controller>>, knows_every_name: bool) {
        let Self { host, settings, server, configurations, converters, certificates, presence, .. } = self;
        let replicas: Vec<_> = presence.iter().flat_map(Presence::others).collect();
        let mut is_served = false;
        if let Some(keyring) = certificates.keyring().cloned() {
            is_served = replicas.iter().all(|replica| replica.certificate == keyring.serving.id());
            let (bundle, known, obstacles) = (&keyring.bundle(), server.known.lock().clone(), BTreeMap::new());
            let mut round = Round {
                host,
                settings,
                keyring: &keyring,
                bundle,
                controllers,
                known,
                knows_every_name,
                replicas,
                obstacles,
            };
            let written = sync_configurations(&mut round, configurations).await;
            let is_published = converters.sync(&mut round).await && written.is_ok();
            certificates.note_published(is_published.then(|| bundle.clone()));
            (registered.trouble, registered.obstacles) = (written.err().or(registered.trouble.take()), round.obstacles);
        }
        registered.trouble = certificates.advance(host, is_served).await.err().or(registered.trouble.take());
    }

    fn publish(&self, registered: Registered, controllers: &[Arc<Controller>]) {
        let earlier = self.host.services().registered();
        if *earlier == registered {
            return;
        }
        let is_news = |problem: &&Problem, earlier: Option<&Problem>| {
            !reason::is_progress(problem.reason) && earlier != Some(*problem)
        };
        if let Some(trouble) = registered.trouble.as_ref().filter(|it| is_news(it, earlier.trouble.as_ref())) {
            tracing::warn!(reason = trouble.reason, "cannot register webhooks: {trouble}");
        }
        for (name, obstacle) in
            registered.obstacles.iter().filter(|(name, it)| is_news(it, earlier.obstacles.get(*name)))
        {
            tracing::warn!(
                controller = name.as_str(),
                reason = obstacle.reason,
                "cannot register its webhooks: {obstacle}"
            );
        }
        for (name, _) in registered.offers.iter().filter(|(name, id)| earlier.offers.get(*name) != Some(id)) {
            tracing::info!(controller = name.as_str(), "its admission hooks are registered");
        }
        self.host.services().registered.send_replace(Arc::new(registered));
        for controller in controllers {
            controller.plugin.watches_dirty.send_replace(());
            controller.plugin.changed.send_replace(());
        }
    }
}

async fn sync_configurations(round: &mut Round<'_>, configurations: &mut [Owned; 2]) -> Result<(), Problem> {
    let stored: BTreeMap<_, _> = configurations.iter().flat_map(|it| offers_in(&it.value)).collect();
    let is_wanted = |round: &Round<'_>, name: &str| round.may_want(name, |spec| !spec.admission.is_empty());
    let mut wanted: BTreeMap<_, _> = stored
        .keys()
        .filter(|name| is_wanted(round, name))
        .map(|name| (name.clone(), WantedHooks::Unchanged))
        .collect();
    for plugin in round.controllers.clone().iter().map(|controller| &controller.plugin) {
        let Some(offer) = plugin.running().and_then(|it| Some(it.admitter.as_ref()?.offer.clone())) else { continue };
        let name = &plugin.name;
        if !plugin.is_held()
            && is_wanted(round, name)
            && (stored.get(name) == Some(&offer.id) || round.is_agreed(name, &offer.id))
        {
            wanted.insert(name.clone(), WantedHooks::Offer(offer));
        }
    }

    let (catalog, setup) = (round.host.home().current_catalog(), &round.host.services().setup);
    catalog.require_loaded().map_err(|error| problem_of(&error))?;
    let served = &Vec::from_iter(catalog.kinds().map(|kind| &**kind.preferred()));
    let exemptions = setup.exemptions.as_ref().expect("a host that serves webhooks has them");
    let context = Context { address: &round.settings.address, exemptions, bundle: round.bundle, served };
    for (role, configuration) in HookRole::ADMISSION.into_iter().zip(configurations) {
        let body = context.configuration(role, &wanted, &configuration.value);
        configuration.apply(round.host, body).await.map_err(|error| problem_of(&error))?;
    }
    Ok(())
}
