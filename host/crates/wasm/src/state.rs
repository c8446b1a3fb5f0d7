//! The host's state beside one instance.

use std::sync::Arc;

use pintle_core::{ApiError, Event, Object, reason};
use pintle_runtime::{api::HostApi, memory::MemoryAccount};
use smol_str::SmolStr;
use wasmtime::{
    Result,
    component::{Resource, ResourceTable},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use crate::{
    AdmissionRequest, Budget, Settings,
    allowance::Allowance,
    bindings::{admission, objects},
    call::{CallPhase, GuestCall},
    handles::Handles,
    limits::MAX_WASI_HANDLES,
    wasi::Portal,
    wasi_http::Outgoing,
};

pub(crate) struct StoreData {
    pub settings: Arc<Settings>,
    pub handles: Handles,
    pub portal: Portal,
    call: Option<GuestCall>,
    /// No call to the cluster has come since the last tick.
    computing: bool,
    pub allowance: Allowance,
    wasi: WasiCtx,
    wasi_http: Outgoing,
    wasi_handles: ResourceTable,
}

impl StoreData {
    /// `api` gives the random seed that WASI draws now.
    pub fn new(
        settings: Arc<Settings>,
        environment: &[(String, String)],
        budget: Arc<Budget>,
        api: Arc<dyn HostApi>,
    ) -> Self {
        let portal = Portal::default();
        portal.open(api);
        let mut wasi_handles = ResourceTable::new();
        wasi_handles.set_max_capacity(MAX_WASI_HANDLES);
        Self {
            allowance: Allowance::new(settings.memory_limit, settings.usage.memory_bytes.clone(), budget),
            settings,
            handles: Handles::default(),
            wasi: portal.context(environment),
            wasi_http: Outgoing::new(),
            portal,
            call: None,
            computing: false,
            wasi_handles,
        }
    }

    pub fn begin_call(&mut self, call: GuestCall) {
        self.allowance
            .begin_call(MemoryAccount { owner: Some(self.settings.controller_name.clone()), purpose: call.purpose });
        call.api.begin_call(self.allowance.reservation());
        self.portal.open(call.api.clone());
        (self.call, self.computing) = (Some(call), false);
    }

    /// Gives the guest's last words.
    pub fn end_call(&mut self) -> Option<String> {
        let looks = self.handles.end_call();
        if let Some(call) = self.call.take().filter(|_| !looks.is_empty()) {
            call.api.report_looks(looks);
        }
        self.allowance.end_call();
        self.wasi_http.end_call();
        self.portal.close()
    }

    /// Notes a tick of the epoch. True if the guest has only computed since the last one.
    pub fn tick(&mut self) -> bool {
        std::mem::replace(&mut self.computing, true)
    }

    /// Whether its calls have left nothing behind that would burden the next one.
    pub fn is_clean(&self) -> bool {
        !self.handles.is_worn() && !self.wasi_http.has_open_exchanges()
    }

    pub fn call(&mut self) -> &mut GuestCall {
        self.call.as_mut().expect("a guest runs only during a call")
    }

    /// The host API, if the running export may do what `needed` may.
    pub fn api(&mut self, needed: CallPhase) -> Result<Arc<dyn HostApi>, ApiError> {
        self.computing = false;
        let call = self.call();
        match needed {
            _ if call.phase >= needed => Ok(call.api.clone()),
            CallPhase::Reconcile => {
                Err(ApiError::new(reason::NOT_ALLOWED, "only reconcile may write, record Events, enqueue or send HTTP"))
            }
            _ => Err(ApiError::new(
                reason::NOT_ALLOWED,
                "only accept, map, validate, mutate and reconcile may reach the cluster, secrets or metrics",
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

    pub fn lend_request(&mut self, request: &AdmissionRequest) -> Result<admission::Request> {
        let mut lend = |object: &Option<Arc<Object>>| object.clone().map(|it| self.lend(it)).transpose();
        let (object, old_object) = (lend(&request.object)?, lend(&request.old_object)?);
        Ok(admission::Request { object, old_object, details: request.details.clone() })
    }

    /// An object of the host's own cluster.
    pub fn lend(&mut self, object: Arc<Object>) -> Result<Resource<objects::Object>> {
        self.handles.add_object(&SmolStr::default(), object)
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

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.wasi_handles }
    }
}

impl WasiHttpView for StoreData {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let api = self.api(CallPhase::Reconcile).ok();
        self.wasi_http.view(api, &mut self.wasi_handles)
    }
}
