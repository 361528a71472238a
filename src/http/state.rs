//! What every handler is given.

use std::sync::Arc;

use axum::extract::State;

use super::sessions::SessionPool;
use crate::service::Service;

pub struct HttpState {
    pub service: &'static Service,
    pub sessions: SessionPool,
}

pub type SharedState = State<Arc<HttpState>>;
