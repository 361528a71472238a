//! `eventwait dev`: the service on the embedded broker and store, left running.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use super::error::CliError;
use super::{logging, serve};
use crate::curam;
use crate::domain::Timestamp;
use crate::kafka::embedded::Broker;
use crate::service::Service;
use crate::settings::Settings;
use crate::store::memory::MemoryStore;

const EXAMPLE: &[u8] = include_bytes!("../../examples/definitions/approvals.xml");

#[derive(clap::Args)]
pub struct DevArgs {
    /// Where to answer HTTP
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDR", value_parser = crate::settings::socket_address)]
    http: SocketAddr,

    /// An XML file of event waits, or a directory of them, to load beside the example
    #[arg(long, value_name = "PATH")]
    definitions: Option<PathBuf>,
}

/// A service with the example loaded, and the broker that must outlive it.
pub fn embedded(settings: &Settings) -> Result<(Broker, Service), CliError> {
    let broker =
        Broker::start(&settings.namespace, settings.redis.shards).map_err(anyhow::Error::from)?;
    let clock =
        || Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64);
    let mut service = settings.service(broker.options.clone(), MemoryStore::new(clock))?;
    service.embedded = true;
    let example = curam::parse("approvals.xml", EXAMPLE, &service.state.config.rules.limits);
    service.definitions.splice(..0, example.definitions);
    Ok((broker, service))
}

pub fn run(args: &DevArgs) -> Result<(), CliError> {
    let mut settings = Settings::defaults();
    (settings.http, settings.definitions) = (args.http, args.definitions.clone());
    logging::start(settings.log_format, &settings.log_level)?;
    let listener = serve::listen(&settings)?;
    let (broker, service) = embedded(&settings)?;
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
    Ok(serve::until_signalled(service, listener, settings.access()?, &settings)?)
}
