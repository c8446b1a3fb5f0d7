//! Holds a write to the rules of [`pintle_runtime::escalation`], by way of a dry run.
//!
//! Only the server knows what a patch or an apply comes to. The write is then made conditional on the version that was tried.

use std::sync::Arc;

use pintle_core::{
    Access, ApiError, Object, Projection, Resource, reason,
    request::{Target, Verb, Write, WriteOptions},
};
use pintle_runtime::{
    apply::ONLY_IF_ABSENT,
    escalation::{Author, EscalationReview, ProposedWrite},
};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    server::{ApiServer, until_no_race_is_lost},
    writer::{Request, Sender, WriteResult},
};

pub(super) struct Reviewed<S>(pub S);

impl<S: Sender> Sender for Reviewed<S> {
    async fn send(&self, request: &Request<'_>) -> WriteResult {
        let Some(review) = EscalationReview::of(request.access(), request) else { return self.0.send(request).await };
        until_no_race_is_lost(|| async {
            let Some(options) = rehearse(request, &review).await? else {
                return Ok(Err(ApiError::conflict(format_args!("{} keeps changing", request.write.target.key()))));
            };
            let write = Write { options, ..request.write.clone() };
            Ok(self.0.send(&Request { write: &write, ..request.clone() }).await)
        })
        .await
    }
}

/// Gives the options with which the write can only come to what was judged. None if the object changed meanwhile.
async fn rehearse(
    request: &Request<'_>,
    review: &EscalationReview<'_, Request<'_>>,
) -> Result<Option<WriteOptions>, ApiError> {
    let Write { verb, options, body, .. } = request.write;
    let (new, answer) = match dry_run(request, request.write.clone()).await {
        Ok(new) => (new, Ok(())),
        // The server would refuse the rights first. Whoever hears `AlreadyExists` may delete what is in the way.
        Err(error) if error.reason == "AlreadyExists" => {
            (serde_json::from_str(body).map_err(ApiError::invalid)?, Err(error))
        }
        Err(error) => return Err(error),
    };
    let (mut change, mut options) = (ProposedWrite { new, ..ProposedWrite::default() }, options.clone());
    let identity =
        |object: &Value| ["uid", "resourceVersion"].map(|it| object["metadata"][it].as_str().map(String::from));
    let tried = identity(&change.new);
    // A dry run that creates gives back whatever version it was sent, so only a look tells that the object is there.
    if *verb != Verb::Create {
        match stored(request).await {
            Err(error) if error.is_not_found() => options.resource_version = Some(ONLY_IF_ABSENT.into()),
            Err(error) if !error.is_forbidden() => return Err(error),
            Err(_) if tried[1].is_none() => options.resource_version = Some(ONLY_IF_ABSENT.into()),
            Ok(old) if identity(&old) != tried => return Ok(None),
            old => (change.old, [options.uid, options.resource_version]) = (old.ok(), tried),
        }
    }
    if let Some(referent) = review.referent(&change.new) {
        let resource = request.cluster.current_catalog().resolve(&referent.kind)?;
        change.referent = match look_up(request, &resource, &referent).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => None,
            found => Some(found?),
        };
        // In a diff nothing is stored, and the role may have had only a dry run too.
        if request.call.reconcile.is_none() && change.referent.is_none() {
            return answer.map(|()| Some(options));
        }
    }
    review.verdict(&change).and(answer).map(|()| Some(options))
}

async fn dry_run(request: &Request<'_>, mut write: Write) -> Result<Value, ApiError> {
    (write.options.dry_run, write.options.managed_fields) = (true, false);
    ApiServer.send(&Request { write: &write, ..request.clone() }).await?.as_deref().map_or(Ok(Value::Null), decode)
}

/// A patch may be all that the host's RBAC allows, and an empty one tells as much as a get.
async fn stored(request: &Request<'_>) -> Result<Value, ApiError> {
    let Write { verb, target, .. } = request.write;
    if *verb == Verb::Update {
        return look_up(request, &request.resource, target).await;
    }
    let options = WriteOptions::default();
    dry_run(request, Write { verb: Verb::MergePatch, target: target.clone(), body: "{}".into(), options }).await
}

/// Needs no grant, since the guest sees nothing of it.
async fn look_up(request: &Request<'_>, resource: &Arc<Resource>, target: &Target) -> Result<Value, ApiError> {
    request.call.plugin.metrics.count_api_call("get");
    let found = request.cluster.client().look_up(resource, &target.namespace, &target.name, Projection::default());
    decode(&*found.await?.ok_or_else(|| ApiError { code: 404, ..ApiError::new(reason::NOT_FOUND, target.key()) })?)
}

fn decode(object: &Object) -> Result<Value, ApiError> {
    object.decode().map_err(ApiError::invalid)
}

impl Author for Request<'_> {
    fn allows(&self, access: &Access<'_>) -> bool {
        self.call.allows(access)
    }

    fn plural(&self, group: &str, kind: &str) -> Option<SmolStr> {
        Some(self.cluster.current_catalog().kind(group, kind)?.preferred().plural.clone())
    }
}
