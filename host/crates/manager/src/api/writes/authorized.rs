//! Checks a write against the grants.

use pintle_core::{
    Access, pointer,
    request::{Verb, Write},
};

use super::writer::{Request, Sender, WriteResult};

pub(super) struct Authorized<S>(pub S);

impl<S: Sender> Sender for Authorized<S> {
    async fn send(&self, request: &Request<'_>) -> WriteResult {
        let Request { call, write: Write { verb, target, options, body }, .. } = request;
        let (access, is_whole) = (request.access(), target.subresource.is_empty());
        call.authorize(&access)?;
        // Both can create an object, unless they say which one they mean.
        let has_uid = || {
            options.uid.is_some() || pointer(body, "/metadata/uid").is_some_and(|uid| !["null", "\"\""].contains(&uid))
        };
        if matches!(verb, Verb::Apply | Verb::Update) && is_whole && !has_uid() {
            call.authorize(&Access { verb: "create", ..access })?;
        }
        call.require_account().await?;
        self.0.send(request).await
    }
}
