//! The librdkafka settings that users choose, and those that they may not.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::base::Secret;

/// What the guarantees rest on, under every name that librdkafka has for it.
const RESERVED: [(&str, &str); 8] = [
    ("aborted records must stay unread", "isolation.level"),
    (
        "an offset may be committed only once its record is applied, and never reset",
        "enable.auto.commit auto.commit.enable auto.commit.interval.ms enable.auto.offset.store \
         auto.offset.reset offset.store.method offset.store.path offset.store.sync.interval.ms",
    ),
    (
        "each message must be written once, in order, and be known to have arrived",
        "enable.idempotence enable.gapless.guarantee acks request.required.acks retries \
         message.send.max.retries max.in.flight max.in.flight.requests.per.connection \
         queuing.strategy delivery.report.only.error",
    ),
    (
        "the service runs its own transactions",
        "transactional.id transaction.timeout.ms message.timeout.ms delivery.timeout.ms",
    ),
    (
        "the consumer groups decide which instance may publish",
        "group.instance.id group.protocol.type group.remote.assignor partition.assignment.strategy",
    ),
    ("one key must always go to one partition", "partitioner"),
    ("sizes follow each topic's max.message.bytes", "message.max.bytes batch.size"),
    (
        "the service must see every topic, and what happens on it",
        "enable.partition.eof topic.blacklist enabled_events",
    ),
];

/// Properties that have a setting of their own, which is checked against the others.
const SETTINGS: [(&str, &str); 13] = [
    ("kafka", "bootstrap.servers metadata.broker.list"),
    ("namespace", "group.id"),
    ("group_protocol", "group.protocol"),
    ("session_timeout", "session.timeout.ms"),
    ("create_topics", "allow.auto.create.topics"),
    ("kafka_security_protocol", "security.protocol"),
    ("kafka_sasl_mechanism", "sasl.mechanism sasl.mechanisms"),
    ("kafka_username", "sasl.username"),
    ("kafka_password", "sasl.password"),
    ("kafka_ca_file", "ssl.ca.location"),
    ("kafka_cert_file", "ssl.certificate.location"),
    ("kafka_key_file", "ssl.key.location"),
    ("kafka_key_password", "ssl.key.password"),
];

/// A client's settings are applied in no order, so only the same spelling replaces a value.
const ALIASES: [(&str, &str); 3] = [
    ("queue.buffering.max.ms", "linger.ms"),
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
];

/// Given to every client, over its defaults. Any value may be a password or a key.
#[derive(Clone, Debug, Default)]
pub struct Properties(BTreeMap<String, Secret>);

impl Properties {
    /// Sets a property on behalf of the setting that stands for it.
    pub fn set(&mut self, name: &str, value: impl Into<Secret>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Has librdkafka search the usual places for the system's authorities, unless the user has
    /// said where they are. It would otherwise trust only those that OpenSSL was built to find.
    pub fn probe_for_authorities(&mut self, is_set: impl Fn(&str) -> bool) {
        // A search would take the place of OpenSSL's own variables.
        let is_given = self.0.keys().any(|name| name.starts_with("ssl.ca."))
            || ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().any(is_set);
        if !is_given {
            self.set("ssl.ca.location", "probe");
        }
    }

    /// Takes a user's `name=value`, and gives the name. The error never has the value.
    pub fn pass_through<'a>(&mut self, pair: &'a Secret) -> Result<&'a str, String> {
        // What does not look like a name may be a value that was put in the wrong place.
        let (name, value) = Self::split(pair.expose())
            .ok_or("expected NAME=VALUE with a name of librdkafka's, such as client.rack=west")?;
        // librdkafka takes a topic's properties with or without this prefix.
        let bare = name.strip_prefix("topic.").unwrap_or(name);
        let lists =
            |(_, names): &&(&str, &str)| names.split(' ').any(|one| one == name || one == bare);
        if let Some((reason, _)) = RESERVED.iter().find(lists) {
            return Err(format!("{name} cannot be changed, because {reason}; leave it out"));
        }
        if let Some((setting, _)) = SETTINGS.iter().find(lists) {
            return Err(format!("{name} cannot be set here; use the setting {setting}"));
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => {}
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
                return Err(format!(
                    "{name} is unknown; the names are those in librdkafka's CONFIGURATION.md, \
                     which differ from the Java client's"
                ));
            }
            Err(_) => {
                return Err(format!(
                    "{name} cannot have that value, or needs a feature that is not built in; see \
                     librdkafka's CONFIGURATION.md"
                ));
            }
        }
        self.set(ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |a| a.1), value);
        Ok(name)
    }

    /// The name and value, if `text` begins with what could be a property's name and `=`.
    pub fn split(text: &str) -> Option<(&str, &str)> {
        let (name, value) = text.split_once('=')?;
        let name = name.trim();
        let dotted = name.contains('.') && name.chars().all(|c| matches!(c, 'a'..='z' | '.' | '_'));
        let words = ["acks", "debug", "enabled_events", "log_level", "partitioner", "retries"];
        (dotted || words.contains(&name)).then_some((name, value.trim()))
    }

    pub(in crate::kafka) fn over(&self, defaults: &ClientConfig) -> ClientConfig {
        let mut config = defaults.clone();
        for (name, value) in &self.0 {
            config.set(name, value.expose());
        }
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(pair: &str) -> String {
        Properties::default().pass_through(&pair.into()).unwrap_err()
    }

    #[test]
    fn a_property_replaces_a_default_under_either_of_its_names() {
        for pair in ["linger.ms=7", " queue.buffering.max.ms = 7"] {
            let mut properties = Properties::default();
            properties.pass_through(&pair.into()).unwrap();
            let config = properties.over(ClientConfig::new().set("linger.ms", "1"));
            assert_eq!(config.config_map(), [("linger.ms", "7")].into());
        }
    }

    #[test]
    fn every_listed_name_is_librdkafkas_and_is_refused_with_or_without_the_topic_prefix() {
        for (why, names) in RESERVED.iter().chain(&SETTINGS) {
            for name in names.split(' ') {
                let set = ClientConfig::new().set(name, "1").create_native_config();
                let unknown = RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN;
                assert!(!matches!(set, Err(KafkaError::ClientConfig(r, ..)) if r == unknown));
                for name in [name.to_owned(), format!("topic.{name}")] {
                    let said = refusal(&format!("{name}=1"));
                    assert!(said.starts_with(&name) && said.contains(why), "{said}");
                }
            }
        }
    }

    #[test]
    fn authorities_are_searched_for_only_if_the_user_names_none() {
        for (property, variable, location) in [
            ("client.rack", "HOME", Some("probe")),
            ("ssl.ca.location", "HOME", Some("mine")),
            ("ssl.ca.pem", "HOME", None),
            ("client.rack", "SSL_CERT_FILE", None),
            ("client.rack", "SSL_CERT_DIR", None),
        ] {
            let mut properties = Properties::default();
            properties.set(property, "mine");
            properties.probe_for_authorities(|name| name == variable);
            let config = properties.over(&ClientConfig::new());
            assert_eq!(config.get("ssl.ca.location"), location, "{property}, {variable}");
        }
    }

    #[test]
    fn no_refusal_shows_a_value() {
        for pair in ["hunter2", "hunter2==", "a.b:hunter2=", "a.b=hunter2", "linger.ms=hunter2"] {
            assert!(!refusal(pair).contains("hunter2"), "{pair}");
        }
    }
}
