//! Reads and writes objects. It never retries, and every request has a deadline.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response};
use kube::{api::Portforwarder, client::Body};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::watch, time::timeout};

use super::{requests, transport::Transport};
use crate::model::{
    ApiError, KindRef, Object, Packer, Projection, Query, Resource, Timers, pointer, reason,
    request::{Target, Verb, Write},
};

/// The way to the server, or why there is none.
pub(super) type Route = Result<Arc<Transport>, ApiError>;

/// Clones share their connections, and all follow a change of credentials.
#[derive(Clone)]
pub struct Client {
    route: watch::Sender<Route>,
    request_timeout: Duration,
}

/// One page of a list.
#[derive(Deserialize)]
pub(super) struct Page<'a> {
    pub metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageMetadata {
    pub resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    pub next: String,
}

impl<'a> Page<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, ApiError> {
        serde_json::from_slice(json).map_err(|error| garbled(format_args!("not a list, at column {}", error.column())))
    }

    pub fn items(&self) -> impl Iterator<Item = &'a str> {
        self.items.iter().flatten().map(|item| item.get())
    }
}

impl Client {
    pub fn new(config: kube::Config, timers: Timers) -> anyhow::Result<Self> {
        let transport = Transport::new(config).context("cannot use the kubeconfig's credentials")?;
        Ok(Self::with_route(Ok(transport), timers))
    }

    pub(super) fn with_route(route: Route, timers: Timers) -> Self {
        Self { route: watch::Sender::new(route), request_timeout: timers.request_timeout }
    }

    pub(super) fn set_route(&self, route: Route) {
        drop(self.route.send_replace(route));
    }

    pub(super) fn route_changes(&self) -> watch::Receiver<Route> {
        self.route.subscribe()
    }

    pub(super) fn config(&self) -> Result<kube::Config, ApiError> {
        Ok(self.transport()?.config.clone())
    }

    fn transport(&self) -> Route {
        self.route.borrow().clone()
    }

    /// Why no request can be sent at all, such as a kubeconfig that cannot be read.
    pub fn problem(&self) -> Option<ApiError> {
        self.transport().err()
    }

