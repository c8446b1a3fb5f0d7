//! A component with its config and limits: the thing that the host calls.

use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use pintle_core::{Event, Hook, HookRole, Key, Object, description::Description, request::Outcome};
use pintle_runtime::{api::HostApi, fault::Fault, gathered::MetricFamily};
use rustix::time::{ClockId, clock_gettime};
use smol_str::SmolStr;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use wasmtime::{Store, format_err};

use crate::{
    AdmissionAnswer, AdmissionRequest, Code, Sandbox, Settings,
    budget::Warm,
    call::{CallPhase, GuestCall},
    faults,
    instance::{Exports, Instance},
    lasting::Lasting,
    limits::{Breach, Limit, MAX_KEYS},
    state::StoreData,
};

/// Each call borrows a warm instance, or makes one. After a fault the instance is dropped.
pub struct Guest {
    sandbox: Sandbox,
    code: Arc<Code>,
    settings: Arc<Settings>,
    idle: Arc<Idle>,
    /// Once this is set, `idle` stays empty.
    lasting: OnceLock<Box<Lasting>>,
}

/// With when each was last used. The warmest is on top, so the spare ones go cold.
type Idle = Mutex<Vec<(Instance, Instant)>>;

impl Warm for Idle {
    fn clear(&self) {
        self.lock().clear();
    }
}

impl Guest {
    pub fn new(sandbox: &Sandbox, code: Arc<Code>, settings: Settings) -> Self {
        Self::with(sandbox.clone(), code, Arc::new(settings))
    }

    /// The same, with no warm instance and no lasting one.
    pub fn fresh(&self) -> Self {
        Self::with(self.sandbox.clone(), self.code.clone(), self.settings.clone())
    }

    /// The same, with instances of its own, of which it keeps one if this guest does.
    pub fn sibling(&self) -> Self {
        let sibling = self.fresh();
        if self.is_lasting() {
            sibling.make_lasting();
        }
        sibling
    }

    fn with(sandbox: Sandbox, code: Arc<Code>, settings: Arc<Settings>) -> Self {
        let idle = Arc::<Idle>::default();
        sandbox.budget().register(Arc::<Idle>::downgrade(&idle));
        Self { sandbox, code, settings, idle, lasting: OnceLock::new() }
    }

    /// From now on its calls take turns in one instance. It is a new one, so `describe` may have left its own in any state.
    pub fn make_lasting(&self) {
        drop(std::mem::take(&mut *self.idle.lock()));
        self.lasting.get_or_init(|| Lasting::default().into());
    }

    pub fn is_lasting(&self) -> bool {
        self.lasting.get().is_some()
    }

    /// How often its lasting instance has been lost. None if it has none to lose.
    pub fn losses(&self) -> Option<watch::Receiver<u32>> {
        self.lasting.get().map(|lasting| lasting.losses.subscribe())
    }

