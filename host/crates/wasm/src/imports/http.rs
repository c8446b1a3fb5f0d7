//! `pintle:plugin/http`

use pintle_core::request;
use pintle_runtime::api::http::{HttpRequest, HttpResponse};

use super::Answer;
use crate::{
    bindings::http::{Host, Request, Response},
    call::CallPhase,
    state::StoreData,
};

impl Host for StoreData {
    async fn send(&mut self, Request { method, url, headers, body }: Request, options: String) -> Answer<Response> {
        let answered = async {
            let options = request::options(&options)?;
            self.api(CallPhase::Reconcile)?.http(HttpRequest { method, url, headers, body: body.into(), options }).await
        }
        .await;
        self.answer(answered, |_, HttpResponse { status, headers, body }| {
            Ok(Response { status, headers, body: body.into() })
        })
    }
}
