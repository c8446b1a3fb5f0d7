//! What a test cluster has beside its objects: named secrets, and servers to send HTTP to.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{TestCluster, World};
use crate::http::{Request, Response};
use crate::model::{Error, Result};

type Server = Rc<dyn Fn(&Request) -> Result<Response>>;

#[derive(Default)]
pub struct Outside {
    secrets: BTreeMap<String, Vec<u8>>,
    server: Option<Server>,
    requests: Vec<Request>,
}

/// Secrets and HTTP.
impl TestCluster {
    /// Gives a name in the manifest's `secrets` its value. Until then, reading it is `NotFound`.
    pub fn set_secret(&self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.state().outside.secrets.insert(name.into(), value.into());
    }

    pub fn remove_secret(&self, name: &str) {
        self.0.state().outside.secrets.remove(name);
    }

    /// Answers all HTTP requests, in place of any earlier function. Until then, each is `NotGranted`.
    /// An error stands for no answer, and a redirect is not followed.
    pub fn answer_http(&self, server: impl Fn(&Request) -> Result<Response> + 'static) {
        self.0.state().outside.server = Some(Rc::new(server));
    }

    /// The HTTP requests that were sent since the last call, failed ones too.
    pub fn take_http(&self) -> Vec<Request> {
        std::mem::take(&mut self.0.state().outside.requests)
    }
}

impl World {
    pub(super) fn read_secret(&self, name: &str) -> Result<Vec<u8>> {
        let value = self.state().outside.secrets.get(name).cloned();
        value.ok_or_else(|| Error::new("NotFound", format!("the test has set no secret {name:?}")))
    }

    pub(super) fn exchange(&self, request: Request) -> Result<Response> {
        self.state().outside.requests.push(request.clone());
        let server = self.state().outside.server.clone();
        server.ok_or_else(|| Error::new("NotGranted", "the test has not called `answer_http`"))?(&request)
    }
}
