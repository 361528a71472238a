//! Turning settings into the parts of a service.

use std::sync::Arc;

use tracing::warn;

use super::error::SettingsError;
use super::secrets::{secret, verifier};
use super::values::Settings;
use crate::base::{Millis, Secret, Timestamp};
use crate::curam::{self, Definition};
use crate::http::Access;
use crate::kafka::{self, Cluster, Creation, Topics};
use crate::rules::Limits;
use crate::service::{Config, InstanceState, OutcomeSettings, SchemaCache, Service};
use crate::store::Connector;
use crate::store::memory::MemoryStore;
use crate::store::redis::{self, RedisStore};
use crate::wire::sources::{Decoder, Format, Sources};

fn required(key: &str, example: &str) -> SettingsError {
    let variable = key.to_uppercase();
    SettingsError::Invalid(format!(
        "say where {key} is: --{key} {example}, EVENTWAIT_{variable}, or {key} in the settings file"
    ))
}

impl Settings {
    pub fn topics(&self) -> Result<Topics, SettingsError> {
        let (given, mut topics) = (self.kafka.clone(), Topics::of(&self.namespace));
        if !given.event_topics.is_empty() {
            topics.events = given.event_topics;
        }
        self.add_source_topics(&mut topics)?;
        topics.commands = given.commands_topic.unwrap_or(topics.commands);
        topics.completions = given.completions_topic.unwrap_or(topics.completions);
        topics.notices = given.notices_topic.unwrap_or(topics.notices);
        topics.dead_letters = given.dead_letters_topic.unwrap_or(topics.dead_letters);
        let all: Vec<_> = topics.all().collect();
        match all.iter().enumerate().find(|(place, name)| all[..*place].contains(name)) {
            Some((_, name)) => Err(SettingsError::Invalid(format!(
                "the topic {name} is named twice; give each use a topic of its own"
            ))),
            None => Ok(topics),
        }
    }

    /// The topics of `event_topics`, or the default one.
    fn plain_topics(&self) -> Vec<String> {
        match &self.kafka.event_topics[..] {
            [] => Topics::of(&self.namespace).events,
            given => given.to_vec(),
        }
    }

    /// The sources of the file, and the plain topics, which are named so that no pattern applies.
    pub fn sources(&self) -> Sources {
        let registry = self.registry.url();
        let mut sources =
            Sources { by_subject: registry.is_some(), registry, ..self.sources.clone() };
        sources.named.extend(self.plain_topics().into_iter().map(|name| (name, Decoder::AUTO)));
        sources
    }

    /// Those that decide what a record does, for the commands that work offline.
    pub fn outcome_settings(&self) -> Result<OutcomeSettings, SettingsError> {
        let (rules, sources, triggers) =
            (self.rules.rules()?, self.sources(), self.triggers.clone());
        Ok(OutcomeSettings { rules, sources, triggers })
    }

    fn add_source_topics(&self, topics: &mut Topics) -> Result<(), SettingsError> {
        for (name, decoder) in &self.sources.named {
            if !topics.events.contains(name) {
                topics.events.push(name.clone());
            } else if decoder.format != Format::Auto || decoder.schema.is_some() {
                return Err(SettingsError::Invalid(format!(
                    "a source gives the topic {name} a format or a schema, but as one of event_topics it takes \
                     native events; set event_topics to other topics"
                )));
            }
        }
        topics.patterns =
            self.sources.patterns.iter().map(|(pattern, _)| pattern.regex().clone()).collect();
        Ok(())
    }

    pub fn access(&self) -> Result<Access, SettingsError> {
        let signed = self.sources.decoders().filter_map(|decoder| decoder.signature.as_ref());
        let verifiers = signed.map(|setting| Ok((setting.clone(), verifier(setting)?)));
        Ok(Access {
            verifiers: verifiers.collect::<Result<_, SettingsError>>()?,
            ..self.tokens.access(self.http)?
        })
    }

    /// Refuses what `serve` would before it connects. A server that is not named is no error
    /// here: what `serve` would say of it is returned.
    pub fn check(&self) -> Result<Vec<SettingsError>, SettingsError> {
        let (brokers, mut missing) = (self.brokers(), Vec::new());
        let kafka = self.kafka_options_at(brokers.as_deref().unwrap_or_default())?;
        missing.extend(brokers.err());
        match (self.redis_store(), self.redis.redis.is_some() || self.redis.redis_file.is_some()) {
            (Ok(_), _) => {}
            (Err(error), true) => return Err(error),
            (Err(error), false) => {
                self.sentinel_password()?;
                missing.push(error);
            }
        }
        self.service(kafka, MemoryStore::new(|| Timestamp::MIN))?;
        self.spans()?;
        self.access()?;
        Ok(missing)
    }

