//! Kafka over TLS and SASL, with the manual's ACLs and no others.
//!
//! A broker is slow to start, so the cases share one, each in a thread that bears its name.

use std::process::Command;

use super::certificates::Certificates;
use super::kafka_acls::{Needs, grant};
use super::secured_redis::{SecuredRedis, log_in};
use super::*;
use crate::support::http_server::HttpServer;
use crate::support::private_kafka::{Extras, PrivateKafka};

struct Broker {
    kafka: PrivateKafka,
    certificates: Certificates,
}

#[test]
fn on_a_broker_with_tls_sasl_and_acls() {
    macro_rules! named {
        ($($case:ident),*) => { [$((stringify!($case), $case as fn(&Broker))),*] };
    }
    let cases = named![
        it_serves_over_tls,
        without_a_ca_file_the_systems_authorities_are_trusted,
        the_wrong_protocol_for_a_port_is_explained,
        it_serves_and_rebuilds_over_scram_sha_512,
        it_serves_over_scram_sha_256_without_tls,
        it_serves_over_oauth_for_longer_than_its_tokens_last,
        refused_client_credentials_and_tokens_end_start_up_at_once,
        it_serves_over_sasl_plain_with_the_newer_group_protocol,
        it_serves_over_mutual_tls_with_an_encrypted_key,
        wrong_credentials_and_missing_acls_end_start_up_at_once,
        certificates_that_are_not_accepted_end_start_up_at_once
    ];
    let broker = &Broker::start();
    let fails = |&(name, case): &(&str, fn(&Broker))| {
        let thread = std::thread::Builder::new().name(name.to_owned());
        std::thread::scope(|scope| {
            thread.spawn_scoped(scope, || case(broker)).unwrap().join().is_err()
        })
    };

    let failed: Vec<_> = cases.into_iter().filter(fails).map(|(name, _)| name).collect();

    assert_eq!(failed, [""; 0]);
}

impl Broker {
    fn start() -> Self {
        let certificates = Certificates::new();
        let identity = certificates.read("server.key") + &certificates.read("server.pem");
        let (keystore, ca) =
            (certificates.write("both.pem", &identity), certificates.path("ca.pem"));
        let security = "org.apache.kafka.common.security";
        let scram = format!("sasl.jaas.config={security}.scram.ScramLoginModule required;");
        // Those who do not log in are the tests themselves, and the broker. Handshakes can keep it
        // too busy for its heartbeats.
        let properties = format!(
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
             broker.session.timeout.ms=60000\nbroker.heartbeat.interval.ms=2000\n\
             super.users=User:ANONYMOUS\n\
             ssl.keystore.type=PEM\nssl.keystore.location={keystore}\n\
             ssl.truststore.type=PEM\nssl.truststore.location={ca}\n\
             listener.name.mutual.ssl.client.auth=required\n\
             listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512\n\
             listener.name.sasl.scram-sha-512.{scram}\n\
             listener.name.sasl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required \
             user_plain=\"{PASSWORD}\";\n\
             listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER\n\
             listener.name.oauth.oauthbearer.connections.max.reauth.ms=3600000\n\
             listener.name.oauth.oauthbearer.sasl.jaas.config=\
             {security}.oauthbearer.OAuthBearerLoginModule required \
             unsecuredLoginStringClaim_sub=\"broker\" unsecuredValidatorRequiredScope=\"kafka\";\n\
             listener.name.clear.sasl.enabled.mechanisms=SCRAM-SHA-256\n\
             listener.name.clear.scram-sha-256.{scram}\n"
        );
        let listeners = [
            ("TLS", "SSL"),
            ("MUTUAL", "SSL"),
            ("SASL", "SASL_SSL"),
            ("CLEAR", "SASL_PLAINTEXT"),
            ("OAUTH", "SASL_SSL"),
        ];
        let users = [256, 512].map(|bits| {
            format!("--add-scram=SCRAM-SHA-{bits}=[name=scram{bits},password=\"{PASSWORD}\"]")
        });
        let extras =
            Extras { listeners: &listeners, properties: &properties, format_options: &users };
        Self { kafka: PrivateKafka::single_with(&extras), certificates }
    }

    /// A namespace in which `user` may do what the manual lists for `serve`.
    fn case(&self, user: Option<&str>) -> SecuredNamespace<'_> {
        let ns = Namespace::on(&self.kafka.address(), &format!("t{:016x}", fastrand::u64(..)));
        if let Some(user) = user {
            grant(&self.kafka.address(), user, &ns.name, Needs::Serve);
        }
        SecuredNamespace {
            broker: self,
            redis: SecuredRedis::start(&ns, &self.certificates, &[]),
            ns,
        }
    }
}

