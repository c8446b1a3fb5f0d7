//! The controller on whose behalf the host acts.

use pintle_core::description::Description;

use crate::api::HostApi;

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub api: &'a dyn HostApi,
    pub controller: &'a str,
    pub description: &'a Description,
}
