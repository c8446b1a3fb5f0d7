//! `pintle:plugin/http`

use super::Answer;
use crate::{
    model::{
        http::{HttpRequest, HttpResponse},
        request,
    },
    sandbox::{
        bindings::http::{Host, Request, Response},
        call::Phase,
        instance::State,
    },
};

impl Host for State {
    async fn send(&mut self, Request { method, url, headers, body }: Request, options: String) -> Answer<Response> {
        let answered = async {
            let options = request::options(&options)?;
            self.world(Phase::Reconcile)?.http(HttpRequest { method, url, headers, body: body.into(), options }).await
        }
        .await;
        self.answer(answered, |_, HttpResponse { status, headers, body }| {
            Ok(Response { status, headers, body: body.into() })
        })
    }
}
