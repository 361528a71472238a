//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::service::Service;

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route(
            "/healthz",
            get(|State(s): State<Arc<Service>>| async move { verdict(&s.shared.stuck()) }),
        )
        .route(
            "/readyz",
            get(|State(s): State<Arc<Service>>| async move { verdict(&s.shared.troubles()) }),
        )
        .route("/metrics", get(metrics))
        .with_state(service)
}

fn verdict(problems: &[String]) -> (StatusCode, String) {
    match problems {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, content_type)], service.shared.metrics.encode())
}