    /// Has the next call start a new lasting instance.
    pub fn forget_state(&self) {
        self.lasting.get().inspect(|lasting| lasting.mark_outdated());
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn code(&self) -> &Code {
        &self.code
    }

    /// Proves that the component starts, and gives the JSON Schema of its config if it has one.
    pub async fn config_schema(&self, api: Arc<dyn HostApi>) -> Result<Option<String>, Fault> {
        let call = GuestCall::new(api, CallPhase::Describe, "");
        if !self.code.has("configurable") {
            return self.invoke(call, |_| &Some(()), |(), _| Box::pin(async { Ok(None) })).await;
        }
        self.invoke(call, |exports| &exports.configurable, |guest, store| Box::pin(guest.call_config_schema(store)))
            .await
    }

    pub async fn check_config(&self, api: Arc<dyn HostApi>) -> Result<(), Fault> {
        if !self.code.has("configurable") {
            return Ok(());
        }
        let call = GuestCall::new(api, CallPhase::Describe, "");
        let checked =
            self.invoke(call, |exports| &exports.configurable, |guest, store| Box::pin(guest.call_check_config(store)));
        checked.await?.map_err(faults::refused)
    }

    pub async fn describe(&self, api: Arc<dyn HostApi>) -> Result<String, Fault> {
        let call = GuestCall::new(api, CallPhase::Describe, "");
        let described =
            self.invoke(call, |exports| &exports.controller, |guest, store| Box::pin(guest.call_describe(store)));
        described.await?.map_err(faults::refused)
    }

    pub async fn accept(
        &self,
        api: Arc<dyn HostApi>,
        callback: &str,
        cluster: &SmolStr,
        event: &Event,
    ) -> Result<bool, Fault> {
        let verdict = self.invoke(
            GuestCall::new(api, CallPhase::Filter, callback),
            |exports| &exports.predicate,
            |guest, store| {
                let event = store.data_mut().lend_event(cluster, event);
                Box::pin(async { guest.call_accept(store, event?).await })
            },
        );
        verdict.await?.map_err(faults::refused)
    }

    pub async fn map(
        &self,
        api: Arc<dyn HostApi>,
        callback: &str,
        cluster: &SmolStr,
        event: &Event,
    ) -> Result<Vec<Key>, Fault> {
        let mapped = self.invoke(
            GuestCall::new(api, CallPhase::Filter, callback),
            |exports| &exports.mapper,
            |guest, store| {
                let event = store.data_mut().lend_event(cluster, event);
                Box::pin(async { guest.call_map(store, event?).await })
            },
        );
        let keys = mapped.await?.map_err(faults::refused)?;
        if keys.len() > MAX_KEYS {
            self.settings.usage.breaches.count(Limit::Keys);
            return Err(faults::refused(format!("it gave {} keys, and the limit is {MAX_KEYS}", keys.len())));
        }
        keys.into_iter().map(|key| Key::try_from(key).map_err(|error| faults::refused(error.message))).collect()
    }

    pub async fn reconcile(
        &self,
        api: Arc<dyn HostApi>,
        description: &Arc<Description>,
        key: &Key,
    ) -> Result<Outcome, Fault> {
        let key = key.into();
        let outcome = self.invoke(
            GuestCall::reconcile(api, description.clone()),
            |exports| &exports.controller,
            |guest, store| Box::pin(async move { guest.call_reconcile(store, &key).await }),
        );
        outcome.await.map(Outcome::from)
    }

    /// Calls a hook that validates or mutates.
    pub async fn admit(
        &self,
        api: Arc<dyn HostApi>,
        hook: &Hook,
        request: &AdmissionRequest,
    ) -> Result<AdmissionAnswer, Fault> {
        let mutates = hook.role == HookRole::Mutate;
        let answer = self.invoke(
            GuestCall::hook(api, hook),
            |exports| &exports.admission,
            |guest, store| {
                let request = store.data_mut().lend_request(request);
                Box::pin(async move {
                    Ok(match mutates {
                        true => guest.call_mutate(store, &request?).await?.map(AdmissionAnswer::from),
                        false => guest.call_validate(store, &request?).await?.map(AdmissionAnswer::from),
                    })
                })
            },
        );
        answer.await?.map_err(faults::refused)
    }

    pub async fn convert(&self, api: Arc<dyn HostApi>, hook: &Hook, object: Arc<Object>) -> Result<String, Fault> {
        let converted = self.invoke(
            GuestCall::hook(api, hook),
            |exports| &exports.conversion,
            |guest, store| {
                let object = store.data_mut().lend(object);
                Box::pin(async { guest.call_convert(store, object?).await })
            },
        );
        converted.await?.map_err(faults::refused)
    }

    pub async fn custom_resources(&self, api: Arc<dyn HostApi>) -> Result<String, Fault> {
        let call = GuestCall::new(api, CallPhase::Describe, "");
        self.invoke(call, |exports| &exports.definitions, |guest, store| Box::pin(guest.call_custom_resources(store)))
            .await
    }

    pub fn has_metrics(&self) -> bool {
        self.code.has("metrics") && self.lasting.get().is_some_and(|lasting| lasting.has_instance())
    }

    pub async fn gather(&self, api: Arc<dyn HostApi>) -> Result<Vec<MetricFamily>, Fault> {
        let call = GuestCall::new(api, CallPhase::Filter, "");
        let gathered = self.invoke(call, |exports| &exports.metrics, |guest, store| Box::pin(guest.call_gather(store)));
        Ok(gathered.await?.map_err(faults::refused)?.into_iter().map(MetricFamily::from).collect())
    }

    /// Drops the instances that have gone unused for this long, and with the last of them what it takes to make one.
    pub fn trim(&self, idle_limit: Duration) {
        self.idle.lock().retain(|(_, last_used)| last_used.elapsed() < idle_limit);
        self.code.unlink_if_unused();
    }

    async fn invoke<I: Sync + 'static, T>(
        &self,
        call: GuestCall,
        interface: fn(&Exports) -> &Option<I>,
        function: impl for<'a> FnOnce(&'a I, &'a mut Store<StoreData>) -> BoxFuture<'a, wasmtime::Result<T>>,
    ) -> Result<T, Fault> {
        let (ticker, budget) = (&self.sandbox.0.ticker, self.sandbox.budget());
        let (turn, warm) = match self.lasting.get() {
            Some(lasting) => Box::pin(lasting.take_turn().map(|(turn, instance)| (Some(turn), instance))).await,
            None => (None, self.idle.lock().pop().map(|(instance, _)| instance)),
        };
        let (_ticking, api, paused) = (ticker.during_call(), call.api.clone(), call.paused.clone());
        let mut instance = match warm {
            Some(mut instance) => {
                instance.begin_call(call);
                instance
            }
            None => Instance::new(&self.code, self.settings.clone(), budget.clone(), ticker.demand(), call),
        };
        let reservation = instance.store.data().allowance.reservation();
        let time_held = || {
            let for_memory = reservation.upgrade().map(|reservation| reservation.time_waited()).unwrap_or_default();
            api.time_held() + for_memory + paused.as_ref().map_or(Duration::ZERO, |paused| paused.read())
        };
        let run = async {
            let (interface, store) = instance.started(&self.code, interface).await?;
            function(interface, store).await
        };
        // A guest that finds a bug in an import must not stop the other controllers.
        let run = AssertUnwindSafe(run).catch_unwind().map(|ended| {
            ended
                .unwrap_or_else(|_| Err(format_err!("the host panicked in one of its calls, which is a bug in Pintle")))
        });
        // A spinning guest yields at each tick, so this one clock covers it and a blocked one alike.
        let result = {
            let (mut run, deadline) = (pin!(self.charging_cpu(run)), Instant::now() + self.settings.timeout);
            let mut held = Duration::ZERO;
            loop {
                match timeout_at(deadline + held, &mut run).await {
                    Err(_) if time_held() > held => held = time_held(),
                    result => break result,
                }
            }
        };
        let last_words = instance.end_call();
        let value = result.map_err(|_| faults::timeout(self.settings.timeout))?.map_err(|trap| {
            if let Some(Breach(limit, _)) = trap.downcast_ref() {
                self.settings.usage.breaches.count(*limit);
            }
            faults::trap(&trap, last_words)
        })?;
        if let Some(turn) = turn {
            turn.end(instance);
        } else if instance.is_worth_keeping() {
            self.idle.lock().push((instance, Instant::now()));
            // Checked afterwards, since a call that starts to wait clears only what is there by then.
            if budget.waiting() > 0 {
                self.idle.clear();
            }
        }
        Ok(value)
    }

    async fn charging_cpu<T>(&self, work: impl Future<Output = T>) -> T {
        let thread_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let mut work = pin!(work);
        poll_fn(|context| {
            let before = thread_time();
            let poll = work.as_mut().poll(context);
            self.settings.usage.cpu_seconds.inc_by(thread_time().saturating_sub(before).as_secs_f64());
            poll
        })
        .await
    }
}
