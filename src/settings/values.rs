//! Every setting, once. Each is a flag, an `EVENTWAIT_*` variable and a key in the file.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, Command, ValueEnum, value_parser};

use super::parsers;
use super::registry::RegistrySettings;
use super::rules::RuleSettings;
use super::security::{KafkaSecurity, RedisSecurity};
use super::tokens::HttpTokens;
use crate::base::{Millis, Secret};
use crate::kafka::GroupProtocol;
use crate::wire::Trigger;
use crate::wire::sources::Sources;

#[derive(Args, Clone)]
pub struct Settings {
    /// Instances with the same namespace share the work; it begins topic, group and key names
    #[arg(long, env = "EVENTWAIT_NAMESPACE", default_value = "eventwait", value_name = "NAME", value_parser = parsers::kafka_name)]
    pub namespace: String,

    /// An XML file of event waits, or a directory of them, to load at start
    #[arg(long, env = "EVENTWAIT_DEFINITIONS", value_name = "PATH")]
    pub definitions: Option<PathBuf>,

    /// Where to answer HTTP
    #[arg(long, env = "EVENTWAIT_HTTP", default_value = "127.0.0.1:8080", value_name = "ADDR", value_parser = parsers::socket_address)]
    pub http: SocketAddr,

    /// How long start-up tries a server that does not answer
    #[arg(long, env = "EVENTWAIT_STARTUP_TIMEOUT", default_value = "30s", value_name = "DURATION")]
    pub startup_timeout: Millis,

    /// How long a stop may take to hand over
    #[arg(long, env = "EVENTWAIT_DRAIN_TIMEOUT", default_value = "20s", value_name = "DURATION")]
    pub drain_timeout: Millis,

    #[arg(
        long,
        env = "EVENTWAIT_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT",
        help = "How to write logs"
    )]
    pub log_format: LogFormat,

    /// The least level to log: error, warn, info or debug
    #[arg(long, env = "EVENTWAIT_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: String,

    /// An OTLP/HTTP collector to send a span for each wait to, such as http://localhost:4318
    #[arg(long, env = "EVENTWAIT_OTLP_ENDPOINT", value_name = "URL", value_parser = parsers::HttpUrl)]
    pub otlp_endpoint: Option<String>,

    /// The authorities to trust for that collector, as PEM [default: the system's]
    #[arg(long, env = "EVENTWAIT_OTLP_CA_FILE", value_name = "FILE")]
    pub otlp_ca_file: Option<PathBuf>,

    #[command(flatten)]
    pub(super) tokens: HttpTokens,

    #[command(flatten)]
    pub kafka: KafkaSettings,

    #[command(flatten)]
    pub kafka_security: KafkaSecurity,

    #[command(flatten)]
    pub registry: RegistrySettings,

    #[command(flatten)]
    pub redis: RedisSettings,

    #[command(flatten)]
    pub redis_security: RedisSecurity,

    #[command(flatten)]
    pub rules: RuleSettings,

    /// Only the file can give these.
    #[arg(skip)]
    pub(super) sources: Sources,

    #[arg(skip)]
    pub triggers: Vec<Trigger>,
}

/// A parser for the settings alone. Each argument's id is its key in the file.
pub fn command() -> Command {
    Settings::augment_args(Command::new("eventwait").no_binary_name(true))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaSettings {
    /// Brokers to start from
    #[arg(long, env = "EVENTWAIT_KAFKA", value_name = "HOST:PORT", value_delimiter = ',')]
    pub kafka: Vec<String>,

    /// Topics to read events from [default: NAMESPACE.events]
    #[arg(long, env = "EVENTWAIT_EVENT_TOPICS", value_name = "TOPIC", value_delimiter = ',', value_parser = parsers::kafka_name)]
    pub event_topics: Vec<String>,

    /// [default: NAMESPACE.commands]
    #[arg(long, env = "EVENTWAIT_COMMANDS_TOPIC", value_name = "TOPIC", value_parser = parsers::kafka_name)]
    pub commands_topic: Option<String>,

    /// [default: NAMESPACE.completions]
    #[arg(long, env = "EVENTWAIT_COMPLETIONS_TOPIC", value_name = "TOPIC", value_parser = parsers::kafka_name)]
    pub completions_topic: Option<String>,

    /// [default: NAMESPACE.notices]
    #[arg(long, env = "EVENTWAIT_NOTICES_TOPIC", value_name = "TOPIC", value_parser = parsers::kafka_name)]
    pub notices_topic: Option<String>,

    /// [default: NAMESPACE.dead-letters]
    #[arg(long, env = "EVENTWAIT_DEAD_LETTERS_TOPIC", value_name = "TOPIC", value_parser = parsers::kafka_name)]
    pub dead_letters_topic: Option<String>,

    /// Create the topics that are missing
    #[arg(long, env = "EVENTWAIT_CREATE_TOPICS", default_value = "true", value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub create_topics: bool,

    /// Partitions of each topic created
    #[arg(long, env = "EVENTWAIT_PARTITIONS", default_value = "8", value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub partitions: i32,

    /// Replicas of each topic created [default: the broker's]
    #[arg(long, env = "EVENTWAIT_REPLICATION_FACTOR", value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub replication_factor: Option<i32>,

    /// Retention of each topic created
    #[arg(long, env = "EVENTWAIT_RETENTION", default_value = "90d", value_name = "DURATION")]
    pub retention: Millis,

    /// Publish exactly once; false publishes at least once, for brokers without transactions
    #[arg(long, env = "EVENTWAIT_TRANSACTIONS", default_value = "true", value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub transactions: bool,

    /// How consumer groups share out partitions
    #[arg(
        long,
        env = "EVENTWAIT_GROUP_PROTOCOL",
        default_value = "classic",
        value_name = "PROTOCOL"
    )]
    pub group_protocol: GroupProtocol,

    /// How long a silent instance keeps its work, under the classic protocol
    #[arg(long, env = "EVENTWAIT_SESSION_TIMEOUT", default_value = "15s", value_name = "DURATION")]
    pub session_timeout: Millis,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Redis")]
