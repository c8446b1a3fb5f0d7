//! What a route answers: a document, or a refusal with its cause.

use std::sync::Arc;

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};

use crate::{Host, controller::Controller};

pub(super) fn respond(content_type: &'static str, body: Result<String, impl ToString>) -> Response {
    match body {
        Ok(body) => ([(CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

pub(super) struct ErrorResponse(pub StatusCode, pub String);

impl From<anyhow::Error> for ErrorResponse {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}"))
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// The controller that a request names.
pub(super) fn find(host: &Host, name: &str) -> Result<Arc<Controller>, ErrorResponse> {
    let controllers = host.controllers();
    controllers.iter().find(|controller| controller.name() == name).cloned().ok_or_else(|| {
        let names: Vec<_> = controllers.iter().map(|controller| controller.name()).collect();
        ErrorResponse(
            StatusCode::NOT_FOUND,
            format!("there is no controller {name:?}; the host has [{}]", names.join(", ")),
        )
    })
}
