//! The host's side of the contract's imports, one module an interface.

mod api;
mod cache;
mod children;
mod edits;
mod http;
mod objects;
mod runtime;

use std::sync::Arc;

use pintle_core::{ApiError, Object};
use smol_str::SmolStr;
use wasmtime::component::Resource;

use super::{
    bindings,
    limits::{Limit, MAX_HANDLES},
    state::StoreData,
};

/// The outer error traps. The inner one goes to the guest.
type Answer<T> = wasmtime::Result<Result<T, Resource<bindings::objects::Error>>>;

type ObjectHandle = Resource<bindings::objects::Object>;

impl StoreData {
    fn answer_one(
        &mut self,
        cluster: &SmolStr,
        found: Result<Option<Arc<Object>>, ApiError>,
    ) -> Answer<Option<ObjectHandle>> {
        self.answer(found, |handles, object| object.map(|object| handles.add_object(cluster, object)).transpose())
    }

    fn answer_list(
        &mut self,
        cluster: &SmolStr,
        listed: Result<Vec<Arc<Object>>, ApiError>,
    ) -> Answer<Vec<ObjectHandle>> {
        self.answer(self.fitting(listed), |handles, objects| handles.add_read(cluster, objects, false))
    }

    fn fitting(&self, listed: Result<Vec<Arc<Object>>, ApiError>) -> Result<Vec<Arc<Object>>, ApiError> {
        listed.and_then(|objects| match objects.len() {
            count if count < self.handles.room() => Ok(objects),
            count => Err(self.settings.usage.breaches.refuse(
                Limit::Handles,
                format_args!("{count} more objects would go over the limit of {MAX_HANDLES} handles in one call"),
            )),
        })
    }
}
