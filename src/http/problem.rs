//! Errors, and what every response has in common.

use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::base::Code;
use crate::service::api::ApiError;
use crate::wire::api::Problem;
use crate::wire::outgoing::to_json;

pub const CONTENT_TYPE: &str = "application/problem+json";
/// For the body to arrive and the answer to be made, with the longest `wait`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub struct HttpError(StatusCode, &'static str, String);

pub fn fail(status: StatusCode, detail: impl Into<String>) -> HttpError {
    let code = match status {
        StatusCode::UNAUTHORIZED => "unauthorized",
        StatusCode::FORBIDDEN => "forbidden",
        StatusCode::NOT_FOUND => "not-found",
        StatusCode::PAYLOAD_TOO_LARGE => Code::LimitExceeded.as_str(),
        StatusCode::GATEWAY_TIMEOUT => "timeout",
        _ if status.is_client_error() => Code::Invalid.as_str(),
        _ => "unavailable",
    };
    HttpError(status, code, detail.into())
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        let refusal = match error {
            ApiError::NotFound(detail) => return fail(StatusCode::NOT_FOUND, detail),
            ApiError::Unavailable(detail) => return fail(StatusCode::SERVICE_UNAVAILABLE, detail),
            ApiError::Refused(refusal) => refusal,
        };
        let status = match refusal.code {
            Code::Malformed | Code::Invalid => StatusCode::BAD_REQUEST,
            Code::UnknownDefinition | Code::MissingData | Code::LimitExceeded => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Code::Conflict | Code::AlreadyCompleted => StatusCode::CONFLICT,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::StoreFull => StatusCode::INSUFFICIENT_STORAGE,
        };
        Self(status, refusal.code.as_str(), refusal.message)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let Self(status, code, detail) = self;
        let title = status.canonical_reason().unwrap_or_default();
        let body = to_json(&Problem { status: status.as_u16(), title, code, detail });
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, [(header::CONTENT_TYPE, CONTENT_TYPE)], body).into_response()
    }
}

pub async fn no_such_route() -> HttpError {
    fail(
        StatusCode::NOT_FOUND,
        "there is no such route; /openapi.json lists them. Write a slash in an id as %2F",
    )
}

/// Bounds a request's time, turns the framework's own refusals into problems, and adds the headers
/// that keep a response from other origins.
pub async fn finish(request: Request, next: Next) -> Response {
    let late = || fail(StatusCode::GATEWAY_TIMEOUT, "the request took too long").into_response();
    let mut response =
        tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| late());
    let status = response.status();
    if status.is_client_error()
        && response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != CONTENT_TYPE)
    {
        let text = axum::body::to_bytes(response.into_body(), 64 << 10).await.unwrap_or_default();
        let detail = if text.is_empty() {
            "see /openapi.json for what this route takes".into()
        } else {
            String::from_utf8_lossy(&text)
        };
        response = fail(status, detail).into_response();
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
