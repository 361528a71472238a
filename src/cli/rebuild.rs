//! `eventwait rebuild`.

use anyhow::anyhow;

use super::error::CliError;
use super::logging;
use crate::expr::STACK_SIZE;
use crate::service::{RebuildOptions, Summary};
use crate::settings::Settings;

pub fn run(settings: &Settings, options: RebuildOptions) -> Result<(), CliError> {
    logging::start(settings.log_format, &settings.log_level)?;
    let service = settings.service(settings.kafka_options()?, settings.redis_store()?)?;
    let run = || service.rebuild(settings.startup_timeout, options);
    let rebuilt = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run)?;
        thread.join().map_err(|_| anyhow!("the rebuild panicked"))
    })?;
    let Summary { waiting, unrecoverable } = rebuilt.map_err(|error| {
        anyhow!("{error}\nThe rebuild is not finished; it is safe to run it again.")
    })?;
    println!("Rebuilt: {waiting} activities are waiting.");
    if unrecoverable.is_empty() {
        println!("Nothing was unrecoverable.");
    }
    for line in unrecoverable {
        println!("Unrecoverable: {line}.");
    }
    Ok(())
}
