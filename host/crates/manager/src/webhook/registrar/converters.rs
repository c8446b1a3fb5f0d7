//! The leader's work on CRDs: each gets the converter that a manifest asks for, and keeps it while it needs one.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{
    ApiError, HookRole, Object, Projection, reason,
    status::{Problem, reason::DUPLICATE_NAME},
};
use pintle_kube::{InformerHandle, InformerSpec};
use pintle_runtime::hooks::registration::HookRoute;
use smol_str::SmolStr;

use super::{
    crds::{self, Crd, Stamp},
    flushes::Flushes,
    problem::problem_of,
    round::Round,
};
use crate::{Host, controller::Controller, registered::has_converter_finalizer, webhook::Settings};

pub struct ConvertedCrds {
    pub informer: InformerHandle,
    /// Those that are marked for this installation.
    pub marked: Vec<Crd>,
    /// When each that is in force counts as settled. None before the first list, whose CRDs already do.
    settles_at: Option<HashMap<SmolStr, Instant>>,
    settle: Duration,
    /// When each that no manifest asks for was last found to need its converter, by resource version.
    found_needed: HashMap<String, Instant>,
    flushes: Flushes,
}

impl ConvertedCrds {
    pub fn new(host: &Host, settings: &Settings) -> Self {
        let spec = InformerSpec {
            resource: crds::resource(),
            query: crds::marked(&settings.name),
            projection: Projection::default(),
        };
        let (informer, settle) = (host.home().informer(spec), host.services().timers.converter_settle);
        Self {
            informer,
            marked: Vec::new(),
            settles_at: None,
            settle,
            found_needed: HashMap::new(),
            flushes: Flushes::default(),
        }
    }

    pub fn refresh(&mut self) -> Result<(), ApiError> {
        let objects = self.informer.snapshot().map_err(|error| self.informer.trouble().unwrap_or(error))?;
        let mut earlier: HashMap<_, _> =
            self.marked.drain(..).map(|crd| (Arc::as_ptr(&crd.object).addr(), crd)).collect();
        let read =
            |object: Arc<Object>| earlier.remove(&Arc::as_ptr(&object).addr()).unwrap_or_else(|| Crd::new(object));
        self.marked = objects.into_iter().map(read).collect();

        let (known, now) = (self.settles_at.take(), Instant::now());
        let settles_at =
            |name: &str| known.as_ref().map_or(now, |known| known.get(name).copied().unwrap_or(now + self.settle));
        let in_force = self.marked.iter().filter(|crd| crd.conversion().is_in_force).map(|crd| crd.object.name());
        self.settles_at = Some(in_force.map(|name| (name.into(), settles_at(name))).collect());
        Ok(())
    }

