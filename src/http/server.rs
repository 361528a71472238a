//! Accepting connections. axum's own loop would let a silent one stay for ever.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

/// For a request's headers to arrive, and so for a connection to lie idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const HEADER_SIZE: usize = 32 << 10;

pub async fn serve(mut listener: tokio::net::TcpListener, router: Router) -> Infallible {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(HEADER_SIZE);
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        tokio::spawn(
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())),
        );
    }
}
