//! The console as people really use it: double clicks, long lists, phones, and a service that hangs.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};

use nix::sys::signal::Signal;

use super::browser::{Browser, ENTER};
use super::{APPROVALS, from_approvals};
use crate::support::*;

/// The URL of a proxy that gives each connection to the next of `urls`.
fn round_robin(urls: [String; 2]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (client, url) in listener.incoming().flatten().zip(urls.iter().cycle()) {
            let Ok(server) = TcpStream::connect(url.trim_start_matches("http://")) else { return };
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    url
}

fn double_click(browser: &Browser) {
    browser.evaluate("[1, 2].map(() => document.querySelector('dialog .primary').click())");
}

fn offsets(ns: &Namespace, topic: &str) -> i64 {
    ns.topics.end_offsets(&ns.topic(topic)).iter().map(|(_, end)| end).sum()
}

#[test]
fn behind_a_proxy_each_write_happens_once_and_shows_its_real_result() {
    let ns = Namespace::new();
    let instances = ns.start_many::<2>(&[]);
    let url = round_robin(instances.each_ref().map(|instance| instance.api().url));
    ns.send(Record::command(from_approvals("old")).at(now() - 90 * MINUTE));
    ns.settle();
    ns.send_all((0..59).map(|n| Record::command(from_approvals(&format!("case-{n}")))));
    ns.command(register("..", &["A/B/1", "A/B/2"]));
    ns.command(register(".", &["A/B/3"]));
    ns.settle();
    let browser = Browser::start();
    let rows = || browser.evaluate("document.querySelectorAll('tbody tr').length");

    browser.open(&format!("{url}/#/activity?id=.."));
    browser.await_text("It waits for 2 more events");
    browser.choose("Raise");
    double_click(&browser);
    browser.await_text("1 MET, 2 NEEDED");
    assert_eq!(offsets(&ns, "events"), 1);
    browser.choose("Cancel activity");
    ns.raise("A/B/2");
    ns.satisfied("..");
    double_click(&browser);
    browser.await_text("The cancel came too late: the activity had ended as satisfied.");
    browser.open(&format!("{url}/#/activity?id=."));
    browser.choose("Cancel activity");
    double_click(&browser);
    browser.await_text("The activity is cancelled.");

    browser.open(&format!("{url}/#/dead-letters"));
    wait::until("a full page", || rows() == 50);
    browser.evaluate("document.querySelector('[data-key=older]').click()");
    wait::until("the rest", || rows() == 10);
    browser.open(&format!("{url}/#/activity?id=old"));
    browser.choose("Its dead letters");
    wait::until("its one dead letter", || rows() == 1);
    let before = offsets(&ns, "commands");
    browser.choose("Replay");
    double_click(&browser);
    browser.await_text("0 records accepted. 1 record refused again");
    assert_eq!(offsets(&ns, "commands"), before + 1);

    instances[0].api().call("PUT", "/v1/definitions/approvals", APPROVALS).expect(200);
    browser.choose("unknown-definition");
    browser.await_text("Replay all with this cause");
    browser.evaluate("document.querySelector('[data-key=all]').click()");
    browser.await_text("This sends 60 records");
    double_click(&browser);
    browser.await_text("60 records accepted. 1 record older than the event window");
    assert_eq!(offsets(&ns, "commands"), before + 61);

    browser.await_text("Replayed ");
    browser.evaluate("document.querySelector('[data-key=all]').click()");
    browser.await_text("Each of these has been replayed already.");
    ns.command(from_approvals("later").with("definition", "absent"));
    ns.settle();
    browser.evaluate("document.querySelector('[data-key=all]').click()");
    browser.await_text("This sends 1 record refused");
    assert_eq!(browser.script_errors(), Vec::<Value>::new());
}

#[test]
fn a_reader_signs_in_finds_any_record_on_a_phone_and_is_told_when_the_page_is_stale() {
    let ns = Namespace::new();
    let token = "read-0123456789abcdef";
    let mut instance = ns.start(&["--http-read-token", token]);
    let (url, id) = (instance.api().url, "long".repeat(30));
    let keys: Vec<_> = (0..5000).map(|n| format!("child-{n:04}")).collect();
    let entry = json!({"event_class": "Child", "event_type": "Approve", "match_keys": keys});
    ns.command(register(&id, &[]).with("events", [entry]).with("deadline", json!({"after": "1h"})));
    ns.send(Record::raw("events", "x".repeat(500)));
    ns.settle();
    let browser = Browser::start();

    browser.open(&url);
    browser.await_text("needs a token");
    browser.press(&format!("“{token}”{ENTER}"));
    browser.await_text("read-only");
    browser.press(&format!("/ {id} {ENTER}"));
    browser.choose(&id);
    browser.await_text("1 to 200 of 5,000");
    browser.await_text(" UTC");

    browser.evaluate("scrollTo(0, 2000)");
    browser.evaluate("document.querySelector('[data-key=\"page Next →\"]').click()");
    browser.await_text("Child/Approve/child-0399");
    browser.evaluate("document.getElementById('raise').click()");
    browser.await_text("Raise an event");
    browser.evaluate("history.back()");
    browser.await_text("1 to 200 of 5,000");
    assert_eq!(
        browser.evaluate("[scrollY, document.querySelector('dialog[open]')]"),
        json!([2000, null])
    );
    browser.evaluate("document.querySelector('[data-key=search]').focus()");
    browser.press(&format!("CHILD-4999{ENTER}"));
    browser.await_text("Child/Approve/child-4999");

    browser.set_width(360);
    let pages = [
        (format!("activity?id={id}"), "WAIT RECORDS"),
        ("activities".to_owned(), "0 of 5000"),
        ("dead-letters".to_owned(), "malformed"),
        (String::new(), "INPUT TOPICS"),
    ];
    for (page, text) in pages {
        browser.open(&format!("{url}/#/{page}"));
        browser.await_text(text);
        let wider = "[...document.querySelectorAll('html, .card')].filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.innerText.slice(0, 40))";
        assert_eq!(browser.evaluate(wider), json!([]), "{page}");
        browser.screenshot(&format!("phone-{text}"));
    }

    let says_ready = || browser.evaluate("document.body.innerText.includes('ready')") == true;
    assert!(says_ready());
    instance.process.signal(Signal::SIGSTOP);
    browser.await_text("The service does not answer. This page is as of");
    assert!(!says_ready());
    instance.process.signal(Signal::SIGCONT);
    wait::until("the page to be current again", says_ready);

    browser.choose("Sign out");
    browser.await_text("needs a token");
    assert_eq!(browser.script_errors(), Vec::<Value>::new());
}