    fn brokers(&self) -> Result<Vec<&str>, SettingsError> {
        let brokers: Vec<_> =
            self.kafka.kafka.iter().map(|b| b.trim()).filter(|b| !b.is_empty()).collect();
        if brokers.is_empty() { Err(required("kafka", "HOST:PORT")) } else { Ok(brokers) }
    }

    pub fn kafka_options(&self) -> Result<kafka::KafkaOptions, SettingsError> {
        self.kafka_options_at(&self.brokers()?)
    }

    fn kafka_options_at(&self, brokers: &[&str]) -> Result<kafka::KafkaOptions, SettingsError> {
        if brokers.iter().any(|broker| broker.contains('@')) {
            return Err(SettingsError::Invalid(
                "the kafka setting takes HOST:PORT, without credentials".to_owned(),
            ));
        }
        if !(Millis::seconds(1)..=Millis::seconds(300)).contains(&self.kafka.session_timeout) {
            return Err(SettingsError::Invalid("session_timeout must be from 1s to 5m".to_owned()));
        }
        Ok(kafka::KafkaOptions {
            brokers: brokers.join(","),
            namespace: self.namespace.clone(),
            topics: self.topics()?,
            transactions: self.kafka.transactions,
            group_protocol: self.kafka.group_protocol,
            session_timeout: self.kafka.session_timeout,
            properties: self.kafka_security.properties()?,
            sign_in: self.kafka_security.sign_in(brokers)?,
        })
    }

    pub fn redis_store(&self) -> Result<RedisStore, SettingsError> {
        let given = &self.redis;
        let url = secret("redis", &given.redis, &given.redis_file)?;
        let address = url.ok_or_else(|| required("redis", "redis://HOST:PORT"))?.expose().parse();
        let address = address.map_err(|why| {
            SettingsError::Invalid(format!("the redis setting is not a URL: {why}"))
        })?;
        let sentinel_password = self.sentinel_password()?;
        Ok(RedisStore::new(redis::RedisOptions {
            address: self.redis_security.secure(address)?,
            namespace: self.namespace.clone(),
            sentinel_master: given.redis_sentinel_master.clone(),
            sentinel_password,
            wait_for_replicas: given.redis_wait_for_replicas,
            wait_for_aof: given.redis_wait_for_aof,
        }))
    }

    fn sentinel_password(&self) -> Result<Option<Secret>, SettingsError> {
        let given = &self.redis;
        let sentinel_password = secret(
            "redis_sentinel_password",
            &given.redis_sentinel_password,
            &given.redis_sentinel_password_file,
        )?;
        if sentinel_password.is_some() && given.redis_sentinel_master.is_none() {
            return Err(SettingsError::Invalid(
                "redis_sentinel_password would be unused; set redis_sentinel_master too".to_owned(),
            ));
        }
        Ok(sentinel_password)
    }

    pub fn service(
        &self,
        kafka: kafka::KafkaOptions,
        connector: impl Connector + 'static,
    ) -> Result<Service, SettingsError> {
        let rules = self.rules.rules()?;
        let definitions = self.read_definitions(&rules.limits)?;
        let connector = Arc::new(connector);
        let clock = connector.clone();
        Ok(Service {
            state: InstanceState::new(Config {
                namespace: kafka.namespace.clone(),
                commands_topic: kafka.topics.commands.clone(),
                rules,
                sources: self.sources(),
                triggers: self.triggers.clone(),
                schemas: Arc::new(SchemaCache {
                    registry: self.registry.registry()?,
                    ..SchemaCache::default()
                }),
                memory_limit: self.redis.memory_limit,
                batching: Default::default(),
            }),
            kafka: Cluster::new(kafka, move || clock.now()),
            connector,
            creation: Creation {
                enabled: self.kafka.create_topics,
                partitions: self.kafka.partitions,
                replication_factor: self.kafka.replication_factor.unwrap_or(-1),
                retention: self.kafka.retention,
            },
            shards: self.redis.shards,
            definitions,
            auto_rebuild: self.redis.auto_rebuild,
            embedded: false,
            epoch: std::sync::OnceLock::new(),
        })
    }

    pub fn read_definitions(&self, limits: &Limits) -> Result<Vec<Definition>, SettingsError> {
        let Some(path) = &self.definitions else { return Ok(Vec::new()) };
        let loaded = curam::load(path, limits);
        if loaded.has_errors() {
            let lines: Vec<_> = loaded.diagnostics.iter().map(ToString::to_string).collect();
            return Err(SettingsError::Definitions(lines.join("\n")));
        }
        loaded.diagnostics.iter().for_each(|warning| warn!("{warning}"));
        Ok(loaded.definitions)
    }
}
