//! `eventwait serve`.

use std::net::TcpListener;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::error::CliError;
use super::logging;
use crate::expr::STACK_SIZE;
use crate::http::{self, Access};
use crate::service::Service;
use crate::settings::Settings;

pub fn run(settings: &Settings) -> Result<(), CliError> {
    logging::start(settings.log_format, &settings.log_level)?;
    let mut service = settings.service(settings.kafka_options()?, settings.redis_store()?)?;
    service.state.spans = settings.spans()?;
    let access = access(settings)?;
    Ok(until_signalled(service, listen(settings)?, access, settings)?)
}

pub fn access(settings: &Settings) -> Result<Access, CliError> {
    let access = settings.access()?;
    if access.is_off() {
        warn!(
            "the HTTP API is off, as {} is not loopback and no token is set; probes, metrics and signed webhooks answer",
            settings.http
        );
    }
    Ok(access)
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
    access: Access,
    settings: &Settings,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        // It lives as long as the process, and requests borrow from it.
        let (service, stop): (&Service, _) =
            (Box::leak(Box::new(service)), CancellationToken::new());
        info!("listening on http://{}", listener.local_addr()?);
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let mut server = tokio::spawn(http::serve(listener, http::router(service, access)));
        let (timeout, stopped) = (settings.startup_timeout, stop.clone());
        let mut workers = tokio::task::spawn_blocking(move || service.run(timeout, &stopped));
        tokio::select! {
            ended = &mut workers => return Ok(ended??),
            Err(panic) = &mut server => return Err(panic).context("the HTTP server failed"),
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