pub struct RedisSettings {
    /// redis[s]://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…][/DB]: one server, cluster nodes or Sentinels
    #[arg(long, env = "EVENTWAIT_REDIS", value_name = "URL", hide_env_values = true)]
    pub redis: Option<Secret>,

    /// A file that holds that URL
    #[arg(long, env = "EVENTWAIT_REDIS_FILE", value_name = "FILE", hide_env_values = true)]
    pub redis_file: Option<PathBuf>,

    /// The name under which the Sentinels in --redis watch the primary
    #[arg(long, env = "EVENTWAIT_REDIS_SENTINEL_MASTER", value_name = "NAME")]
    pub redis_sentinel_master: Option<String>,

    /// The Sentinels' own password
    #[arg(
        long,
        env = "EVENTWAIT_REDIS_SENTINEL_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    pub redis_sentinel_password: Option<Secret>,

    /// A file that holds the Sentinels' password
    #[arg(
        long,
        env = "EVENTWAIT_REDIS_SENTINEL_PASSWORD_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    pub redis_sentinel_password_file: Option<PathBuf>,

    /// Wait for the replicas that are online before committing or publishing
    #[arg(long, env = "EVENTWAIT_REDIS_WAIT_FOR_REPLICAS", default_value = "true", value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub redis_wait_for_replicas: bool,

    /// Wait for the append-only file to be synced, too
    #[arg(long, env = "EVENTWAIT_REDIS_WAIT_FOR_AOF", default_value = "false", value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub redis_wait_for_aof: bool,

    /// Percentage of maxmemory above which registrations are refused
    #[arg(long, env = "EVENTWAIT_MEMORY_LIMIT", default_value = "85", value_name = "PERCENT", value_parser = value_parser!(u64).range(1..=100))]
    pub memory_limit: u64,

    /// Restore Redis from Kafka when it has lost writes, without waiting for `eventwait rebuild`
    #[arg(long, env = "EVENTWAIT_AUTO_REBUILD", default_value = "true", value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub auto_rebuild: bool,

    /// Shards of a new store; `eventwait rebuild --reshard` gives them to an existing one
    #[arg(long, env = "EVENTWAIT_SHARDS", default_value = "16", value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub shards: u16,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_manual_has_each_setting_with_its_default_and_no_other() {
        let rows = include_str!("../../docs/settings.md").lines().filter_map(|line| {
            let mut cells = line.strip_prefix("| `")?.split('|').map(|cell| cell.trim());
            let (key, default) = (cells.next()?.strip_suffix('`')?, cells.next()?);
            // A default in words is one that the flag's parser does not hold.
            let literal = default.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            Some((key.to_owned(), literal.map(str::to_owned)))
        });
        let command = super::command();
        let settings = command.get_arguments().map(|arg| {
            let key = arg.get_id().to_string();
            assert_eq!(arg.get_env().unwrap(), &*format!("EVENTWAIT_{}", key.to_uppercase()));
            (key, arg.get_default_values().first().map(|value| value.to_str().unwrap().to_owned()))
        });
        assert_eq!(rows.collect::<BTreeSet<_>>(), settings.collect());
    }
}
