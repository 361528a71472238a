//! `demo` and `dev`, which need no servers.

use nix::sys::signal::Signal;
use tempfile::TempDir;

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
