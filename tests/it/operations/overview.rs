//! How the console and `eventwait status` show a rebuild, hot keys and warnings.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::browser::Browser;
use crate::support::api::Api;
use crate::support::process::{Process, eventwait};
use crate::support::unreadable::await_warning;
use crate::support::*;

const KEY: &str = "Order/Paid/<img src=x onerror=document.title='run'>\u{1b}[2J";
const ERROR: &str = "input is gone from Kafka unread: <b>payments/0</b>";

/// Passes on an instance's answers with some fields of the status replaced, since a real rebuild
/// does not stand still to be looked at.
struct StatusProxy {
    url: String,
    fields: Arc<Mutex<Value>>,
}

impl StatusProxy {
    fn before(api: Api) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let fields = Arc::new(Mutex::new(json!({})));
        let shared = fields.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (api, fields) = (api.clone(), shared.clone());
                // A browser opens connections that it may never use.
                std::thread::spawn(move || answer(&stream, &api, &fields));
            }
        });
        Self { url, fields }
    }

    fn show(&self, rebuild: Value) {
        *self.fields.lock().unwrap() = json!({"rebuild": rebuild, "hot_keys": [KEY], "triggers": [{"name": "pay-in-time", "command": "register", "started": 1234, "applied": 0, "ignored": 5, "refused": 67}]});
    }

    fn printed(&self) -> String {
        let mut process = Process::spawn(eventwait().args(["status", "--url", &self.url]));
        assert_eq!(process.await_exit().code(), Some(0));
        process.stdout()
    }
}

fn answer(mut stream: &TcpStream, api: &Api, fields: &Mutex<Value>) -> Option<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?;
    let mut reply = api.call("GET", path, "");
    if path.starts_with("/v1/status") {
        reply.json.as_object_mut()?.extend(fields.lock().unwrap().as_object()?.clone());
        reply.text = reply.json.to_string();
    }
    let mut head = format!("HTTP/1.1 {} \r\nconnection: close\r\n", reply.status);
    for name in ["content-type", "content-security-policy"] {
        head.extend(
            reply.headers.get(name).map(|v| format!("{name}: {}\r\n", v.to_str().unwrap())),
        );
    }
    write!(stream, "{head}content-length: {}\r\n\r\n{}", reply.text.len(), reply.text).ok()
}

#[test]
fn a_rebuild_hot_keys_and_warnings_are_shown_and_users_text_stays_text() {
    let ns = Namespace::new();
    let (events, payments) = (ns.topic("events"), ns.topic("payments"));
    let instance = ns.start(&["--event-topics", &format!("{events},{payments}")]);
    ns.topics.delete_starting_with(&payments);
    await_warning(&instance, &["does not exist"]);
    let warning = crate::support::unreadable::warnings(&instance).remove(0);
    let (proxy, browser) = (StatusProxy::before(instance.api()), Browser::start());
    let bars =
        || browser.evaluate("[...document.querySelectorAll('progress')].map(p => p.position)");

    browser.open(&proxy.url);
    browser.await_text(&warning);
    browser.await_text(&format!("{payments}\t3\tunknown\tdoes not exist"));
    let page = browser.evaluate("document.body.innerText").to_string();
    assert!(!page.contains("REBUILDING") && !page.contains("HOT KEYS"), "{page}");
    let printed = proxy.printed();
    assert!(printed.contains(&format!("\nwarning    {warning}")), "{printed}");
    assert!(!printed.contains("\nrebuild") && !printed.contains("\nhot key"), "{printed}");

    proxy.show(json!({"phase": "loading the state", "done": 250, "total": 1000, "error": null}));
    browser.await_text("250 of 1,000 offsets (25%)");
    browser.await_text("Order/Paid/<img src=x");
    browser.await_text("pay-in-time\tregister\t1,234\t0\t5\t67");
    assert_eq!(bars(), json!([0.25]));
    browser.screenshot("rebuild");
    let printed = proxy.printed();
    assert!(printed.contains("\nrebuild    loading the state: 250 of 1000 offsets (25%)\ntrigger"));
    assert!(printed.contains("Order/Paid/<img") && !printed.contains('\u{1b}'), "{printed}");

    proxy.show(json!({"phase": "subscribing again", "done": 0, "total": 0, "error": ERROR}));
    browser.await_text(ERROR);
    assert_eq!(bars(), json!([]));
    assert!(proxy.printed().contains(&format!("subscribing again\nerror      {ERROR}\n")));
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    assert_eq!(browser.script_errors(), Vec::<Value>::new());
}