struct SecuredNamespace<'a> {
    broker: &'a Broker,
    ns: Namespace,
    redis: SecuredRedis,
}

impl SecuredNamespace<'_> {
    fn serve(&self, listener: &str, protocol: &str) -> Command {
        let Broker { kafka, certificates } = self.broker;
        let mut command =
            self.ns.serve(&["--kafka", kafka.listener(listener), "--redis", &self.redis.url()]);
        log_in(&mut command, &self.ns, certificates);
        command.args(["--kafka-security-protocol", protocol]);
        if protocol.to_lowercase().ends_with("ssl") {
            command.env("EVENTWAIT_KAFKA_CA_FILE", certificates.path("ca.pem"));
        }
        command.env("EVENTWAIT_KAFKA_PROPERTIES", "debug=security,conf,client.rack=west");
        command
    }

    fn sasl(&self, mechanism: &str, user: &str, password: &str) -> Command {
        let mut command = self.serve("SASL", "SASL_SSL");
        command.args(["--kafka-sasl-mechanism", mechanism, "--kafka-username", user]);
        command.args(["--kafka-password", password]);
        command
    }

    fn oauth(&self, tokens: &HttpServer, secret: &str, scope: &str) -> Command {
        let mut command = self.serve("OAUTH", "sasl_ssl");
        command.args(["--kafka-sasl-mechanism", "OAUTHBEARER", "--kafka-oauth-scope", scope]);
        command.args(["--kafka-username", token_server::CLIENT, "--kafka-password", secret]);
        command.args([
            "--kafka-oauth-token-url",
            &tokens.url,
            "--kafka-oauth-extensions",
            "pool=a",
        ]);
        command.args(["--kafka-oauth-ca-file", &self.broker.certificates.path("ca.pem")]);
        command
    }

    fn mutual(&self, certificate: &str, key: &str) -> Command {
        let mut command = self.serve("MUTUAL", "ssl");
        command.args(["--kafka-cert-file", &self.broker.certificates.path(certificate)]);
        command.args(["--kafka-key-file", &self.broker.certificates.path(key)]);
        command
    }
}

fn it_serves_and_rebuilds_over_scram_sha_512(broker: &Broker) {
    let case = broker.case(Some("scram512"));
    let mut serve = case.sasl("SCRAM-SHA-512", "scram512", PASSWORD);
    assert_serves(&case.ns, &mut serve).stop();
    case.redis.run::<()>(&["FLUSHALL"]);
    grant(&broker.kafka.address(), "scram512", &case.ns.name, Needs::Rebuild);

    let mut rebuild = process::eventwait();
    rebuild.arg("rebuild").args(serve.get_args().skip(1));
    rebuild.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut rebuild = Process::spawn(&mut rebuild);

    assert_eq!(rebuild.await_exit().code(), Some(0));
    assert_discreet(&rebuild.output());
    let _instance = Instance::start(&mut serve);
    case.ns.raise("Pay/Done/2");
    case.ns.satisfied("waiting");
    case.redis.assert_sufficed(&case.ns);
}

fn it_serves_over_scram_sha_256_without_tls(broker: &Broker) {
    let case = broker.case(Some("scram256"));
    let mut serve = case.serve("CLEAR", "sasl_plaintext");
    serve.args(["--kafka-sasl-mechanism", "scram-sha-256", "--kafka-username", "scram256"]);
    assert_serves(&case.ns, serve.env("EVENTWAIT_KAFKA_PASSWORD", PASSWORD));
}

/// The broker ends each session when its token expires.
fn it_serves_over_oauth_for_longer_than_its_tokens_last(broker: &Broker) {
    let (case, tokens) =
        (broker.case(Some(token_server::CLIENT)), token_server::start(&broker.certificates));
    let instance = assert_serves(&case.ns, &mut case.oauth(&tokens, PASSWORD, "kafka"));
    let issued = tokens.requests().len();
    wait::until("those tokens to expire", || tokens.requests().len() >= issued + 3);

    // A dead letter comes from a producer that has been idle meanwhile.
    case.ns.dead_letter(&case.ns.send(Record::raw("events", "not JSON")));
    case.ns.raise("Pay/Done/2");
    case.ns.satisfied("waiting");
    let log = instance.process.output();
    // Each token begins with this.
    assert!(!log.contains("invalid_token") && !log.contains("eyJhbGci"), "{log}");
}

