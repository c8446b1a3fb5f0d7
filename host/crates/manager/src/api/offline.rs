//! What a guest gets while it only describes itself: clocks and random bytes, and no cluster.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use pintle_core::{
    ApiError, Key, KindRef, Object, reason,
    request::{Notice, ReadOptions, Target, Write},
};
use pintle_runtime::api::{
    Departure, HostApi, KindView, Level, MetricUpdate,
    http::{HttpRequest, HttpResponse},
};

use super::system;
use crate::plugin::Plugin;

#[derive(Default)]
pub struct Offline {
    /// Without one, log lines are dropped. A panic's message is not lost by that: it is part of the fault.
    plugin: Option<Arc<Plugin>>,
}

impl Offline {
    pub(crate) fn logging_for(plugin: Arc<Plugin>) -> Arc<Self> {
        Arc::new(Self { plugin: Some(plugin) })
    }
}

fn refuse<T>() -> Result<T, ApiError> {
    Err(ApiError::new(reason::NOT_ALLOWED, "the plugin is still being loaded"))
}

#[async_trait]
impl HostApi for Offline {
    fn log(&self, level: Level, message: &str, fields: &[(String, String)]) {
        self.plugin.iter().for_each(|plugin| system::log(plugin, level, message, fields));
    }

    fn wall_clock(&self) -> Duration {
        system::wall_clock()
    }

    fn monotonic_clock(&self) -> Duration {
        system::monotonic_clock()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        system::fill_random(bytes);
    }

    async fn cached_get(&self, _: Target, _: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        refuse()
    }

    async fn cached_list(&self, _: KindRef, _: &str, _: ReadOptions) -> Result<Vec<Arc<Object>>, ApiError> {
        refuse()
    }

    fn kinds(&self, _: &str, _: Option<&str>) -> Result<Vec<KindView>, ApiError> {
        refuse()
    }

    fn stale_groups(&self, _: &str) -> Result<Vec<String>, ApiError> {
        refuse()
    }

    async fn confirm(&self) -> Result<bool, ApiError> {
        refuse()
    }

    fn departure(&self, _: &Key) -> Result<Departure, ApiError> {
        refuse()
    }

    fn is_running(&self, _: &str) -> Result<bool, ApiError> {
        refuse()
    }

    async fn live_get(&self, _: Target, _: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        refuse()
    }

    async fn live_list(&self, _: KindRef, _: &str, _: ReadOptions) -> Result<Vec<Arc<Object>>, ApiError> {
        refuse()
    }

    async fn write(&self, _: Write) -> Result<Option<Arc<Object>>, ApiError> {
        refuse()
    }

    async fn record_event(&self, _: Notice) -> Result<(), ApiError> {
        refuse()
    }

    async fn secret(&self, _: &str) -> Result<Bytes, ApiError> {
        refuse()
    }

    async fn http(&self, _: HttpRequest) -> Result<HttpResponse, ApiError> {
        refuse()
    }

    fn enqueue(&self, _: Key, _: Duration) -> Result<(), ApiError> {
        refuse()
    }

    fn measure(&self, _: &str, _: Vec<(String, String)>, _: MetricUpdate) -> Result<(), ApiError> {
        refuse()
    }
}
