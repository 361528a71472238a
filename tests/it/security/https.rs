//! A schema registry, a collector and the API itself, over TLS.

use super::certificates::Certificates;
use super::*;
use crate::support::http_server::HttpServer;

#[test]
fn the_registry_and_the_collector_are_reached_over_mutual_tls() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let registry = HttpServer::start(certificates.server_config(true), |_| avro::event_schema());
    let collector =
        HttpServer::start(certificates.server_config(true), |_| Some((200, String::new())));
    let [ca, cert, key] =
        ["ca.pem", "client.pem", "client.key"].map(|name| certificates.path(name));
    let mut serve =
        ns.serve(&["--schema-registry", &registry.url, "--otlp-endpoint", &collector.url]);
    serve.args(["--schema-registry-username", "me", "--schema-registry-password", WRONG]);
    serve.args(["--schema-registry-ca-file", &ca, "--otlp-ca-file", &ca]);
    serve.args(["--schema-registry-cert-file", &cert, "--schema-registry-key-file", &key]);
    serve
        .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &cert)
        .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key);
    let instance = Instance::start(
        serve.env("OTEL_BSP_SCHEDULE_DELAY", "10").env("EVENTWAIT_LOG_LEVEL", "trace"),
    );

    ns.command(register("traced", &["A/B/1"]));
    ns.send(Record::raw("events", avro::framed(1, &avro::strings(&["A", "B", "1", "ok"]))));

    ns.satisfied("traced");
    let basic = "bWU6aHVudGVyMi13cm9uZw==";
    assert_eq!(registry.requests()[0].header("authorization"), Some(&*format!("Basic {basic}")));
    let export = wait::until_some("an export", || collector.requests().pop());
    assert!(String::from_utf8_lossy(&export.body).contains("traced"));
    assert_discreet(&instance.process.output().replace(basic, MARK));
}

#[test]
fn a_registry_or_a_collector_that_is_not_trusted_gets_nothing() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let server = HttpServer::start(certificates.server_config(false), |_| avro::event_schema());
    let mut serve = ns.serve(&["--schema-registry", &server.url, "--otlp-endpoint", &server.url]);
    serve.args(["--schema-registry-token", WRONG]).env("OTEL_BSP_SCHEDULE_DELAY", "10");
    let instance = Instance::start(&mut serve);

    ns.command(register("traced", &[]));
    instance.await_log(&["spans cannot be exported"]);
    ns.send(Record::raw("events", avro::framed(1, b"")));
    instance.await_log(&["the schema registry", "certificate", "schema_registry_ca_file"]);
    assert!(server.requests().is_empty());
}

#[test]
fn the_command_line_reaches_an_api_behind_tls() {
    let certificates = Certificates::new();
    let page = || Some((200, json!({"activities": []}).to_string()));
    let api = HttpServer::start(certificates.server_config(false), move |_| page());
    let mut list = process::eventwait();
    list.args(["activity", "list", "--json", "--url", &api.url]);
    let output = list.env("SSL_CERT_FILE", certificates.path("ca.pem")).output().unwrap();
    assert!(output.status.success() && api.requests().len() == 1, "{output:?}");
}

#[test]
fn settings_for_a_registry_or_for_tokens_that_cannot_work_are_refused() {
    let sasl = "--kafka-security-protocol sasl_ssl --kafka-sasl-mechanism";
    for (flags, cause) in [
        (format!("--schema-registry-token {WRONG}"), "set schema_registry"),
        (
            "--schema-registry http://r --schema-registry-username me".to_owned(),
            "schema_registry_password",
        ),
        ("--schema-registry http://r --schema-registry-ca-file ca.pem".to_owned(), "https://"),
        (format!("--schema-registry http://me:{WRONG}@r"), "without credentials"),
        ("--kafka-oauth-scope kafka".to_owned(), "OAUTHBEARER"),
        (
            format!("{sasl} oauthbearer --kafka-username me --kafka-password {WRONG}"),
            "kafka_oauth_token_url",
        ),
        (format!("{sasl} aws_msk_iam"), "kafka_aws_region"),
        (format!("{sasl} aws_msk_iam --kafka-username me"), "unused with AWS_MSK_IAM"),
    ] {
        let mut settings = process::eventwait();
        assert_fails(settings.arg("settings").args(flags.split(' ')), 2, &[cause]);
    }
}
