//! Reads and writes objects. Every request has a deadline, and none is sent again unless its credentials were refused.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use k8s_openapi::{api::authorization::v1::SelfSubjectAccessReview, apimachinery::pkg::apis::meta::v1::APIGroupList};
use kube::{api::Portforwarder, client::Body};
use pintle_core::{
    Access, ApiError, FieldSelector, Object, Outline, Packer, Projection, Query, Resource, Timers, pointer, reason,
    request::{Target, Verb, Write},
};
use serde_json::json;
use smol_str::SmolStr;
use tokio::{sync::watch, time::timeout};

use crate::{
    Meter,
    files::Turns,
    paging::Pager,
    requests, resource_of,
    transport::{Connection, Transport, garbled},
};

/// Clones share their connections, and all follow a change of credentials.
#[derive(Clone)]
pub struct Client {
    connection: watch::Sender<Connection>,
    request_timeout: Duration,
    turns: Arc<Turns>,
    /// The user whom each request impersonates.
    user: Option<Arc<str>>,
    closes_connections: bool,
}

impl Client {
    /// Gets the first credentials, and sends no request yet.
    pub async fn connect(config: kube::Config, timers: Timers) -> anyhow::Result<Self> {
        let transport = Transport::connect(config).await.context("cannot use the kubeconfig's credentials")?;
        Ok(Self::with_connection(Ok(transport), Arc::default(), timers))
    }

    pub(crate) fn with_connection(connection: Connection, turns: Arc<Turns>, timers: Timers) -> Self {
        let (connection, request_timeout) = (watch::Sender::new(connection), timers.request_timeout);
        Self { connection, request_timeout, turns, user: None, closes_connections: false }
    }

    pub(crate) fn impersonating(&self, user: &str) -> Self {
        Self { user: Some(user.into()), ..self.clone() }
    }

    /// For a rare, large answer. It grows its connection's buffer to 500 KiB, which a watch would then inherit and keep.
    pub fn closing_connections(&self) -> Self {
        Self { closes_connections: true, ..self.clone() }
    }

    fn with_headers(&self, mut request: Request<Bytes>) -> Result<Request<Bytes>, ApiError> {
        if self.closes_connections {
            request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        let Some(user) = &self.user else { return Ok(request) };
        // kube would put the kubeconfig's header in the place of ours.
        if self.transport()?.config.auth_info.impersonate.is_some() {
            let message = format_args!("cannot act as {user}, since the kubeconfig impersonates a user already");
            return Err(ApiError::new(reason::INVALID_KUBECONFIG, message));
        }
        request.headers_mut().insert("impersonate-user", HeaderValue::from_str(user).map_err(ApiError::invalid)?);
        Ok(request)
    }

    pub(crate) async fn separate(&self, timers: Timers) -> anyhow::Result<Self> {
        Ok(Self::with_connection(Ok(self.transport()?.separate().await?), Arc::default(), timers))
    }

    pub(crate) fn set_connection(&self, connection: Connection) {
        drop(self.connection.send_replace(connection));
    }

    pub(crate) fn connection_changes(&self) -> watch::Receiver<Connection> {
        self.connection.subscribe()
    }

    pub(crate) fn config(&self) -> Result<kube::Config, ApiError> {
        Ok(self.transport()?.config.clone())
    }

    fn transport(&self) -> Connection {
        self.connection.borrow().clone()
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
        self.list_metered(resource, query, projection, None).await
    }

    /// As [`Self::list`]. The `meter` is asked for the memory that the objects take, as they arrive.
    pub async fn list_metered(
        &self,
        resource: &Arc<Resource>,
        query: &Query,
        projection: Projection,
        meter: Option<&dyn Meter>,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let _turn = self.turns.lists.acquire().await;
        let (mut objects, mut packer) = (Vec::new(), Packer::default());
        let keep = |item: Outline<'_>| {
            let plain = Object::from_outline(resource, &item, projection);
            let kept = objects.push_mut(plain.map(|plain| plain.packed(&mut packer).unwrap_or(plain)));
            kept.as_ref().map_or(0, Object::stored_bytes)
        };
        self.scan(resource, query, projection, meter, keep).await?;
        objects.into_iter().map(|object| object.map(Arc::new).map_err(garbled)).collect()
    }

