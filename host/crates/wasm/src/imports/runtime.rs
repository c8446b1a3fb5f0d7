//! `pintle:plugin/runtime`

use std::time::Duration;

use pintle_runtime::api::MetricUpdate;
use wasmtime::{Result, ensure};

use super::Answer;
use crate::{
    bindings::runtime::{Host, Key, Level},
    call::CallPhase,
    limits::{Limit, MAX_KEYS, MAX_RANDOM_BYTES, clip, clip_fields},
    state::StoreData,
};

impl Host for StoreData {
    fn controller_name(&mut self) -> Result<String> {
        Ok(self.settings.controller_name.to_string())
    }

    fn config(&mut self) -> Result<String> {
        Ok(self.settings.config.clone())
    }

    async fn secret(&mut self, name: String) -> Answer<Vec<u8>> {
        let found = async { self.api(CallPhase::Filter)?.secret(&name).await }.await;
        self.answer(found, |_, value| Ok(value.into()))
    }

    fn callback(&mut self) -> Result<String> {
        Ok(self.call().callback.to_string())
    }

    fn log(&mut self, level: Level, message: String, fields: Vec<(String, String)>) -> Result<()> {
        let message = clip(message);
        self.call().api.log(level.into(), &message, &clip_fields(fields));
        if level == Level::Error {
            self.portal.note_last_words(message);
        }
        Ok(())
    }

    fn now(&mut self) -> Result<u64> {
        Ok(self.call().api.wall_clock().as_nanos() as u64)
    }

    fn random_bytes(&mut self, count: u32) -> Result<Vec<u8>> {
        ensure!(count <= MAX_RANDOM_BYTES, "it asked for {count} random bytes, and the limit is {MAX_RANDOM_BYTES}");
        let mut bytes = vec![0; count as usize];
        self.call().api.fill_random(&mut bytes);
        Ok(bytes)
    }

    fn enqueue(&mut self, key: Key, delay_ms: u64) -> Answer<()> {
        let enqueued = self.api(CallPhase::Reconcile).and_then(|api| {
            if self.call().keys_enqueued == MAX_KEYS {
                let breaches = &self.settings.usage.breaches;
                return Err(breaches.refuse(Limit::Keys, format_args!("one reconcile may enqueue {MAX_KEYS} keys")));
            }
            self.call().keys_enqueued += 1;
            api.enqueue(key.try_into()?, Duration::from_millis(delay_ms))
        });
        self.answer(enqueued, |_, ()| Ok(()))
    }

    fn add_to_counter(&mut self, name: String, labels: Vec<(String, String)>, amount: f64) -> Answer<()> {
        self.measure(&name, labels, MetricUpdate::AddToCounter(amount))
    }

    fn set_gauge(&mut self, name: String, labels: Vec<(String, String)>, value: f64) -> Answer<()> {
        self.measure(&name, labels, MetricUpdate::SetGauge(value))
    }
}

impl StoreData {
    fn measure(&mut self, name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Answer<()> {
        let measured = self.api(CallPhase::Filter).and_then(|api| api.measure(name, labels, sample));
        self.answer(measured, |_, ()| Ok(()))
    }
}
