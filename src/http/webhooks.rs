//! Taking a request as a record of an event topic. It needs a token, or its source's signature.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use tokio::sync::Semaphore;

use super::guard::text;
use super::handlers::{HttpResult, answer};
use super::problem::{HttpError, fail};
use super::state::{BODY_SIZE, SharedState};
use crate::base::Timestamp;
use crate::kafka::Header;
use crate::service::api::invalid;
use crate::wire::api::PostQuery;
use crate::wire::outgoing::{Content, OWN_HEADERS};
use crate::wire::sources::{Decoder, Verifier};

/// Senders put secrets in headers of any name, and whoever may read the topic or its dead letters
/// would see them. So a record gets only the headers that its source reads, and these.
const ALWAYS_PASSED: [&str; 5] =
    ["content-type", "traceparent", "tracestate", "ce_traceparent", "ce_tracestate"];
/// Not even if a source names them.
const NEVER_PASSED: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];

/// Anyone may send a body to a signed source, so those that are not yet verified share this many bytes.
static UNVERIFIED: Semaphore = Semaphore::const_new(4 * BODY_SIZE);
/// Each has this many besides, so that large bodies cannot keep out the usual ones. The server's
/// own buffer for a connection may be as large.
const OWN_BYTES: usize = 256 << 10;
/// For a body that is not yet verified. Senders give up sooner.
const BODY_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn post(
    State(api): SharedState,
    Path(topic): Path<String>,
    Query(query): Query<PostQuery>,
    request: Request,
) -> HttpResult {
    let source = api.service.state.config.sources.decoder(&topic);
    let headers = passed_headers(request.headers(), source);
    let value = match &source.signature {
        // A token does not do in its place. Without one, a proxy on this machine would let anyone in.
        Some(setting) => {
            let now = api.sessions.run(async |session| session.now()).await?;
            signed_body(request, &api.access.verifiers[setting], now).await?
        }
        None => {
            api.access.allow(request.method(), request.headers())?;
            let body = Bytes::from_request(request, &()).await;
            body.map_err(|error| fail(error.status(), error.body_text()))?.into()
        }
    };
    let key = query.key.map(|text| source.key_from_text(&text)).transpose().map_err(invalid)?;
    let record = Content { key, value, headers };
    answer(&api, StatusCode::ACCEPTED, async move |session| session.post(&topic, record)).await
}

fn passed_headers(headers: &HeaderMap, source: &Decoder) -> Vec<Header> {
    let is_passed = |name: &str| {
        let is_withheld = NEVER_PASSED.contains(&name) || name.starts_with(OWN_HEADERS);
        !is_withheld && (ALWAYS_PASSED.contains(&name) || source.reads_header(name))
    };
    let passed = headers.iter().filter(|(name, _)| is_passed(name.as_str()));
    passed.map(|(name, value)| (name.as_str().into(), Some(value.as_bytes().into()))).collect()
}

async fn signed_body(
    request: Request,
    verifier: &Verifier,
    now: Timestamp,
) -> Result<Vec<u8>, HttpError> {
    let (head, body) = request.into_parts();
    let unauthorized = |why: String| fail(StatusCode::UNAUTHORIZED, why);
    let claim = verifier.claim(|name| text(&head.headers, name), now).map_err(unauthorized)?;
    let slow = |_| fail(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
    let body = tokio::time::timeout(BODY_TIMEOUT, unverified_body(body)).await.map_err(slow)??;
    claim.verify(&body).map_err(unauthorized)?;
    Ok(body)
}

async fn unverified_body(body: Body) -> Result<Vec<u8>, HttpError> {
    let busy =
        |_| fail(StatusCode::SERVICE_UNAVAILABLE, "too many large bodies at once; try again");
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut room = UNVERIFIED.try_acquire_many(0).map_err(busy)?;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| invalid(format!("cannot read the body: {error}")))?;
        if bytes.len() + chunk.len() > BODY_SIZE {
            return Err(fail(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large"));
        }
        bytes.extend(chunk);
        let more = bytes.len().saturating_sub(OWN_BYTES) - room.num_permits();
        room.merge(UNVERIFIED.try_acquire_many(more as u32).map_err(busy)?);
    }
    Ok(bytes)
}
