//! `demo` and `dev`, which need no servers.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::api::Api;
use crate::support::instance::http_status;
use crate::support::process::{Process, eventwait};
use crate::support::*;

#[test]
fn demo_shows_the_approval_example_completing_and_exits_0() {
    let empty = TempDir::new().unwrap();

    let mut demo = Process::spawn(eventwait().arg("demo").current_dir(empty.path()));

    assert_eq!(demo.await_exit().code(), Some(0));
    for word in ["Task", "Parent", "Child", "activity-completed", "satisfied"] {
        assert!(demo.stdout().contains(word), "{word:?} was not printed");
    }
    assert_eq!(empty.path().read_dir().unwrap().count(), 0, "it left files behind");
}

#[test]
fn dev_serves_an_outside_client_until_it_is_stopped() {
    let mut dev = Process::spawn(eventwait().args(["dev", "--http", "127.0.0.1:0"]));
    let kafka = dev.await_port(Process::stdout, "Kafka: 127.0.0.1:");
    let http = dev.await_port(Process::stdout, "HTTP: http://127.0.0.1:");
    wait::until("/readyz to answer 200", || http_status(http, "/readyz") == Some(200));

    let client = Namespace::on(&format!("127.0.0.1:{kafka}"), "eventwait");
    client.command(register("order", &["Pay/Done/1"]));
    client.raise("Pay/Done/1");
    assert_eq!(client.satisfied("order").events(), ["Pay/Done/1"]);
    assert_eq!(client.dead_letter(&client.send(Record::raw("events", "?"))).error(), "malformed");
    drop(client);

    dev.signal(Signal::SIGTERM);
    assert_eq!(dev.await_exit().code(), Some(0));
}

#[test]
fn dev_takes_the_settings_that_apply_and_names_the_others_without_touching_their_servers() {
    const TOKEN: &str = "0123456789abcdef";
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    let config = tempfile::NamedTempFile::new().unwrap();
    let settings = format!(
        r#"namespace = "shop"
           http_write_token = "{TOKEN}"
           kafka_password_file = "absent"
           [[sources]]
           topics = "shop.parcels"
           format = "mapping"
           events = {{ event_class = "Parcel", event_type = "Sent", match_key = {{ key = true }} }}
           [[sources]]
           pattern = 'shop\.new'"#
    );
    std::fs::write(&config, settings).unwrap();
    let mut dev = Process::spawn(
        (eventwait().args(["dev", "--http", "127.0.0.1:0", "--config"]).arg(config.path()))
            .env("EVENTWAIT_EVENT_WINDOW", "3h")
            .env("EVENTWAIT_KAFKA", address.to_string())
            .env("EVENTWAIT_REDIS", format!("redis://:hunter2@{address}"))
            .env("EVENTWAIT_PARTITIONS", "not a number")
            .env("EVENTWAIT_HISTROY", "1h"),
    );
    let kafka = dev.await_port(Process::stdout, "Kafka: 127.0.0.1:");
    let http = dev.await_port(Process::stdout, "HTTP: http://127.0.0.1:");
    wait::until("/readyz to answer 200", || http_status(http, "/readyz") == Some(200));

    let client = Namespace::on(&format!("127.0.0.1:{kafka}"), "shop");
    client.send(Record::raw("parcels", "{}").key("7"));
    client.send(Record::raw("new", event("Pay/Done/7").to_string()));
    client.command(register("order", &["Parcel/Sent/7", "Pay/Done/7"]).with("lookback", "2h"));
    client.satisfied("order");
    assert_eq!(http_status(http, "/v1/status"), Some(401));
    let with_token = Api::on(http).with_header("authorization", &format!("Bearer {TOKEN}"));
    assert_eq!(with_token.call("GET", "/v1/status", "").status, 200);

    let log = dev.stderr();
    for unused in ["kafka", "partitions", "redis", "kafka_password_file"] {
        assert!(log.split([' ', ',', '\n']).any(|word| word == unused), "{unused} is not named");
    }
    assert!(log.contains("did you mean EVENTWAIT_HISTORY?") && !log.contains("hunter2"));
    assert!(server.accept().is_err(), "it connected to a server of the settings");
}

#[test]
fn dev_refuses_a_server_as_a_flag_and_a_wrong_value_from_a_variable() {
    for (flags, tolerance, named) in
        [(&["--redis", "redis://127.0.0.1:1"][..], "2s", "--redis"), (&[], "199ms", "tolerance")]
    {
        let mut dev = Process::spawn(
            (eventwait().args(["dev", "--http", "127.0.0.1:0"]).args(flags))
                .env("EVENTWAIT_TOLERANCE", tolerance),
        );
        wait::until("an end or a start", || dev.has_exited() || !dev.stdout().is_empty());
        assert!(dev.stderr().contains(named), "{named} is not named");
        assert_eq!(dev.await_exit().code(), Some(2));
    }
}
