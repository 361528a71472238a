//! Where `scripts/test` says the shared servers, and the programs for private ones, are.

use rdkafka::ClientConfig;

pub fn kafka() -> String {
    variable("EVENTWAIT_TEST_KAFKA")
}

pub fn java_program() -> String {
    variable("EVENTWAIT_TEST_JAVA")
}

pub fn kafka_classpath() -> String {
    variable("EVENTWAIT_TEST_KAFKA_CLASSPATH")
}

pub fn redis() -> String {
    variable("EVENTWAIT_TEST_REDIS")
}

pub fn redis_program() -> String {
    variable("EVENTWAIT_TEST_REDIS_SERVER")
}

pub fn redis_8_program() -> String {
    variable("EVENTWAIT_TEST_REDIS_8_SERVER")
}

pub fn valkey_program() -> String {
    variable("EVENTWAIT_TEST_VALKEY_SERVER")
}

pub fn registry_jar() -> String {
    variable("EVENTWAIT_TEST_REGISTRY_JAR")
}

pub fn chromedriver() -> String {
    variable("EVENTWAIT_TEST_CHROMEDRIVER")
}

/// The settings that every Kafka client of the tests starts from.
pub fn client_config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("client.id", "eventwait-tests");
    config
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!(
            "{name} is not set, and this test needs real servers. Run `scripts/test`, \
             or `eval \"$(scripts/test up)\"` and then `cargo test`."
        )
    })
}