    /// A consistent list, since one at version 0 may go back in time. Hands over each item as it
    /// arrives, is told how many bytes were kept of it, and gives the list's resource version.
    pub(crate) async fn scan(
        &self,
        resource: &Resource,
        query: &Query,
        projection: Projection,
        meter: Option<&dyn Meter>,
        each: impl FnMut(Outline<'_>) -> usize,
    ) -> Result<String, ApiError> {
        let request = |limit, next: &str| self.with_headers(requests::list(resource, query, projection, limit, next)?);
        Pager { connection: self.connection_changes(), timeout: self.request_timeout, request, meter }.read(each).await
    }

    /// The resource version that the server's store is at, from the cheapest list that RBAC is sure to allow.
    pub(crate) async fn current_version(&self, resource: &Resource, query: &Query) -> Result<String, ApiError> {
        let fields = query.fields.name().map(FieldSelector::named).unwrap_or_default();
        let query = Query { namespace: query.namespace.clone(), fields, ..Query::default() };
        let response = self.fetch(requests::list(resource, &query, Projection::METADATA, 1, "")?).await?;
        let version = pointer(text(response.body())?, "/metadata/resourceVersion");
        Ok(version.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
    }

    /// Whether there is any object of this resource.
    pub async fn has_any(&self, resource: &Resource) -> Result<bool, ApiError> {
        let response = self.fetch(requests::list(resource, &Query::default(), Projection::METADATA, 1, "")?).await?;
        Ok(pointer(text(response.body())?, "/items/0").is_some())
    }

    /// One object, by `get`, or by `list` if that is all that RBAC allows.
    pub async fn look_up(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        name: &str,
        projection: Projection,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let target = Target::of(resource, namespace, name);
        match self.get(resource, &target, projection).await {
            Err(refusal) if refusal.is_forbidden() => {
                let listed = self.list(resource, &Query::one(namespace, name), projection).await;
                listed.map(|mut objects| objects.pop()).map_err(|_| refusal)
            }
            answer => answer.map(|object| object.map(Arc::new)),
        }
    }

    /// The core group, and each other that the server has.
    pub async fn served_groups(&self) -> Result<Vec<SmolStr>, ApiError> {
        let response = self.fetch(Request::get("/apis").body(Bytes::new()).map_err(ApiError::invalid)?).await?;
        let list: APIGroupList = serde_json::from_slice(response.body()).map_err(garbled)?;
        Ok(list.groups.iter().map(|group| group.name.as_str()).chain([""]).map(SmolStr::new).collect())
    }

    /// Asks the server whether this client's user may. Only in a self review does an account have its groups.
    pub async fn may(&self, access: &Access<'_>) -> Result<bool, ApiError> {
        let Access { verb, group, resource, subresource, namespace, name, .. } = access;
        let action = json!({
            "verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name,
        });
        let reviews = resource_of::<SelfSubjectAccessReview>();
        let review = Write::new(Verb::Create, &reviews, "", "", &json!({"spec": {"resourceAttributes": action}}));
        let response = self.fetch(requests::write(&reviews, &review, "")?).await?;
        Ok(pointer(text(response.body())?, "/status/allowed") == Some("true"))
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
        let projection = Projection { managed_fields: write.options.managed_fields, ..Projection::default() };
        parse(resource, json, projection).map(Some)
    }

    /// Sends a request and reads all of the answer.
    pub(crate) async fn fetch(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ApiError> {
        let (transport, request) = (self.transport()?, self.with_headers(request)?);
        let exchange = async {
            let _turn = self.turns.requests.acquire().await;
            let (head, body) = transport.send(request).await?.into_parts();
            Ok(Response::from_parts(head, transport.read(body).await?))
        };
        timeout(self.request_timeout, exchange).await.map_err(|_| transport.timed_out(self.request_timeout))?
    }

    /// Sends a request whose answer is a stream. The deadline covers only the headers.
    pub(crate) async fn open(&self, request: Request<Bytes>) -> Result<Body, ApiError> {
        let (transport, request) = (self.transport()?, self.with_headers(request)?);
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
        error.details = None;
    }
    error
}

fn text(body: &[u8]) -> Result<&str, ApiError> {
    str::from_utf8(body).map_err(garbled)
}

fn parse(resource: &Arc<Resource>, json: &str, projection: Projection) -> Result<Object, ApiError> {
    Object::parse(resource, json, projection, &mut Packer::default()).map_err(garbled)
}
