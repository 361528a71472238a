//! One Kafka cluster: the settings of each kind of client, and making those clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::context::Context;
use super::handshake::diagnose;
use super::sign_in::{NativeHandle, SignIn, Signed};
use crate::base::{Millis, Timestamp};
use crate::kafka::produce::slowdown::Slowdown;
use crate::kafka::produce::transactional_id::TransactionalIds;
use crate::kafka::{BrokerError, MessageSizes, Properties, Role, Topics};

/// How long a call to a broker may take.
pub const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupProtocol {
    /// Cooperative rebalancing, on any broker
    Classic,
    /// Assignment by the broker, on Kafka 4
    Consumer,
}

#[derive(Clone)]
pub struct KafkaOptions {
    pub brokers: String,
    pub namespace: String,
    pub topics: Topics,
    pub transactions: bool,
    pub group_protocol: GroupProtocol,
    pub session_timeout: Millis,
    pub properties: Properties,
    /// For a cluster that takes tokens.
    pub sign_in: Option<Arc<SignIn>>,
}

pub struct Cluster {
    pub options: KafkaOptions,

    pub(in crate::kafka) sizes: Mutex<MessageSizes>,
    /// The topics that patterns matched in the last sample, sorted.
    pub(in crate::kafka) matched: Mutex<Vec<String>>,
    /// The event topics whose ends the last sample could not give.
    pub(in crate::kafka) unsampled: Mutex<Vec<String>>,
    /// As last described, for the input topics and the completions.
    pub(in crate::kafka) sure_retentions: Mutex<HashMap<String, Millis>>,
    /// Idle consumers for reading single records.
    pub(in crate::kafka) fetchers: Mutex<Vec<Signed<BaseConsumer<Context>>>>,
    /// Idle clients for reading offsets.
    pub(in crate::kafka) offset_clients: Mutex<Vec<Signed<BaseConsumer<Context>>>>,
    pub(in crate::kafka) slowdown: Slowdown,
    pub(in crate::kafka) transactional_ids: TransactionalIds,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
}

impl Cluster {
    /// `clock` is the store's, which gives [`Timestamp::MIN`] until it has been read.
    pub fn new(
        options: KafkaOptions,
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        Self {
            options,
            sizes: Mutex::default(),
            matched: Mutex::default(),
            unsampled: Mutex::default(),
            sure_retentions: Mutex::default(),
            fetchers: Mutex::default(),
            offset_clients: Mutex::default(),
            slowdown: Slowdown::default(),
            transactional_ids: TransactionalIds::default(),
            clock: Box::new(clock),
        }
    }

    /// The time for a record sent now. The host's clock may be wrong, and a broker refuses records
    /// from its future.
    pub(in crate::kafka) fn now(&self) -> Option<Timestamp> {
        Some((self.clock)()).filter(|&now| now != Timestamp::MIN)
    }

    pub(in crate::kafka) fn config(&self, purpose: &str) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.options.brokers)
            .set("client.id", format!("eventwait-{purpose}"))
            .set("socket.keepalive.enable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set("allow.auto.create.topics", "false");
        // A broker that hangs up on the wrong protocol is reported only in the log, at this level.
        if !matches!(config.log_level, RDKafkaLogLevel::Debug) {
            config.set_log_level(RDKafkaLogLevel::Info);
        }
        config
    }

    /// Settings for reading, outside a group or as a base for a member.
    pub(in crate::kafka) fn consumer_config(&self, purpose: &str) -> ClientConfig {
        let mut config = self.config(purpose);
        config
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.max.bytes", "2097152")
            .set("queued.max.messages.kbytes", "2048")
            .set("queued.min.messages", "16384");
        config
    }

    pub(in crate::kafka) fn reader_config(&self) -> ClientConfig {
        let mut config = self.consumer_config("reader");
        // Assigning takes a group's name, though the group is never joined.
        config.set("group.id", format!("{}.reader", self.options.namespace));
        config
    }

    pub(in crate::kafka) fn member_config(&self, role: Role) -> ClientConfig {
        let mut config = self.consumer_config(role.as_str());
        config
            .set("group.id", format!("{}.{}", self.options.namespace, role.as_str()))
            // A little of each partition, so that they are read in step.
            .set("max.partition.fetch.bytes", "262144")
            // A new partition holds the frontier back until the group notices it.
            .set("topic.metadata.refresh.interval.ms", "3000");
        match self.options.group_protocol {
            GroupProtocol::Consumer => config.set("group.protocol", "consumer"),
            GroupProtocol::Classic => config
                .set("partition.assignment.strategy", "cooperative-sticky")
                .set("session.timeout.ms", self.options.session_timeout.0.to_string())
                .set(
                    "heartbeat.interval.ms",
                    (self.options.session_timeout.0 / 4).min(1000).to_string(),
                ),
        };
        config
    }

    pub(in crate::kafka) fn client<C, T>(
        &self,
        config: &ClientConfig,
        context: C,
    ) -> Result<Signed<T>, BrokerError>
    where
        C: rdkafka::ClientContext,
        T: FromClientConfigAndContext<C> + NativeHandle,
    {
        let client =
            self.options.properties.over(config).create_with_context(context).map_err(|error| {
                BrokerError::Misconfigured(match error {
                    // The error's own text would show the value, which may be a secret.
                    KafkaError::ClientConfig(_, _, key, _) => {
                        format!("the Kafka property {key:?} is unknown, or cannot have that value")
                    }
                    other => {
                        let known = diagnose(&other.to_string());
                        let remedy = known.map_or("correct them", |known| known.remedy);
                        format!("the Kafka settings cannot be used ({other}); {remedy}")
                    }
                })
            });
        Signed::new(client?, self.options.sign_in.as_ref())
    }

    /// Says what failed and what to do, with what the client last reported.
    pub(in crate::kafka) fn explain<T>(
        &self,
        consumer: &BaseConsumer<Context<T>>,
        doing: &str,
        error: &KafkaError,
    ) -> BrokerError
    where
        Context<T>: ConsumerContext,
    {
        self.failure(doing, error, consumer.context().take_last_error())
    }

    pub(in crate::kafka) fn failure(
        &self,
        doing: &str,
        error: &KafkaError,
        last_error: Option<String>,
    ) -> BrokerError {
        use RDKafkaErrorCode as Code;
        let cause = last_error.unwrap_or_else(|| error.to_string());
        let message = |remedy| {
            format!("cannot {doing} on Kafka at {} ({cause}); {remedy}", self.options.brokers)
        };
        match error.rdkafka_error_code() {
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed,
            ) => BrokerError::Misconfigured(message("grant the ACLs in docs/security.md")),
            Some(Code::InvalidSessionTimeout) => BrokerError::Misconfigured(message(
                "set session_timeout within the broker's bounds",
            )),
            _ if let Some(known) = diagnose(&cause) => {
                let error = if known.lasting {
                    BrokerError::Misconfigured
                } else {
                    BrokerError::Unavailable
                };
                error(message(known.remedy))
            }
            _ => BrokerError::Unavailable(message(
                "check that the brokers are running, the kafka setting, and that their advertised \
                 listeners can be reached from here",
            )),
        }
    }
}

/// Whether the client gets over an error from polling by itself.
pub fn is_transient(error: &KafkaError) -> bool {
    use RDKafkaErrorCode as Code;
    matches!(
        error,
        KafkaError::MessageConsumption(
            Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::RequestTimedOut
                | Code::PollExceeded
                | Code::NotCoordinator
                | Code::CoordinatorNotAvailable
                | Code::UnknownTopicOrPartition
                | Code::UnknownPartition
        )
    )
}
