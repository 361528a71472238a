//! Security settings that make no sense are refused, and no mistake gets a secret printed.

use super::certificates::Certificates;
use super::*;

#[test]
fn a_senseless_combination_is_refused_with_the_remedy() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    certificates.write("empty", "\n");
    certificates.write("damaged.key", "-----BEGIN PRIVATE KEY-----\nhunter2");
    let closed = ports::ClosedPort::new();
    for (flags, remedy) in [
        ("--kafka-password hunter2", "set kafka_security_protocol to sasl_ssl"),
        ("SSL --kafka-username me", "kafka_username would be unused"),
        ("SASL --kafka-username me", "needs kafka_password"),
        ("SASL --kafka-username me --kafka-password hunter2", "needs kafka_sasl_mechanism"),
        ("SASL --kafka-password hunter2 --kafka-password-file password", "both set"),
        ("SASL --kafka-password-file hunter2", "cannot read kafka_password_file"),
        ("SASL --kafka-password-file empty", "is empty"),
        ("--kafka-ca-file ca.pem", "set kafka_security_protocol to ssl"),
        ("SSL --kafka-ca-file client.key", "kafka_ca_file has no certificate"),
        ("SSL --kafka-cert-file client.pem", "kafka_cert_file and kafka_key_file go together"),
        ("SSL --kafka-key-password hunter2", "set kafka_key_file"),
        ("SSL --kafka-cert-file client.pem --kafka-key-file encrypted.key", "set kafka_key_pass"),
        ("--kafka-properties topic.acks=0", "topic.acks cannot be changed"),
        ("--kafka-properties sasl.password=hunter2", "use the setting kafka_password"),
        ("--kafka-properties sasl.pasword=hunter2", "sasl.pasword is unknown"),
        ("--kafka-properties ssl.keystore.password=hunter2", "would be unused"),
        ("--kafka-properties sasl.password:hunter2", "expected NAME=VALUE"),
        ("--kafka-pasword=hunter2", "--kafka-password"),
        ("--kafka-password two hunter2", "needs quotes"),
        ("--redis-username me", "set redis_password"),
        ("--redis redis://:hunter2@HOST --redis-password hunter2", "both have a password"),
        ("--redis redis://me:hunter2", "not a URL"),
        ("--redis-file password", "both set"),
        ("--redis-sentinel-password hunter2", "set redis_sentinel_master"),
        ("--redis-ca-file ca.pem", "rediss://"),
        ("REDISS --redis-key-file client.key", "go together"),
        ("REDISS --redis-cert-file client.pem --redis-key-file encrypted.key", "decrypt it"),
        ("REDISS --redis-cert-file client.pem --redis-key-file damaged.key", "damaged"),
    ] {
        let flags = flags
            .replace("SSL", "--kafka-security-protocol ssl")
            .replace("SASL", "--kafka-security-protocol sasl_ssl")
            .replace("REDISS", "--redis rediss://HOST")
            .replace("HOST", &closed.address().to_string());
        let mut serve = ns.serve(&flags.split(' ').collect::<Vec<_>>());
        assert_fails(serve.current_dir(certificates.path("")), 2, &[remedy]);
    }
}

#[test]
fn a_mistake_in_the_file_does_not_print_its_secret() {
    let ns = Namespace::new();
    let digits = "9876543210".repeat(3);
    for (line, named) in [
        ("kafka_password = hunter2", "line 1"),
        ("kafka_password = \"hunter2", "line 1"),
        (&format!("kafka_password = {digits}"), "line 1"),
        ("kafka_pasword = 'hunter2'", "did you mean kafka_password"),
        ("kafka_password = ['hunter2', 'hunter2']", "kafka_password"),
        ("kafka_password.file = 'hunter2'", "kafka_password"),
        ("kafka_properties.sasl.password = 'hunter2'", "use the setting kafka_password"),
        ("kafka_properties.ssl.key.pem = ['hunter2']", "as one string"),
    ] {
        let mut serve = ns.serve(&["--config", &ns.file("eventwait.toml", line)]);
        assert_fails(&mut serve, 2, &[named]);
        assert!(!String::from_utf8_lossy(&serve.output().unwrap().stderr).contains(&digits));
    }
}

#[test]
fn help_shows_no_secret_from_the_environment() {
    let mut help = process::eventwait();
    for name in
        "KAFKA_PASSWORD KAFKA_KEY_PASSWORD REDIS REDIS_PASSWORD REDIS_SENTINEL_PASSWORD".split(' ')
    {
        help.env(format!("EVENTWAIT_{name}"), MARK).env(format!("EVENTWAIT_{name}_FILE"), MARK);
    }
    help.env("EVENTWAIT_KAFKA_PROPERTIES", format!("ssl.keystore.password={MARK}"));

    let mut process = Process::spawn(help.args(["serve", "--help"]));

    assert_eq!(process.await_exit().code(), Some(0));
    assert!(process.stdout().contains("EVENTWAIT_KAFKA_PASSWORD"));
    assert_discreet(&process.output());
}