    pub async fn get(
        &self,
        resource: &Arc<Resource>,
        target: &Target,
        projection: Projection,
    ) -> Result<Option<Object>, ApiError> {
        match self.fetch(requests::get(resource, target, projection)?).await {
            Ok(response) => parse(resource, text(response.body())?, projection).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list(
        &self,
        resource: &Arc<Resource>,
        query: &Query,
        projection: Projection,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let (mut objects, mut packer, mut next) = (Vec::new(), Packer::default(), String::new());
        loop {
            let response = self.fetch(requests::list(resource, query, projection, &next)?).await?;
            let page = Page::parse(response.body())?;
            for item in page.items() {
                objects.push(Arc::new(Object::parse(resource, item, projection, &mut packer).map_err(garbled)?));
            }
            next = page.metadata.next;
            if next.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// One object, by `get`, or by `list` if that is all that RBAC allows.
    pub async fn look_up(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        name: &str,
        projection: Projection,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let kind = KindRef::new(&resource.group, &resource.version, &resource.kind);
        let target = Target { kind, namespace: namespace.into(), name: name.into(), subresource: Default::default() };
        match self.get(resource, &target, projection).await {
            Err(refusal) if refusal.is_forbidden() => {
                let listed = self.list(resource, &Query::one(namespace, name), projection).await;
                listed.map(|mut objects| objects.pop()).map_err(|_| refusal)
            }
            answer => answer.map(|object| object.map(Arc::new)),
        }
    }

    /// Opens a tunnel to a port of a Pod. The deadline covers only the opening.
    pub async fn forward(&self, namespace: &str, pod: &str, port: u16) -> Result<Portforwarder, ApiError> {
        let transport = self.transport()?;
        let tunnel = timeout(self.request_timeout, transport.forward(namespace, pod, port)).await;
        tunnel.map_err(|_| transport.timed_out(self.request_timeout))?
    }

    /// Gives the object as stored. Only a delete may give none.
    pub async fn write(
        &self,
        resource: &Arc<Resource>,
        write: &Write,
        field_manager: &str,
    ) -> Result<Option<Object>, ApiError> {
        let response = self.fetch(requests::write(resource, write, field_manager)?).await;
        let response = response.map_err(|error| without_secret_data(resource, error))?;
        let json = text(response.body())?;
        if write.verb == Verb::Delete && pointer(json, "/kind") == Some("\"Status\"") {
            return Ok(None);
        }
        parse(resource, json, Projection::default()).map(Some)
    }

    /// Sends a request and reads all of the answer.
    pub(super) async fn fetch(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ApiError> {
        let transport = self.transport()?;
        let exchange = async {
            let (head, body) = transport.send(request).await?.into_parts();
            Ok(Response::from_parts(head, transport.read(body).await?))
        };
        timeout(self.request_timeout, exchange).await.map_err(|_| transport.timed_out(self.request_timeout))?
    }

    /// Sends a request whose answer is a stream. The deadline covers only the headers.
    pub(super) async fn open(&self, request: Request<Bytes>) -> Result<Body, ApiError> {
        let transport = self.transport()?;
        let response = timeout(self.request_timeout, transport.send(request)).await;
        Ok(response.map_err(|_| transport.timed_out(self.request_timeout))??.into_body())
    }
}

/// When the server cannot decode a patched object, it quotes all of it. Errors end up in logs.
fn without_secret_data(resource: &Resource, mut error: ApiError) -> ApiError {
    if resource.group.is_empty()
        && resource.plural == "secrets"
        && let Some(start) = ["Invalid value: \"{", "Invalid value: \"map[", "Invalid value: {", "&{", ", got "]
            .iter()
            .filter_map(|opening| error.message.find(opening))
            .min()
    {
        error.message.replace_range(start.., "[withheld, since it is a Secret's content]");
    }
    error
}

fn text(body: &[u8]) -> Result<&str, ApiError> {
    str::from_utf8(body).map_err(garbled)
}

fn parse(resource: &Arc<Resource>, json: &str, projection: Projection) -> Result<Object, ApiError> {
    Object::parse(resource, json, projection, &mut Packer::default()).map_err(garbled)
}

/// An answer that cannot be read is as good as none.
pub(super) fn garbled(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(reason::UNREACHABLE, format_args!("the server's answer is garbled: {cause}"))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::Page;
    use crate::model::samples;

    #[test]
    fn a_page_has_the_items_that_serde_json_finds_and_a_part_of_one_is_refused() {
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let items: Vec<_> = (0..random.usize(..4)).map(|_| samples::json(&mut random, 3)).collect();
            let mut members = [
                format!(r#""items": [{}]"#, items.join(" , ")),
                format!(r#""metadata": {{"continue": "\u0061{seed}"}}"#),
                format!(r#""other": {}"#, samples::json(&mut random, 2)),
            ];
            random.shuffle(&mut members);
            let json = format!("{{{}}}", members.join(","));

            let page = Page::parse(json.as_bytes()).expect(&json);
            assert_eq!(page.items().collect::<Vec<_>>(), items, "{json}");
            assert_eq!(page.metadata.next, format!("a{seed}"), "{json}");
            assert!(Page::parse(&json.as_bytes()[..random.usize(..json.len())]).is_err(), "{json}");

            let damaged = samples::damaged(&mut random, &json);
            if let (Ok(page), Ok(whole)) = (Page::parse(damaged.as_bytes()), serde_json::from_str::<Value>(&damaged)) {
                assert_eq!(page.items().count(), whole["items"].as_array().map_or(0, Vec::len), "{damaged}");
            }
        }
    }
}
