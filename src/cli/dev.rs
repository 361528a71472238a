//! `eventwait dev`: the service on the embedded broker and store, left running.

use std::time::SystemTime;

use clap::ArgMatches;
use tracing::warn;

use super::error::CliError;
use super::{logging, serve};
use crate::base::Timestamp;
use crate::curam;
use crate::kafka::embedded::Broker;
use crate::service::Service;
use crate::settings::Settings;
use crate::store::memory::MemoryStore;

const EXAMPLE: &[u8] = include_bytes!("../../examples/definitions/approvals.xml");

/// A service with the example loaded, and the broker that must outlive it.
pub fn embedded(settings: &Settings) -> Result<(Broker, Service), CliError> {
    let broker = Broker::start(&settings.namespace, settings.topics()?, settings.redis.shards)
        .map_err(anyhow::Error::from)?;
    let clock =
        || Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64);
    let mut service = settings.service(broker.options.clone(), MemoryStore::new(clock))?;
    service.embedded = true;
    let example = curam::parse("approvals.xml", EXAMPLE, &service.state.config.rules.limits);
    service.definitions.splice(..0, example.definitions);
    Ok((broker, service))
}

pub fn run(given: &ArgMatches) -> Result<(), CliError> {
    let (settings, warnings) = Settings::load_embedded(given)?;
    logging::start(settings.log_format, &settings.log_level)?;
    warnings.iter().for_each(|warning| warn!("{warning}"));
    let access = serve::access(&settings)?;
    let (broker, mut service) = embedded(&settings)?;
    service.state.spans = settings.spans()?;
    let listener = serve::listen(&settings)?;
    let (kafka, topics) = (&broker.options.brokers, &broker.options.topics);
    let http = listener.local_addr().map_err(anyhow::Error::from)?;
    println!(
        "eventwait dev keeps nothing: the broker and the store are in memory, and end with it.\n\n\
         Kafka: {kafka}\n\
         HTTP: http://{http} (the console, and the API under /v1)\n\n\
         Send commands to {} and events to {}, and read completions with\n  \
         kcat -b {kafka} -C -t {}\n",
        topics.commands, topics.events[0], topics.completions
    );
    Ok(serve::until_signalled(service, listener, access, &settings)?)
}
