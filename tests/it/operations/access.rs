//! Who gets an answer.

use crate::support::api::Api;
use crate::support::process::Process;
use crate::support::*;

const READ: &str = "read-0123456789abcdef";
const WRITE: &str = "write-0123456789abcdef";

/// The statuses of a read and of a write.
fn tries(api: &Api) -> [u16; 2] {
    [api.call("GET", "/v1/activities", ""), api.call("POST", "/v1/events", event("A/B/1"))]
        .map(|reply| reply.status)
}

#[test]
fn without_a_token_loopback_answers_programs_and_its_own_page_only() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let api = instance.api();
    for (header, value, expected) in [
        ("origin", api.url.as_str(), [200, 202]),
        ("sec-fetch-site", "same-origin", [200, 202]),
        ("host", "localhost:8080", [200, 202]),
        ("origin", "https://elsewhere.example", [403, 403]),
        ("origin", "null", [403, 403]),
        ("sec-fetch-site", "same-site", [403, 403]),
        ("host", "rebound.example", [403, 403]),
    ] {
        assert_eq!(tries(&api.with_header(header, value)), expected, "{header}: {value}");
    }
    let page = api.call("GET", "/", "");
    assert!(
        page.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .contains("frame-ancestors 'none'")
    );
    assert!(
        !api.call("OPTIONS", "/v1/events", "").headers.contains_key("access-control-allow-origin")
    );
}

#[test]
fn one_token_reads_and_the_other_writes_and_neither_is_ever_shown() {
    let ns = Namespace::new();
    let file = ns.file("token", format!("{WRITE}\r\n"));
    let instance = ns.start(&[
        "--http-read-token",
        READ,
        "--http-write-token-file",
        &file,
        "--log-level",
        "debug",
    ]);
    let bearer =
        |token: &str| instance.api().with_header("authorization", &format!("Bearer {token}"));

    assert_eq!(tries(&instance.api()), [401, 401]);
    assert_eq!(tries(&bearer(&WRITE[1..])), [401, 401]);
    assert_eq!(tries(&bearer(READ)), [200, 403]);
    assert_eq!(tries(&bearer(WRITE)), [200, 202]);
    assert_eq!(
        [READ, WRITE].map(|token| bearer(token).get("/v1/status")["can_write"] == true),
        [false, true]
    );
    assert_eq!(instance.status("/metrics"), Some(200));
    assert!(!instance.process.output().contains("0123456789abcdef"));

    let mut weak = Process::spawn(&mut ns.serve(&["--http-write-token", "secret"]));
    assert_eq!(weak.await_exit().code(), Some(2));
}
