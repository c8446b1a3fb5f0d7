//! The host API of a guest that only describes itself: clocks and random bytes, and no cluster.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use pintle_core::{
    ApiError, Key, KindRef, Object, reason,
    request::{Notice, ReadOptions, Target, Write},
};

use super::{Departure, HostApi, KindView, Level, Sample};
use crate::api::http::{HttpRequest, HttpResponse};

pub struct Offline;

fn refuse<T>() -> Result<T, ApiError> {
    Err(ApiError::new(reason::NOT_ALLOWED, "the plugin is only being inspected"))
}

#[async_trait]
impl HostApi for Offline {
    /// A panic's message is not lost by this: it is part of the fault.
    fn log(&self, _: Level, _: &str, _: &[(String, String)]) {}

    fn wall_clock(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn monotonic_clock(&self) -> Duration {
        Duration::ZERO
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the operating system has random bytes");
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

    fn measure(&self, _: &str, _: Vec<(String, String)>, _: Sample) -> Result<(), ApiError> {
        refuse()
    }
}
