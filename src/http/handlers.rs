//! What each route does.

use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::activity_id::ActivityId;
use super::guard::CanWrite;
use super::problem::{HttpError, fail};
use super::state::{HttpState, SharedState};
use crate::base::Millis;
use crate::kafka::Header;
use crate::rules::Trace;
use crate::service::api::{ApiError, ApiResult, ApiSession, duration, invalid};
use crate::wire::api::{
    ActivityStatus, CancelQuery, ExplainQuery, KeyQuery, LabelCancelQuery, ListQuery, Status,
    StatusQuery, WaitQuery,
};
use crate::wire::outgoing::to_json;
use crate::wire::read_trace;

const LONGEST_WAIT: Millis = Millis::seconds(60);
/// How long the service may take to apply a command.
const APPLYING: Duration = Duration::from_secs(30);

pub type HttpResult = Result<Response, HttpError>;

pub fn json(status: StatusCode, body: Vec<u8>) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

pub async fn answer(
    api: &HttpState,
    status: StatusCode,
    work: impl AsyncFnOnce(&mut ApiSession<'static>) -> ApiResult + Send + 'static,
) -> HttpResult {
    Ok(json(status, api.sessions.run(work).await?))
}

fn trace(headers: &HeaderMap) -> Vec<Header> {
    let Some(Trace { parent, state }) = read_trace(|name| Some(headers.get(name)?.as_bytes()))
    else {
        return Vec::new();
    };
    let given = [("traceparent", Some(parent)), ("tracestate", state)].into_iter();
    given
        .filter_map(|(name, value)| Some((name.into(), Some(value?.as_bytes().to_vec()))))
        .collect()
}

pub fn wait_limit(text: Option<&str>) -> Result<Option<Duration>, ApiError> {
    match duration("wait", text)? {
        Some(wait) if wait > LONGEST_WAIT => {
            Err(invalid(format!("wait may be at most {LONGEST_WAIT}; ask again after that")))
        }
        wait => Ok(wait.map(Into::into)),
    }
}

/// Sleeps for a tenth of the time waited so far, and says whether `timeout` allows another look.
pub async fn look_again(started: Instant, timeout: Duration) -> bool {
    let waited = started.elapsed();
    let pause = (waited / 10).clamp(Duration::from_millis(2), Duration::from_millis(250));
    tokio::time::sleep(pause.min(timeout.saturating_sub(waited))).await;
    waited < timeout
}

/// Waits until the service has applied `what`, which Kafka has.
pub async fn await_applied(
    api: &HttpState,
    what: &str,
    advice: &str,
    is_applied: impl AsyncFnOnce(&mut ApiSession<'static>) -> Result<bool, ApiError>
    + Clone
    + Send
    + 'static,
) -> Result<(), HttpError> {
    let started = Instant::now();
    while look_again(started, APPLYING).await {
        if api.sessions.run(is_applied.clone()).await? {
            return Ok(());
        }
    }
    let detail = format!(
        "Kafka has {what}, and the service has not applied it yet; see /v1/status. {advice}"
    );
    Err(fail(StatusCode::GATEWAY_TIMEOUT, detail))
}

/// The query, and apart from it each `label`, which alone may be repeated.
fn with_labels<T: DeserializeOwned>(uri: &Uri) -> Result<(T, Vec<String>), HttpError> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let (labels, others): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| name == "label");
    let rest =
        form_urlencoded::Serializer::for_suffix("/?".to_owned(), 2).extend_pairs(others).finish();
    let rest = rest.parse().map_err(|_| fail(StatusCode::URI_TOO_LONG, "the query is too long"))?;
    let Query(query) =
        Query::try_from_uri(&rest).map_err(|error| fail(error.status(), error.body_text()))?;
    Ok((query, labels.into_iter().map(|(_, label)| label.into_owned()).collect()))
}

pub async fn register(
    State(api): SharedState,
    ActivityId(id): ActivityId,
    headers: HeaderMap,
    body: Bytes,
) -> HttpResult {
    let (own, trace) = (id.clone(), trace(&headers));
    let pending =
        api.sessions.run(async move |session| session.register(&own, &body, trace).await).await?;
    if let Some(sent) = pending.clone() {
        let own = id.clone();
        let is_applied =
            async move |session: &mut ApiSession<'static>| session.is_registered(&own, &sent).await;
        await_applied(&api, "the registration", "Repeating the request is safe", is_applied)
            .await?;
    }
    let status = if pending.is_some() { StatusCode::CREATED } else { StatusCode::OK };
    answer(&api, status, async move |session| session.show(&id).await).await
}

