//! One instance of a component.

use std::sync::Arc;

use pintle_core::manifest;
use wasmtime::{Result, Store, UpdateDeadline, format_err};

use crate::{
    Budget, Code, Settings,
    bindings::{admission, configurable, controller, conversion, definitions, mapper, metrics, predicate},
    call::{CallPhase, GuestCall},
    code::Linked,
    limits::{MAX_HANDLES, MAX_TRANSFER_BYTES},
    state::StoreData,
    ticker::Demand,
};

pub(crate) struct Instance {
    pub store: Store<StoreData>,
    /// None until its start functions have run.
    exports: Option<Exports>,
    memory_at_start: u64,
}

pub(crate) struct Exports {
    pub predicate: Option<predicate::Guest>,
    pub controller: Option<controller::Guest>,
    pub mapper: Option<mapper::Guest>,
    pub configurable: Option<configurable::Guest>,
    pub admission: Option<admission::Guest>,
    pub conversion: Option<conversion::Guest>,
    pub definitions: Option<definitions::Guest>,
    pub metrics: Option<metrics::Guest>,
    /// Tells the code that it is in use.
    _linked: Arc<Linked>,
}

impl Instance {
    /// Makes the store, with `call` begun. No guest code runs before [`Self::started`].
    pub fn new(code: &Code, settings: Arc<Settings>, budget: Arc<Budget>, ticks: Arc<Demand>, call: GuestCall) -> Self {
        let environment = if code.has("environment") { manifest::environment_in(&settings.config) } else { Vec::new() };
        let mut store = Store::new(code.engine(), StoreData::new(settings, &environment, budget, call.api.clone()));
        store.limiter_async(|state| &mut state.allowance);
        store.set_max_component_handles(2 * MAX_HANDLES);
        store.epoch_deadline_callback(move |mut store| {
            if store.data_mut().tick() {
                ticks.hurry();
            }
            // Wasmtime's own yield wakes the task at once, ahead of timers and I/O. Tokio's does not.
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let mut instance = Self { store, exports: None, memory_at_start: 0 };
        instance.begin_call(call);
        instance
    }

    pub fn begin_call(&mut self, call: GuestCall) {
        self.store.set_epoch_deadline(1);
        // One sync takes all of an owner's children, which only the guest's memory bounds.
        let for_children = if call.description.has_children() { self.store.data().settings.memory_limit } else { 0 };
        self.store.set_hostcall_fuel(MAX_TRANSFER_BYTES.max(for_children as usize));
        self.store.data_mut().begin_call(call);
    }

    /// Gives the guest's last words.
    pub fn end_call(&mut self) -> Option<String> {
        self.store.data_mut().end_call()
    }

    /// One of the exported interfaces, with the store to call it in. Instantiates on first use.
    pub async fn started<T: 'static>(
        &mut self,
        code: &Code,
        pick: fn(&Exports) -> &Option<T>,
    ) -> Result<(&T, &mut Store<StoreData>)> {
        if self.exports.is_none() {
            let store = &mut self.store;
            // Start functions belong to no export, so they may reach no more than `describe`.
            let phase = std::mem::replace(&mut store.data_mut().call().phase, CallPhase::Describe);
            let linked = code.linked()?;
            let instance = linked.pre.instantiate_async(&mut *store).await?;
            store.data_mut().call().phase = phase;
            macro_rules! exports {
                ($($name:ident),+) => {
                    Exports { $($name: linked.$name.as_ref().map(|it| it.load(&mut *store, &instance)).transpose()?,)+ _linked: linked }
                };
            }
            self.exports = Some(exports!(
                predicate,
                controller,
                mapper,
                configurable,
                admission,
                conversion,
                definitions,
                metrics
            ));
            self.memory_at_start = store.data().allowance.memory();
        }
        let interface = self.exports.as_ref().and_then(|exports| pick(exports).as_ref());
        Ok((interface.ok_or_else(|| format_err!("it does not export that interface"))?, &mut self.store))
    }

    /// Linear memory never shrinks, so one large call would otherwise cost its peak for ever.
    pub fn is_worth_keeping(&self) -> bool {
        let state = self.store.data();
        state.allowance.memory() - self.memory_at_start <= state.settings.memory_limit / 4 && state.is_clean()
    }
}
