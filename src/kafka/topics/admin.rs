//! Creating topics, and reading their settings.

use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::RDKafkaErrorCode;
use tracing::{debug, info};

use super::names::FRAMING;
use crate::base::Millis;
use crate::kafka::connect::cluster::TIMEOUT;
use crate::kafka::connect::context::Context;
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::{BrokerError, Cluster, Creation, OffsetReader};

/// Each commit of an owner writes to every partition that has one of its shards, and so does the marker that
/// ends its transaction. A few partitions are enough to spread that over the brokers.
const STATE_PARTITIONS: i32 = 4;

fn setting<'a>(topic: &'a Option<ConfigResource>, key: &str) -> Option<&'a str> {
    topic.as_ref()?.get(key)?.value.as_deref()
}

/// Absent if it is unknown, or negative for no limit.
fn limit(topic: &Option<ConfigResource>, key: &str) -> Option<i64> {
    setting(topic, key)?.parse().ok().filter(|&limit| limit >= 0)
}

fn sure_retention(topic: &Option<ConfigResource>) -> Millis {
    let drops_by_time_alone = setting(topic, "cleanup.policy") == Some("delete")
        && setting(topic, "retention.ms").is_some()
        && limit(topic, "retention.bytes").is_none();
    Millis(if drops_by_time_alone { limit(topic, "retention.ms").unwrap_or(i64::MAX) } else { 0 })
}

impl Cluster {
    fn admin(&self) -> Result<Signed<AdminClient<Context>>, BrokerError> {
        self.client(&self.config("admin"), Context::default())
    }

    /// Makes sure of the public topics, the journal and the state.
    pub async fn ensure_topics(&self, creation: Creation) -> Result<(), BrokerError> {
        self.ensure_topics_with_optional(&[], creation).await
    }

    /// Likewise, but goes on without those of `optional` that it can neither use nor create.
    pub async fn ensure_topics_with_optional(
        &self,
        optional: &[&String],
        creation: Creation,
    ) -> Result<(), BrokerError> {
        let topics = &self.options.topics;
        let retention = creation.retention.0.to_string();
        let public = |name| (name, creation.partitions, ("retention.ms", retention.as_str()));
        let journal = (topics.journal.as_str(), 1, ("cleanup.policy", "compact"));
        let state = (topics.state.as_str(), creation.partitions.min(STATE_PARTITIONS), journal.2);
        let required = topics.public().filter(|name| !optional.contains(name));
        let required = required.map(|name| public(name.as_str())).chain([journal, state]);
        let offset_reader = self.offset_reader()?;
        self.ensure(&offset_reader, required.collect(), creation).await?;
        for name in optional {
            match self.ensure(&offset_reader, vec![public(name.as_str())], creation).await {
                Err(BrokerError::Misconfigured(why)) => debug!("going on, although {why}"),
                other => drop(other?),
            }
        }
        Ok(())
    }

    /// Makes sure of the relay's topic, whose size depends on the store.
    pub async fn ensure_relay_topic(
        &self,
        shards: u16,
        creation: Creation,
    ) -> Result<(), BrokerError> {
        let name = self.options.topics.relay.as_str();
        match self
            .ensure(
                &self.offset_reader()?,
                vec![(name, shards.into(), ("cleanup.policy", "delete"))],
                creation,
            )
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
        offset_reader: &OffsetReader<'_>,
        wanted: Vec<(&str, i32, (&str, &str))>,
        creation: Creation,
    ) -> Result<Vec<Option<usize>>, BrokerError> {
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

    /// The settings of each topic. Absent where the broker does not tell.
    async fn describe(&self, topics: &[&str]) -> Result<Vec<Option<ConfigResource>>, BrokerError> {
        let resources: Vec<_> = topics.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let results = self.admin()?.describe_configs(&resources, &options).await;
        let results = results.map_err(|e| self.failure("read the topics' settings", &e, None))?;
        Ok(results.into_iter().map(Result::ok).collect())
    }

    /// Asks how large a message each topic takes, for the producers made from now on.
    pub async fn learn_message_sizes(&self) -> Result<(), BrokerError> {
        let topics = &self.options.topics;
        let names = [
            &topics.completions,
            &topics.notices,
            &topics.dead_letters,
            &topics.events[0],
            &topics.state,
        ]
        .map(String::as_str);
        let described = self.describe(&names).await.inspect_err(|error| debug!("{error}"));
        let limits = described.iter().flatten().map(|topic| limit(topic, "max.message.bytes"));
        let sizes = &mut *self.sizes.lock();
        for (size, limit) in [
            &mut sizes.completions,
            &mut sizes.notices,
            &mut sizes.dead_letters,
            &mut sizes.events,
            &mut sizes.state,
        ]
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
        for size in
            [&mut sizes.completions, &mut sizes.notices, &mut sizes.dead_letters, &mut sizes.state]
        {
            *size = (*size / 2).max(4096).min(*size);
        }
    }

    /// Renews what [`Kafka::sure_retention`](crate::kafka::Kafka::sure_retention) says.
    pub async fn learn_retentions(&self) -> Result<(), BrokerError> {
        let events = self.event_topics();
        let names = Vec::from_iter(
            [&self.options.topics.completions].into_iter().chain(&events).map(String::as_str),
        );
        let described = self.describe(&names).await?;
        let sure =
            names.iter().map(|&name| name.to_owned()).zip(described.iter().map(sure_retention));
        *self.sure_retentions.lock() = sure.collect();
        Ok(())
    }

    /// Refuses a journal or a state topic that would drop old records. One that cannot be described passes.
    pub async fn require_compaction(&self) -> Result<(), BrokerError> {
        let names = [&self.options.topics.journal, &self.options.topics.state].map(String::as_str);
        let described =
            self.describe(&names).await.inspect_err(|error| debug!("{error}")).unwrap_or_default();
        for (name, topic) in names.iter().zip(&described) {
            if let Some(policy) =
                setting(topic, "cleanup.policy").filter(|policy| policy.trim() != "compact")
            {
                return Err(BrokerError::Misconfigured(format!(
                    "the topic {name} has cleanup.policy={policy}, so Kafka would delete what waiting activities \
                     need; set cleanup.policy to compact, and nothing else"
                )));
            }
        }
        Ok(())
    }
}
