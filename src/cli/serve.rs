//! `eventwait serve`.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Failure, Settings, logging};
use crate::http;
use crate::service::Service;

pub fn run(settings: &Settings) -> Result<(), Failure> {
    logging::start(settings.log_format, &settings.log_level)?;
    let service = settings.service(settings.kafka_options()?, settings.redis_store()?)?;
    Ok(until_signalled(service, listen(settings)?, settings)?)
}

pub fn listen(settings: &Settings) -> anyhow::Result<TcpListener> {
    let address = settings.http;
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; choose another address with --http")
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Runs the service and its HTTP until SIGTERM or SIGINT, and then drains.
pub fn until_signalled(
    service: Service,
    listener: TcpListener,
    settings: &Settings,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (service, stop) = (Arc::new(service), CancellationToken::new());
        info!("listening on http://{}", listener.local_addr()?);
        let server = axum::serve(
            tokio::net::TcpListener::from_std(listener)?,
            http::router(service.clone()),
        );
        let mut server = tokio::spawn(server.into_future());
        let (patience, stopped) = (settings.startup_timeout, stop.clone());
        let mut workers = tokio::task::spawn_blocking(move || service.run(patience, &stopped));
        tokio::select! {
            ended = &mut workers => return Ok(ended??),
            ended = &mut server => return ended?.context("the HTTP server failed"),
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        stop.cancel();
        // Cutting the drain short loses nothing: it is a crash, and the others take over later.
        tokio::select! {
            ended = &mut workers => return Ok(ended??),
            () = tokio::time::sleep(settings.drain_timeout.into()) => {}
            _ = interrupt.recv() => {}
        }
        warn!("stopped before the work was handed over; the group's timeout will do that");
        std::process::exit(0)
    });
    runtime.shutdown_background();
    result
}
