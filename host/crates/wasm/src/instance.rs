//! One instance of a component, and the host's state beside it.

use std::sync::Arc;

use pintle_core::{ApiError, Event, Object, reason};
use pintle_runtime::api::HostApi;
use smol_str::SmolStr;
use wasmtime::{
    Result, Store, UpdateDeadline,
    component::{Resource, ResourceTable},
    format_err,
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use crate::{
    Code, Settings,
    bindings::{configurable, controller, mapper, objects, predicate},
    call::{Call, Phase},
    handles::Handles,
    limits::{Allowance, MAX_HANDLES, MAX_TRANSFER_BYTES, MAX_WASI_HANDLES},
    ticker::Demand,
    wasi::Portal,
    wasi_http::Outgoing,
};

pub(crate) struct State {
    pub settings: Arc<Settings>,
    pub handles: Handles,
    pub portal: Portal,
    call: Option<Call>,
    /// No call to the cluster has come since the last tick.
    computing: bool,
    allowance: Allowance,
    wasi: WasiCtx,
    wasi_http: Outgoing,
    wasi_handles: ResourceTable,
}

impl State {
    pub fn call(&mut self) -> &mut Call {
        self.call.as_mut().expect("a guest runs only during a call")
    }

    /// The host API, if the running export may do what `needed` may.
    pub fn api(&mut self, needed: Phase) -> Result<Arc<dyn HostApi>, ApiError> {
        self.computing = false;
        let call = self.call();
        match needed {
            _ if call.phase >= needed => Ok(call.api.clone()),
            Phase::Reconcile => {
                Err(ApiError::new(reason::NOT_ALLOWED, "only reconcile may write, record Events, enqueue or send HTTP"))
            }
            _ => Err(ApiError::new(
                reason::NOT_ALLOWED,
                "only accept, map and reconcile may reach the cluster, secrets or metrics",
            )),
        }
    }

    /// Turns the model's errors into handles, at the edge.
    pub fn answer<T, U>(
        &mut self,
        result: Result<T, ApiError>,
        convert: impl FnOnce(&mut Handles, T) -> Result<U>,
    ) -> Result<Result<U, Resource<objects::Error>>> {
        Ok(match result {
            Ok(value) => Ok(convert(&mut self.handles, value)?),
            Err(error) => Err(self.handles.add_error(error)?),
        })
    }

    pub fn lend_event(&mut self, cluster: &SmolStr, event: &Event) -> Result<objects::Event> {
        let mut lend = |object: &Arc<Object>| self.handles.add_object(cluster, object.clone());
        Ok(match event {
            &Event::Create { ref object, initial_list } => {
                objects::Event::Create(objects::CreateEvent { object: lend(object)?, initial_list })
            }
            Event::Update { old, new } => {
                objects::Event::Update(objects::UpdateEvent { old: lend(old)?, new: lend(new)? })
            }
            &Event::Delete { ref object, final_state_unknown } => {
                objects::Event::Delete(objects::DeleteEvent { object: lend(object)?, final_state_unknown })
            }
            Event::Generic(object) => objects::Event::Generic(lend(object)?),
        })
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.wasi_handles }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let api = self.api(Phase::Reconcile).ok();
        self.wasi_http.view(api, &mut self.wasi_handles)
    }
}

pub(crate) struct Instance {
    pub store: Store<State>,
    /// None until its start functions have run.
    exports: Option<Exports>,
    memory_at_start: u64,
}

pub(crate) struct Exports {
    pub predicate: Option<predicate::Guest>,
    pub controller: Option<controller::Guest>,
    pub mapper: Option<mapper::Guest>,
    pub configurable: Option<configurable::Guest>,
}

impl Instance {
    /// Makes the store, with `call` begun. No guest code runs before [`Self::started`].
    pub fn new(code: &Code, settings: Arc<Settings>, ticks: Arc<Demand>, call: Call) -> Self {
        let portal = Portal::default();
        portal.open(call.api.clone());
        let mut wasi_handles = ResourceTable::new();
        wasi_handles.set_max_capacity(MAX_WASI_HANDLES);
        let state = State {
            allowance: Allowance::new(settings.memory_limit, settings.usage.memory_bytes.clone()),
            settings,
            handles: Handles::default(),
            wasi: portal.context(),
            wasi_http: Outgoing::new(),
            portal,
            call: None,
            computing: false,
            wasi_handles,
        };
        let mut store = Store::new(code.linked.engine(), state);
        store.limiter(|state| &mut state.allowance);
        store.set_max_component_handles(2 * MAX_HANDLES);
        store.epoch_deadline_callback(move |mut store| {
            if std::mem::replace(&mut store.data_mut().computing, true) {
                ticks.hurry();
            }
            // Wasmtime's own yield wakes the task at once, ahead of timers and I/O. Tokio's does not.
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let mut instance = Self { store, exports: None, memory_at_start: 0 };
        instance.begin_call(call);
        instance
    }

    pub fn begin_call(&mut self, call: Call) {
        self.store.set_epoch_deadline(1);
        // One sync takes all of an owner's children, which only the guest's memory bounds.
        let for_children = if call.description.has_children() { self.store.data().settings.memory_limit } else { 0 };
        self.store.set_hostcall_fuel(MAX_TRANSFER_BYTES.max(for_children as usize));
        let state = self.store.data_mut();
        state.portal.open(call.api.clone());
        (state.call, state.computing) = (Some(call), false);
    }

    /// Gives the guest's last words.
    pub fn end_call(&mut self) -> Option<String> {
        let state = self.store.data_mut();
        state.call = None;
        state.handles.end_call();
        state.wasi_http.end_call();
        state.portal.close()
    }

    /// One of the exported interfaces, with the store to call it in. Instantiates on first use.
    pub async fn started<T: 'static>(
        &mut self,
        code: &Code,
        pick: fn(&Exports) -> &Option<T>,
    ) -> Result<(&T, &mut Store<State>)> {
        if self.exports.is_none() {
            let store = &mut self.store;
            // Start functions belong to no export, so they may reach no more than `describe`.
            let phase = std::mem::replace(&mut store.data_mut().call().phase, Phase::Describe);
            let instance = code.linked.instantiate_async(&mut *store).await?;
            store.data_mut().call().phase = phase;
            self.exports = Some(Exports {
                predicate: code.predicate.as_ref().map(|export| export.load(&mut *store, &instance)).transpose()?,
                controller: code.controller.as_ref().map(|export| export.load(&mut *store, &instance)).transpose()?,
                mapper: code.mapper.as_ref().map(|export| export.load(&mut *store, &instance)).transpose()?,
                configurable: code
                    .configurable
                    .as_ref()
                    .map(|export| export.load(&mut *store, &instance))
                    .transpose()?,
            });
            self.memory_at_start = store.data().allowance.memory();
        }
        let interface = self.exports.as_ref().and_then(|exports| pick(exports).as_ref());
        Ok((interface.ok_or_else(|| format_err!("it does not export that interface"))?, &mut self.store))
    }

    /// Linear memory never shrinks, so one large call would otherwise cost its peak for ever.
    pub fn is_worth_keeping(&self) -> bool {
        let state = self.store.data();
        state.allowance.memory() - self.memory_at_start <= state.settings.memory_limit / 4
            && !state.handles.is_worn()
            && !state.wasi_http.has_open_exchanges()
    }
}
