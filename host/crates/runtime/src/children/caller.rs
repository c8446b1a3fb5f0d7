//! The controller on whose behalf the host acts.

use pintle_core::{Installation, description::Description};

use crate::api::HostApi;

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub api: &'a dyn HostApi,
    pub controller: &'a str,
    /// None in the replay of a recording that names none.
    pub installation: Option<&'a Installation>,
    pub description: &'a Description,
}
