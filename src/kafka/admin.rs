//! Creating topics, and reading their settings.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use tracing::{debug, info};

use super::cluster::TIMEOUT;
use super::context::Context;
use super::topics::FRAMING;
use super::{BrokerError, Cluster, Creation};
use crate::domain::Millis;

impl Cluster {
    fn admin(&self) -> Result<AdminClient<Context>, BrokerError> {
        self.client(&self.config("admin"), Context::default())
    }

    /// Makes sure of the public topics and the journal.
    pub async fn ensure_topics(&self, creation: Creation) -> Result<(), BrokerError> {
        let topics = &self.options.topics;
        let retention = creation.retention.0.to_string();
        let public = topics
            .public()
            .map(|name| (name.as_str(), creation.partitions, ("retention.ms", retention.as_str())));
        let journal = (topics.journal.as_str(), 1, ("cleanup.policy", "compact"));
        self.ensure(public.chain([journal]).collect(), creation).await.map(drop)
    }

    /// Makes sure of the relay's topic, whose size depends on the store.
    pub async fn ensure_relay_topic(
        &self,
        shards: u16,
        creation: Creation,
    ) -> Result<(), BrokerError> {
        let name = self.options.topics.relay.as_str();
        match self
            .ensure(vec![(name, shards.into(), ("cleanup.policy", "delete"))], creation)
            .await?[..]
        {
            [Some(partitions)] if partitions < shards.into() => {
                Err(BrokerError::Misconfigured(format!(
                    "the topic {name} has {partitions} partitions, and needs one for each of the \
                 store's {shards} shards; add partitions to it"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Returns the number of partitions of each topic that was there already.
    async fn ensure(
        &self,
        wanted: Vec<(&str, i32, (&str, &str))>,
        creation: Creation,
    ) -> Result<Vec<Option<usize>>, BrokerError> {
        let offset_reader = self.offset_reader()?;
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for (name, partitions, (key, value)) in wanted {
            let existing = offset_reader.leaders(name)?.map(|leaders| leaders.len());
            if existing.is_none() {
                if !creation.enabled {
                    return Err(BrokerError::Misconfigured(format!(
                        "the topic {name} does not exist; create it with {partitions} partitions \
                         and {key}={value}, or set create_topics to true"
                    )));
                }
                let replication = TopicReplication::Fixed(creation.replication_factor);
                missing.push(NewTopic::new(name, partitions, replication).set(key, value));
            }
            found.push(existing);
        }
        if missing.is_empty() {
            return Ok(found);
        }
        let options =
            AdminOptions::new().operation_timeout(Some(TIMEOUT)).request_timeout(Some(TIMEOUT * 2));
        let results = self.admin()?.create_topics(&missing, &options).await;
        for result in results.map_err(|error| self.failure("create topics", &error, None))? {
            match result {
                Ok(name) => info!("created the topic {name}"),
                Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((name, code @ RDKafkaErrorCode::RequestTimedOut)) => {
                    return Err(BrokerError::Unavailable(format!(
                        "cannot create the topic {name}: {code}"
                    )));
                }
                Err((name, RDKafkaErrorCode::TopicAuthorizationFailed)) => {
                    return Err(BrokerError::Misconfigured(format!(
                        "Kafka does not allow creating the topic {name}; create it yourself, or \
                         grant the ACLs in docs/security.md"
                    )));
                }
                Err((name, code)) => {
                    return Err(BrokerError::Misconfigured(format!(
                        "Kafka would not create the topic {name}: {code}; check partitions and \
                         replication_factor, or create it yourself"
                    )));
                }
            }
        }
        // Brokers hear of a new topic a moment after the controller has made it.
        let started = Instant::now();
        for topic in &missing {
            while offset_reader.leaders(topic.name)?.is_none() && started.elapsed() < TIMEOUT {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(found)
    }

    /// Reads one numeric setting of each topic. Absent where the broker does not tell.
    async fn describe(&self, topics: &[&str], key: &str) -> Result<Vec<Option<i64>>, BrokerError> {
        let resources: Vec<_> = topics.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let results = self.admin()?.describe_configs(&resources, &options).await;
        let results = results.unwrap_or_else(|error| {
            debug!("cannot read the topics' {key}: {error}");
            Vec::new()
        });
        let value = |place: usize| {
            results.get(place)?.as_ref().ok()?.get(key)?.value.as_ref()?.parse().ok()
        };
        Ok((0..topics.len()).map(value).collect())
    }

    /// Asks how large a message each topic takes, for the producers made from now on.
    pub async fn learn_message_sizes(&self) -> Result<(), BrokerError> {
        let topics = &self.options.topics;
        let names = [&topics.completions, &topics.notices, &topics.dead_letters, &topics.events[0]]
            .map(String::as_str);
        let limits = self.describe(&names, "max.message.bytes").await?;
        let sizes = &mut *self.sizes.lock();
        for (size, limit) in
            [&mut sizes.completions, &mut sizes.notices, &mut sizes.dead_letters, &mut sizes.events]
                .into_iter()
                .zip(limits)
        {
            if let Some(limit) = limit {
                *size = (limit as usize).saturating_sub(FRAMING);
            }
        }
        Ok(())
    }

    /// Where the broker does not tell its limit, this finds it by trial.
    pub fn halve_message_sizes(&self) {
        let sizes = &mut *self.sizes.lock();
        for size in [&mut sizes.completions, &mut sizes.notices, &mut sizes.dead_letters] {
            *size = (*size / 2).max(4096).min(*size);
        }
    }

    /// The input topic that keeps records for the shortest time, if any has a known limit.
    pub async fn shortest_retention(&self) -> Result<Option<(String, Millis)>, BrokerError> {
        let (commands, events) = (&self.options.topics.commands, self.event_topics());
        let names: Vec<_> = [commands].into_iter().chain(&events).map(String::as_str).collect();
        let limits = self.describe(&names, "retention.ms").await?;
        let limited = names
            .into_iter()
            .zip(limits)
            .filter_map(|(name, ms)| Some((name, ms.filter(|&ms| ms >= 0)?)));
        Ok(limited.min_by_key(|(_, ms)| *ms).map(|(name, ms)| (name.to_owned(), Millis(ms))))
    }
}
