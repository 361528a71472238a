//! A Kafka cluster for one test alone, whose brokers may be killed and started again.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;
use tempfile::TempDir;

use super::process::Process;
use super::{servers, wait};

const JVM_ARGS: &str = concat!("@", env!("CARGO_MANIFEST_DIR"), "/scripts/kafka/jvm.args");
const PROPERTIES: &str = include_str!("../../../scripts/kafka/server.properties");

pub struct PrivateKafka {
    /// A broker's node id is its index.
    brokers: Vec<Process>,
    ports: Vec<u16>,
    /// The name and address of each further listener.
    listeners: Vec<(String, String)>,
    files: TempDir,
}

/// What a single broker may have besides its plaintext listener.
#[derive(Default)]
pub struct Extras<'a> {
    /// The name and security protocol of each.
    pub listeners: &'a [(&'a str, &'a str)],
    pub properties: &'a str,
    /// For the tool that formats its storage.
    pub format_options: &'a [String],
}

impl PrivateKafka {
    /// Every topic is on all the brokers, and a write needs a majority of them.
    pub fn start(brokers: usize) -> Self {
        Self::launch(brokers, &Extras::default())
    }

    pub fn single_with(extras: &Extras) -> Self {
        Self::launch(1, extras)
    }

    pub fn listener(&self, name: &str) -> &str {
        &self.listeners.iter().find(|(known, _)| known == name).unwrap().1
    }

    fn launch(brokers: usize, extras: &Extras) -> Self {
        for _ in 0..5 {
            let mut kafka = Self::format(brokers, extras);
            kafka.brokers = (0..brokers).map(|n| kafka.spawn(n)).collect();
            if kafka.await_started() {
                return kafka;
            }
        }
        panic!("found no free ports for Kafka");
    }

    pub fn address(&self) -> String {
        let addresses: Vec<_> = self.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        addresses.join(",")
    }

    #[track_caller]
    pub fn kill(&mut self, broker: usize) {
        self.end(broker, Signal::SIGKILL);
    }

    /// An orderly shutdown, as for an upgrade.
    #[track_caller]
    pub fn stop(&mut self, broker: usize) {
        self.end(broker, Signal::SIGTERM);
    }

    /// Starts a broker that has ended, on its ports and with its data.
    #[track_caller]
    pub fn revive(&mut self, broker: usize) {
        self.brokers[broker] = self.spawn(broker);
        assert!(self.await_started(), "the broker's port was taken while it was down");
    }

    /// The broker that leads the topic's first partition.
    #[track_caller]
    pub fn leader(&self, topic: &str) -> usize {
        self.await_metadata(&format!("a leader of {topic}"), |metadata| {
            let topic = metadata.topics().iter().find(|found| found.name() == topic)?;
            topic.partitions().iter().find(|p| p.id() == 0)?.leader().try_into().ok()
        })
    }

    /// Waits until every broker has caught up on every partition, so that any may be lost.
    #[track_caller]
    pub fn await_in_sync(&self) {
        self.await_metadata("every replica to be in sync", |metadata| {
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.isr().len() == self.brokers.len()).then_some(())
        });
    }

    #[track_caller]
    fn await_metadata<T>(&self, what: &str, probe: impl Fn(&Metadata) -> Option<T>) -> T {
        let client: BaseConsumer = servers::client_config(&self.address()).create().unwrap();
        wait::until_some(what, || probe(&client.fetch_metadata(None, wait::TIMEOUT).ok()?))
    }

    fn format(brokers: usize, extras: &Extras) -> Self {
        let held: Vec<_> = (0..2 * brokers + extras.listeners.len()).map(|_| low_port()).collect();
        let mut ports: Vec<_> = held.iter().map(|held| held.local_addr().unwrap().port()).collect();
        let (mut listeners, mut addresses, mut protocols) =
            (Vec::new(), String::new(), String::new());
        for ((name, protocol), port) in extras.listeners.iter().zip(ports.split_off(2 * brokers)) {
            listeners.push(((*name).to_owned(), format!("127.0.0.1:{port}")));
            addresses += &format!("{name}://127.0.0.1:{port},");
            protocols += &format!("{name}:{protocol},");
        }
        let controllers = ports.split_off(brokers);
        let voters: Vec<_> = controllers
            .iter()
            .enumerate()
            .map(|(n, port)| format!("{n}@127.0.0.1:{port}"))
            .collect();
        let kafka = Self { brokers: Vec::new(), ports, listeners, files: TempDir::new().unwrap() };

        let majority = brokers / 2 + 1;
        let format = |n: usize| {
            let data = kafka.files.path().join(n.to_string());
            let common = PROPERTIES
                .replace("listeners=", &format!("listeners={addresses}"))
                .replace("protocol.map=", &format!("protocol.map={protocols}"))
                .replace("@NODE_ID@", &n.to_string())
                .replace("@VOTERS@", &voters.join(","))
                .replace("@PORT@", &kafka.ports[n].to_string())
                .replace("@CONTROLLER_PORT@", &controllers[n].to_string())
                .replace("@DATA_DIR@", data.to_str().unwrap())
                .replace("@REPLICAS@", &brokers.to_string());
            // The last value of a property wins. A killed broker keeps its partitions, and cannot
            // come back, until its session ends.
            let own = format!(
                "default.replication.factor={brokers}\n\
                 min.insync.replicas={majority}\n\
                 transaction.state.log.min.isr={majority}\n\
                 broker.session.timeout.ms=6000\n\
                 broker.heartbeat.interval.ms=500\n\
                 initial.broker.registration.timeout.ms=240000\n"
            );
            std::fs::write(kafka.properties(n), common + &own + extras.properties).unwrap();
            Process::spawn(
                java("kafka.tools.StorageTool")
                    .args(["format", "--cluster-id", "ZXZlbnR3YWl0LXRlc3RzAA", "--config"])
                    .arg(kafka.properties(n))
                    .args(extras.format_options),
            )
        };
        for mut tool in (0..brokers).map(format).collect::<Vec<_>>() {
            assert!(tool.await_exit().success(), "could not format Kafka's storage");
        }
        kafka
    }

    fn properties(&self, broker: usize) -> PathBuf {
        self.files.path().join(format!("{broker}.properties"))
    }

    fn spawn(&self, broker: usize) -> Process {
        Process::spawn(java("kafka.Kafka").arg(self.properties(broker)))
    }

    /// False if a port was taken.
    #[track_caller]
    fn await_started(&mut self) -> bool {
        wait::within(wait::BROKER_TIMEOUT, "Kafka to start", || {
            let exited = self.brokers.iter_mut().any(Process::has_exited);
            let logs: Vec<_> = self.brokers.iter().map(Process::output).collect();
            if logs.iter().any(|log| log.contains("Address already in use")) {
                return Some(false);
            }
            assert!(!exited, "a broker exited");
            logs.iter().all(|log| log.contains("Kafka Server started")).then_some(true)
        })
    }

    #[track_caller]
    fn end(&mut self, broker: usize, signal: Signal) {
        self.brokers[broker].signal(signal);
        self.brokers[broker].await_exit();
    }
}

fn java(class: &str) -> Command {
    let mut command = Command::new(servers::java_program());
    command.args([JVM_ARGS, "-cp", &servers::kafka_classpath(), class]);
    command
}

/// Below the range that systems hand out to clients, one of which could otherwise take the port
/// while its broker is down.
fn low_port() -> TcpListener {
    wait::until_some("a free port", || {
        TcpListener::bind(("127.0.0.1", fastrand::u16(10_000..32_000))).ok()
    })
}