    pub fn settled(&self) -> BTreeSet<SmolStr> {
        self.settles_at
            .iter()
            .flatten()
            .filter(|(_, at)| **at <= Instant::now())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// The time until another than those `settled` settles.
    pub fn next_settling(&self, settled: &BTreeSet<SmolStr>) -> Option<Duration> {
        let unsettled = self.settles_at.iter().flatten().filter(|(name, _)| !settled.contains(*name));
        unsettled.map(|(_, at)| at.saturating_duration_since(Instant::now())).min()
    }

    /// Tells whether every marked CRD has the round's bundle now.
    pub async fn sync(&mut self, round: &mut Round<'_>) -> bool {
        self.found_needed.retain(|_, at| at.elapsed() < round.host.services().timers.rescan);
        self.flushes.keep_only(&self.marked);
        let mut is_published = true;
        for crd in &self.marked {
            let holder = crd.conversion().controller;
            let is_free = !round.may_want(&holder, |spec| spec.conversion.iter().any(|it| it == crd.object.name()));
            let heir =
                round.controllers.iter().find(|it| is_free && offered(it).iter().any(|it| it == crd.object.name()));
            let written = match heir.cloned() {
                Some(heir) if round.is_agreed(heir.name(), crd.object.name()) => register(round, crd, &heir).await,
                None if is_free && !is_needed(&mut self.found_needed, round.host, crd).await => {
                    round.write(crd.release(round.client())).await
                }
                _ => match self.flushes.next_stamp(round, crd, &holder) {
                    None => keep_current(round, crd, &holder, crd.stamp.clone()).await,
                    stamp => {
                        keep_current(round, crd, &holder, stamp).await.inspect(|()| self.flushes.note_stamped(crd))
                    }
                },
            };
            is_published &= written.is_ok();
            round.note(&holder, written);
        }
        for controller in round.controllers.clone() {
            let written = self.sync_controller(round, &controller).await;
            round.note(controller.name(), written);
        }
        is_published
    }

    async fn sync_controller(&self, round: &mut Round<'_>, controller: &Controller) -> Result<(), Problem> {
        let (name, mut converts) = (controller.name(), false);
        for crd in offered(controller) {
            converts = true;
            let marked = self.marked.iter().find(|it| it.object.name() == crd);
            match marked.map(|marked| marked.conversion().controller) {
                Some(holder) if holder != name && round.may_want(&holder, |spec| spec.conversion.contains(&crd)) => {
                    return Err(Problem::new(
                        DUPLICATE_NAME,
                        format_args!("the controller {holder} converts {crd} already"),
                    ));
                }
                None if round.is_agreed(name, &crd) => {
                    register(round, &unmarked(round, &crd, controller).await?, controller).await?
                }
                _ => {}
            }
        }
        let holds = self.marked.iter().any(|crd| crd.conversion().controller == name);
        let object = controller.object.lock().clone().filter(|_| !controller.plugin.is_held());
        match object {
            Some(object) if holds || !(converts || round.may_want(name, |spec| !spec.conversion.is_empty())) => {
                if holds && !has_converter_finalizer(&object) {
                    round.require_installed().await?;
                }
                round.write(crds::set_finalizer(round.client(), &object, holds)).await
            }
            _ => Ok(()),
        }
    }
}

/// The CRDs that its manifest asks for, and that it has a converter for.
fn offered(controller: &Controller) -> Vec<SmolStr> {
    let (plugin, mut crds) = (&controller.plugin, controller.plugin.converters.crds());
    crds.retain(|crd| {
        !plugin.is_held() && plugin.permissions.newest().is_some_and(|spec| spec.conversion.contains(crd))
    });
    crds.sort();
    crds.dedup();
    crds
}

async fn is_needed(found_needed: &mut HashMap<String, Instant>, host: &Host, crd: &Crd) -> bool {
    let version = crd.object.resource_version();
    if !found_needed.contains_key(version) && crd.need(host.home().client()).await.is_some() {
        found_needed.insert(version.into(), Instant::now());
    }
    found_needed.contains_key(version)
}

/// Another installation's stays its own, unless its Controller object has moved here.
async fn unmarked(round: &Round<'_>, name: &str, controller: &Controller) -> Result<Crd, Problem> {
    let found = round.client().look_up(&crds::resource(), "", name, Projection::default()).await;
    let absent =
        || Problem::new(reason::UNKNOWN_KIND, format_args!("spec.conversion names {name}, and there is no such CRD"));
    let crd = Crd::new(found.map_err(|error| problem_of(&error))?.ok_or_else(absent)?);
    match &crd.holder {
        Some((other, holder))
            if *other != round.settings.name && (holder != controller.name() || controller.object.lock().is_none()) =>
        {
            let advice = format!(
                "if that is gone, run `pintle unregister {other}`, or take the label pintle.dev/converter off the CRD"
            );
            Err(Problem::new(
                DUPLICATE_NAME,
                format_args!("the controller {holder} of {other} converts {name} already; {advice}"),
            ))
        }
        _ => Ok(crd),
    }
}

/// The finalizer comes first, so that the converter cannot go while it is registered.
async fn register(round: &Round<'_>, crd: &Crd, controller: &Controller) -> Result<(), Problem> {
    round.require_installed().await?;
    let object = controller.object.lock().clone();
    if let Some(object) = object {
        round.write(crds::set_finalizer(round.client(), &object, true)).await?;
    }
    keep_current(round, crd, controller.name(), None).await
}

/// With no `stamp` it makes one for the newest converter that is loaded.
async fn keep_current(round: &Round<'_>, crd: &Crd, controller: &str, stamp: Option<Stamp>) -> Result<(), Problem> {
    let stamp = stamp.unwrap_or_else(|| {
        let loaded =
            round.host.find(controller).and_then(|it| it.plugin.converters.of(crd.object.name()).into_iter().next());
        Stamp { checked: loaded.map(|converter| converter.id.clone()).unwrap_or_default(), flushed: "first".into() }
    });
    let (settings, subject) = (round.settings, crd.object.name().into());
    let wanted = settings.address.client_config(
        &stamp.flushed,
        &HookRoute { role: HookRole::Convert, controller: controller.into(), subject },
        round.bundle,
    );
    // What someone has pointed elsewhere comes back only if a manifest still asks for it.
    let is_wanted = crd.conversion().is_in_force
        || round.may_want(controller, |spec| spec.conversion.iter().any(|it| it == crd.object.name()));
    if !is_wanted
        || (crd.client_config == wanted
            && crd.stamp.as_ref() == Some(&stamp)
            && crd.holder == Some((settings.name.as_str().into(), controller.into())))
    {
        return Ok(());
    }
    round.write(crd.register(round.client(), &settings.name, controller, &wanted, &stamp)).await
}