pub async fn amend(
    State(api): SharedState,
    ActivityId(id): ActivityId,
    headers: HeaderMap,
    body: Bytes,
) -> HttpResult {
    let (own, trace) = (id.clone(), trace(&headers));
    if let Some(sent) =
        api.sessions.run(async move |session| session.amend(&own, &body, trace).await).await?
    {
        let own = id.clone();
        let is_applied =
            async move |session: &mut ApiSession<'static>| session.is_amended(&own, &sent).await;
        await_applied(
            &api,
            "the amendment",
            "Repeating the request is safe if it has an id",
            is_applied,
        )
        .await?;
    }
    answer(&api, StatusCode::OK, async move |session| session.show(&id).await).await
}

pub async fn show(
    State(api): SharedState,
    ActivityId(id): ActivityId,
    Query(query): Query<WaitQuery>,
) -> HttpResult {
    let Some(wait) = wait_limit(query.wait.as_deref())? else {
        return answer(&api, StatusCode::OK, async move |session| session.look_up(&id).await).await;
    };
    let started = Instant::now();
    // An unknown id is waited for too, as its registration may be on its way through Kafka. For
    // that reason, the completion of an earlier activity with the id is not looked for.
    while look_again(started, wait).await {
        let own = id.clone();
        if api.sessions.run(async move |session| session.activity_status(&own).await).await?
            == ActivityStatus::Completed
        {
            break;
        }
    }
    answer(&api, StatusCode::OK, async move |session| session.show(&id).await).await
}

pub async fn cancel(
    State(api): SharedState,
    ActivityId(id): ActivityId,
    Query(query): Query<CancelQuery>,
    headers: HeaderMap,
) -> HttpResult {
    answer(&api, StatusCode::ACCEPTED, async move |session| {
        session.cancel(&id, query.reason.as_deref(), trace(&headers)).await
    })
    .await
}

pub async fn explain(
    State(api): SharedState,
    ActivityId(id): ActivityId,
    Query(query): Query<ExplainQuery>,
) -> HttpResult {
    answer(&api, StatusCode::OK, async move |session| session.explain(&id, &query).await).await
}

pub async fn cancel_labelled(State(api): SharedState, uri: Uri, headers: HeaderMap) -> HttpResult {
    let (query, label) = with_labels(&uri)?;
    let query = LabelCancelQuery { label, ..query };
    answer(&api, StatusCode::ACCEPTED, async move |session| {
        session.cancel_labelled(&query, trace(&headers))
    })
    .await
}

pub async fn list(State(api): SharedState, uri: Uri) -> HttpResult {
    let (query, label) = with_labels(&uri)?;
    let query = ListQuery { label, ..query };
    answer(&api, StatusCode::OK, async move |session| session.list(&query).await).await
}

pub async fn who_waits(State(api): SharedState, Query(query): Query<KeyQuery>) -> HttpResult {
    answer(&api, StatusCode::OK, async move |session| session.who_waits(&query).await).await
}

pub async fn raise(State(api): SharedState, headers: HeaderMap, body: Bytes) -> HttpResult {
    answer(&api, StatusCode::ACCEPTED, async move |session| session.raise(&body, &trace(&headers)))
        .await
}

pub async fn definitions(State(api): SharedState) -> HttpResult {
    answer(&api, StatusCode::OK, async |session| session.definitions().await).await
}

pub async fn load_definitions(
    State(api): SharedState,
    Path(name): Path<String>,
    body: Bytes,
) -> HttpResult {
    answer(&api, StatusCode::OK, async move |session| session.load_definitions(&name, &body).await)
        .await
}

/// Needs neither server, so it answers during an outage too.
pub async fn status(
    State(api): SharedState,
    Extension(can_write): Extension<CanWrite>,
    Query(query): Query<StatusQuery>,
) -> Response {
    let instance = &api.service.state;
    let status = Status {
        namespace: instance.config.namespace.clone(),
        version: env!("CARGO_PKG_VERSION"),
        troubles: instance.health.problems(),
        warnings: instance.warnings.all(),
        rebuild: instance.rebuild(),
        can_write: can_write.0,
        figures: instance.figures(),
        history: if query.history == Some(true) { instance.history() } else { Vec::new() },
    };
    json(StatusCode::OK, to_json(&status))
}
