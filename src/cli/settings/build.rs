//! Turning settings into the parts of a service.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use tracing::warn;

use super::Settings;
use super::secrets::secret;
use crate::cli::Failure;
use crate::curam::{self, Definition};
use crate::domain::{Limits, Millis};
use crate::kafka::{self, Cluster, Creation, Topics};
use crate::service::{Config, InstanceState, Service};
use crate::store::Connector;
use crate::store::redis::{self, RedisStore};

/// Kafka allows no other characters, and these are safe in a Redis key too.
pub fn kafka_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.is_empty() || name.len() > 200 || !name.chars().all(allowed) {
        return Err("use 1 to 200 letters, digits, dots, hyphens and underscores".to_owned());
    }
    Ok(name.to_owned())
}

pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses = text.trim().to_socket_addrs().into_iter().flatten();
    addresses
        .next()
        .ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:8080 or 0.0.0.0:8080".to_owned())
}

pub fn collector(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(text).ok().filter(|url| url.scheme() == "http" && url.password().is_none());
    url.map(String::from)
        .ok_or("expected http://HOST:PORT; for TLS or credentials, go through a local collector")
}

fn required(key: &str, example: &str) -> Failure {
    let variable = key.to_uppercase();
    Failure::Usage(format!(
        "say where {key} is: --{key} {example}, EVENTWAIT_{variable}, or {key} in the settings file"
    ))
}

impl Settings {
    /// What applies when nothing is given, whatever the variables say.
    pub fn defaults() -> Self {
        let command = super::layers::command().mut_args(|arg| arg.env(None));
        let matches = command.get_matches_from(Vec::<String>::new());
        clap::FromArgMatches::from_arg_matches(&matches).expect("every setting is optional")
    }

    pub fn topics(&self) -> Result<Topics, Failure> {
        let (given, mut topics) = (self.kafka.clone(), Topics::of(&self.namespace));
        if !given.event_topics.is_empty() {
            topics.events = given.event_topics;
        }
        self.add_source_topics(&mut topics)?;
        topics.commands = given.commands_topic.unwrap_or(topics.commands);
        topics.completions = given.completions_topic.unwrap_or(topics.completions);
        topics.notices = given.notices_topic.unwrap_or(topics.notices);
        topics.dead_letters = given.dead_letters_topic.unwrap_or(topics.dead_letters);
        let all: Vec<_> = topics.public().chain([&topics.relay, &topics.journal]).collect();
        match all.iter().enumerate().find(|(place, name)| all[..*place].contains(name)) {
            Some((_, name)) => Err(Failure::Usage(format!(
                "the topic {name} is named twice; give each use a topic of its own"
            ))),
            None => Ok(topics),
        }
    }

    pub fn kafka_options(&self) -> Result<kafka::KafkaOptions, Failure> {
        let brokers: Vec<_> =
            self.kafka.kafka.iter().map(|b| b.trim()).filter(|b| !b.is_empty()).collect();
        if brokers.is_empty() {
            return Err(required("kafka", "HOST:PORT"));
        }
        if brokers.iter().any(|broker| broker.contains('@')) {
            return Err(Failure::Usage(
                "the kafka setting takes HOST:PORT, without credentials".to_owned(),
            ));
        }
        if !(Millis::seconds(1)..=Millis::seconds(300)).contains(&self.kafka.session_timeout) {
            return Err(Failure::Usage("session_timeout must be from 1s to 5m".to_owned()));
        }
        Ok(kafka::KafkaOptions {
            brokers: brokers.join(","),
            namespace: self.namespace.clone(),
            topics: self.topics()?,
            transactions: self.kafka.transactions,
            group_protocol: self.kafka.group_protocol,
            session_timeout: self.kafka.session_timeout,
            properties: self.kafka_security.properties()?,
        })
    }

    pub fn redis_store(&self) -> Result<RedisStore, Failure> {
        let given = &self.redis;
        let url = secret("redis", &given.redis, &given.redis_file)?;
        let address = url.ok_or_else(|| required("redis", "redis://HOST:PORT"))?.expose().parse();
        let address = address
            .map_err(|why| Failure::Usage(format!("the redis setting is not a URL: {why}")))?;
        let sentinel_password = secret(
            "redis_sentinel_password",
            &given.redis_sentinel_password,
            &given.redis_sentinel_password_file,
        )?;
        if sentinel_password.is_some() && given.redis_sentinel_master.is_none() {
            return Err(Failure::Usage(
                "redis_sentinel_password would be unused; set redis_sentinel_master too".to_owned(),
            ));
        }
        Ok(RedisStore::new(redis::RedisOptions {
            address: self.redis_security.secure(address)?,
            namespace: self.namespace.clone(),
            sentinel_master: given.redis_sentinel_master.clone(),
            sentinel_password,
            wait_for_replicas: given.redis_wait_for_replicas,
            wait_for_aof: given.redis_wait_for_aof,
        }))
    }

    pub fn service(
        &self,
        kafka: kafka::KafkaOptions,
        connector: impl Connector + 'static,
    ) -> Result<Service, Failure> {
        let rules = self.rules.rules()?;
        let definitions =
            self.definitions.as_deref().map(|path| read_definitions(path, &rules.limits));
        let connector = Arc::new(connector);
        let clock = connector.clone();
        Ok(Service {
            state: InstanceState::new(Config {
                namespace: kafka.namespace.clone(),
                commands_topic: kafka.topics.commands.clone(),
                rules,
                sources: self.sources(),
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
            definitions: definitions.transpose()?.unwrap_or_default(),
            embedded: false,
            epoch: std::sync::OnceLock::new(),
        })
    }
}

fn read_definitions(path: &Path, limits: &Limits) -> anyhow::Result<Vec<Definition>> {
    let loaded = curam::load(path, limits);
    if loaded.has_errors() {
        let lines: Vec<_> = loaded.diagnostics.iter().map(ToString::to_string).collect();
        return Err(anyhow!("the definitions cannot be loaded:\n{}", lines.join("\n")));
    }
    loaded.diagnostics.iter().for_each(|warning| warn!("{warning}"));
    Ok(loaded.definitions)
}