fn refused_client_credentials_and_tokens_end_start_up_at_once(broker: &Broker) {
    let (case, tokens) = (broker.case(None), token_server::start(&broker.certificates));
    assert_gives_up_at_once(
        &mut case.oauth(&tokens, WRONG, "kafka"),
        &["invalid_client", "kafka_password"],
    );
    assert_gives_up_at_once(
        &mut case.oauth(&tokens, PASSWORD, "other"),
        &["the broker refused the token"],
    );
}

fn it_serves_over_sasl_plain_with_the_newer_group_protocol(broker: &Broker) {
    let case = broker.case(Some("plain"));
    let mut serve = case.sasl("plain", "plain", PASSWORD);
    assert_serves(&case.ns, serve.args(["--group-protocol", "consumer"]));
}

fn it_serves_over_mutual_tls_with_an_encrypted_key(broker: &Broker) {
    let case = broker.case(Some("CN=client"));
    let mut serve = case.mutual("client.pem", "encrypted.key");
    serve.args(["--kafka-key-password-file", &broker.certificates.path("password")]);
    assert_serves(&case.ns, &mut serve);
}

fn it_serves_over_tls(broker: &Broker) {
    let case = broker.case(None);
    assert_serves(&case.ns, &mut case.serve("TLS", "ssl"));
}

fn without_a_ca_file_the_systems_authorities_are_trusted(broker: &Broker) {
    let case = broker.case(None);
    let serve = || {
        let mut command = case.serve("TLS", "ssl");
        for name in ["EVENTWAIT_KAFKA_CA_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR"] {
            command.env_remove(name);
        }
        command
    };
    let [ca, stranger] = ["ca.pem", "stranger.pem"].map(|name| broker.certificates.path(name));

    // A test cannot add to the system's own files, so it sees only that they are looked for. The
    // system's OpenSSL knows where they are, and needs no such search.
    let mut untrusting = Process::spawn(serve().env("EVENTWAIT_LOG_LEVEL", "debug"));
    assert_eq!(untrusting.await_exit().code(), Some(1));
    assert!(untrusting.stderr().contains("not trusted"));
    assert_eq!(untrusting.stderr().contains("CACERTS"), cfg!(feature = "vendored-openssl"));

    assert_gives_up_at_once(
        serve().env("SSL_CERT_FILE", &ca).args(["--kafka-ca-file", &stranger]),
        &["not trusted"],
    );
    let pem = format!("ssl.ca.pem={}", broker.certificates.read("ca.pem"));
    Instance::start(serve().args(["--kafka-properties", &pem])).stop();
    Instance::start(serve().env("SSL_CERT_FILE", &ca));
}

fn wrong_credentials_and_missing_acls_end_start_up_at_once(broker: &Broker) {
    let case = broker.case(None);
    for (mechanism, user, password, remedy) in [
        ("PLAIN", "plain", WRONG, "refused the credentials"),
        ("SCRAM-SHA-512", "nobody", PASSWORD, "refused the credentials"),
        ("SCRAM-SHA-512", "scram512", WRONG, "refused the credentials"),
        ("SCRAM-SHA-256", "scram256", PASSWORD, "one that the broker supports"),
        ("PLAIN", "plain", PASSWORD, "grant the ACLs in docs/security.md"),
    ] {
        assert_gives_up_at_once(&mut case.sasl(mechanism, user, password), &[remedy]);
    }
}

fn certificates_that_are_not_accepted_end_start_up_at_once(broker: &Broker) {
    let case = broker.case(None);
    let stranger = broker.certificates.path("stranger.pem");
    assert_gives_up_at_once(
        case.serve("TLS", "ssl").args(["--kafka-ca-file", &stranger]),
        &["not trusted", "kafka_ca_file"],
    );
    assert_gives_up_at_once(
        case.mutual("client.pem", "encrypted.key").args(["--kafka-key-password", WRONG]),
        &["kafka_key_password"],
    );
    for mut serve in [case.serve("MUTUAL", "ssl"), case.mutual("stranger.pem", "stranger.key")] {
        assert_gives_up_at_once(&mut serve, &["client certificate", "kafka_cert_file"]);
    }
}

fn the_wrong_protocol_for_a_port_is_explained(broker: &Broker) {
    let case = broker.case(None);
    for (listener, protocol, remedy) in [
        ("TLS", "plaintext", "kafka_security_protocol matches"),
        ("CLEAR", "ssl", "kafka_security_protocol matches"),
        ("SASL", "ssl", "set kafka_security_protocol to sasl_ssl"),
    ] {
        assert_gives_up(&mut case.serve(listener, protocol), &[remedy]);
    }
}
