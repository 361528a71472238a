//! `eventwait rebuild`.

use anyhow::anyhow;

use super::error::CliError;
use super::logging;
use crate::service::Summary;
use crate::settings::Settings;

pub fn run(settings: &Settings, accept_gap: bool) -> Result<(), CliError> {
    logging::start(settings.log_format, &settings.log_level)?;
    let service = settings.service(settings.kafka_options()?, settings.redis_store()?)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)?;
    let rebuilt = runtime.block_on(service.rebuild(settings.startup_timeout, accept_gap));
    let Summary { waiting, published, unrecoverable } = rebuilt.map_err(|error| {
        anyhow!("{error}\nThe rebuild is not finished; it is safe to run it again.")
    })?;
    println!(
        "Rebuilt: {waiting} activities are waiting, and {published} messages that were still due are published."
    );
    if unrecoverable.is_empty() {
        println!("Nothing was unrecoverable.");
    }
    for line in unrecoverable {
        println!("Unrecoverable: {line}.");
    }
    Ok(())
}
