//! Waits that start themselves.

use std::fs;

use crate::histories::judge::Terms;
use crate::histories::traffic::{Traffic, seed};
use crate::histories::{SERVED, TRIGGERED_TREES, settings};
use crate::support::groups::Group;
use crate::support::output::Output;
use crate::support::private_redis::PrivateRedis;
use crate::support::process::{Process, eventwait};
use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/triggers/eventwait.toml");
const DEFINITIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/definitions");

/// The exit code, and all that was printed.
fn run(args: &[&str]) -> (i32, String) {
    let mut process = Process::spawn(eventwait().args(args));
    (process.await_exit().code().unwrap(), process.output())
}

fn temporary(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn raised(name: &str, time: time::Ms, partition: i32) -> Record {
    Record::event(event(name)).at(time).partition(partition)
}

#[test]
fn the_wait_that_opens_the_readme_runs_as_it_is_written() {
    let readme = fs::read_to_string("README.md").unwrap();
    let block = |language: &str| {
        readme.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
    };
    assert!(fs::read_to_string(EXAMPLE).unwrap().contains(block("toml")));
    let mut lines = block("sh")
        .lines()
        .map(|line| Vec::from_iter(line.split_once('#').unwrap().0.split_whitespace().skip(1)));

    let mut dev =
        Process::spawn(eventwait().args(lines.next().unwrap()).args(["--http", "127.0.0.1:0"]));
    let port = dev.await_port(Process::stdout, "HTTP: http://127.0.0.1:");
    wait::until("readiness", || instance::http_status(port, "/readyz") == Some(200));
    let url = format!("http://127.0.0.1:{port}");
    let results = Vec::from_iter(lines.map(|args| run(&[&args[..], &["--url", &url]].concat())));

    assert!(results.iter().all(|(code, _)| *code == 0), "{results:?}");
    let (_, shown) = results.last().unwrap();
    assert!(shown.contains("satisfied") && shown.contains("pay-in-time"), "{shown}");
}

#[test]
fn the_example_passes_offline_and_check_shows_what_an_event_would_start() {
    let (code, printed) = run(&["test", "examples/triggers", "--config", EXAMPLE]);
    assert_eq!(code, 0, "{printed}");

    let sample = temporary(&event("Order/Placed/17").to_string());
    let args = ["check", "--config", EXAMPLE, sample.path().to_str().unwrap()];
    let (code, printed) = run(&args);
    let wanted =
        "trigger pay-in-time gives: activity \"pay/17\" waits for all of 1\n  Order/Paid/17";
    assert!(code == 0 && printed.contains(wanted), "{printed}");
    let json: Value = serde_json::from_str(&run(&[&args[..], &["--json"]].concat()).1).unwrap();
    let given = &json["messages"][1];
    assert_eq!([&given["trigger"], &given["deadline"]["after"]], ["pay-in-time", "1h"]);
}

#[test]
fn a_mistake_in_a_trigger_is_named_before_the_service_runs() {
    let sample = temporary(&event("A/B/1").to_string());
    for (rest, words) in [
        ("on = 'A/B'", "exactly one of register, amend and cancel"),
        ("on = 'A'\ncancel = 'event.match_key'", "on has \"A\"; write each entry as"),
        ("cancel = 'event.match_key'", "add on ="),
        ("on = 'A/B'\ncancel = 'event.matchkey'", "cancel cannot work"),
        ("on = 'A/B'\ncancel = 'context.id'", "cancel cannot work"),
        ("on = 'A/B'\ncancel = '\"a\"'\nrearm = true", "rearm goes with register"),
        ("on = 'A/B'\ncancel = '\"a\"'\nwhere = 'event.match_key'", "where cannot work"),
        ("on = 'A/B'\nregistr = '{}'", "did you mean \"register\""),
        ("on = 'A/B'\ncancel = '\"a\"'\n[[triggers]]\nname = 't'", "trigger 2 (\"t\"): an earlier"),
        ("on = 'A/B'\nregister = 'event.match_key'", "it must give a map"),
        (
            "on = 'A/B'\nregister = '{\"activity_id\": 1}'",
            "in the trigger \"t\", a registration needs",
        ),
        ("on = 'A/B'\nregister = 'event.data.x'", "register failed"),
    ] {
        let settings = temporary(&format!("[[triggers]]\nname = 't'\n{rest}"));
        let [settings, sample] = [&settings, &sample].map(|file| file.path().to_str().unwrap());
        let (code, printed) = run(&["check", "--config", settings, sample]);
        assert!(code != 0 && printed.contains(words), "{rest}: {printed}");
    }
}

#[test]
fn a_backlog_gives_the_rounds_that_the_model_does_through_a_kill_and_healing() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    ns.configure(&settings(SERVED, TRIGGERED_TREES));
    let traffic = Traffic::backlog(&ns, seed(), TRIGGERED_TREES, 500, PARTITIONS);
    let flags = ["--redis", &redis.url(None), "--session-timeout", "3s"];
    let [killed, instance] = [(); 2].map(|()| ns.start(&flags));
    ns.await_completions("", 1);
    killed.kill();
    let judge = || {
        traffic.assert_allowed(&ns, Terms::backlog(SERVED));
        instance.api().get("/v1/activities?state=waiting&limit=1000")["activities"].clone()
    };
    let waiting = judge();

    redis.run("FLUSHALL");
    instance.await_log(&["rebuilt the store"]);
    assert_eq!(judge(), waiting);
    assert!(waiting.as_array().unwrap().len() > 50);
}

#[test]
fn an_unread_trigger_holds_deadlines_back_and_wins_over_a_later_one_that_was_read_first() {
    let ns = Namespace::new();
    let instance = ns.start(&["--config", EXAMPLE]);
    let held = ns.hold_back("events", 0);
    let (start, deadline) = (now(), json!({"after": "1ms"}));
    ns.command(
        register("pay/withdrawn", &["Order/Paid/0"])
            .with("deadline", deadline)
            .with("since", rfc3339(start)),
    );
    ns.send(raised("Order/Withdrawn/withdrawn", start, 0));
    ns.send(raised("Order/Placed/1", start, 0));
    ns.send(raised("Order/Paid/1", start + 1, 1));
    ns.await_applied(&ns.send(raised("Order/Placed/1", start + 2, 2)));
    instance.await_stalled_by(&ns.topic("events"), 0);
    held.abort();

    let paid = ns.satisfied("pay/1").json;
    assert_eq!([&paid["registered_at"], &paid["trigger"]], [&rfc3339(start), "pay-in-time"]);
    assert_eq!(ns.completion("pay/withdrawn").outcome(), "cancelled");
    let counts = json!({"name": "pay-in-time", "command": "register", "started": 1, "applied": 0, "ignored": 1, "refused": 0});
    wait::until("the counts", || instance.api().get("/v1/status")["triggers"][0] == counts);
    let started = (r#"trigger="pay-in-time",result="started""#.to_owned(), 1.0);
    let series = instance.metric("eventwait_triggers_total");
    assert!(
        series.iter().any(|(labels, value)| labels.contains(&started.0) && *value == started.1),
        "{series:?}"
    );
    let (_, printed) = run(&["status", "--url", &format!("http://127.0.0.1:{}", instance.port)]);
    assert!(
        printed.contains("trigger    pay-in-time: 1 started, 1 ignored, 0 refused"),
        "{printed}"
    );
}

/// A mapping that makes `Case/Opened` of a row, and a trigger that names a definition.
fn case_settings(ns: &Namespace, name: &str, task: &str) -> String {
    let toml = format!(
        r#"[[sources]]
           topics = "{}"
           format = "mapping"
           events = {{ event_class = "Case", event_type = "Opened", match_key = {{ pointer = "/case" }}, data = {{ pointer = "" }} }}
           [[triggers]]
           name = "review"
           on = "Case/*"
           register = '''{{"activity_id": "review/" + event.match_key, "definition": "approvals", "wdos": {{
               "Context_Task": {{"taskID": event.data.{task}}}, "Context_Loop": {{"loopCount": 0}},
               "ParentList": [{{"identifier": 5}}], "ChildDetails": []}}}}'''"#,
        ns.topic("cases")
    );
    ns.file(name, toml)
}

#[test]
fn a_failed_expression_leaves_the_event_counting_and_its_replay_only_runs_the_trigger() {
    let ns = Namespace::new();
    let start = |task| {
        ns.start(&["--config", &case_settings(&ns, task, task), "--definitions", DEFINITIONS])
    };
    let instance = start("tsak");
    ns.command(register("once", &["Case/Opened/1"]));
    ns.command(
        register("twice", &[]).with("events", json!([event("Case/Opened/1").with("count", 2)])),
    );
    let letter: Output =
        ns.dead_letter(&ns.send(Record::raw("cases", r#"{"case": 1, "task": 42}"#)));
    assert_eq!(letter.header("eventwait-trigger"), Some("review"));
    assert!(letter.explanation().starts_with("in the trigger \"review\", register failed"));
    ns.satisfied("once");
    wait::until("the count", || instance.api().get("/v1/status")["triggers"][0]["refused"] == 1);
    ns.raise("Parent/Approve/5");
    instance.stop();

    let instance = start("task");
    let listed = &instance.api().get("/v1/dead-letters")["dead_letters"][0];
    assert_eq!(listed["trigger"], "review");
    let replayed =
        instance.api().call("POST", "/v1/dead-letters/replay", json!({"ids": [listed["id"]]}));
    assert_eq!(replayed.expect(200)["refused"], json!([]));
    ns.raise("Task/Close/42");
    assert_eq!(ns.satisfied("review/1").json["definition"], "approvals");
    assert_eq!(ns.still_waits_for("twice"), ["Case/Opened/1"]);
}

#[test]
fn an_added_trigger_applies_to_unread_records_and_a_rebuild_keeps_to_that() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let url = redis.url(None);
    let run_with = |flags: &[&str], name: &str| {
        let instance = ns.start(&[flags, &["--redis", &url]].concat());
        let sent = ns.raise(name);
        Group::new(ns.brokers(), ns.topic("events"))
            .await_committed(&sent.topic, &[(sent.partition, sent.offset + 1)]);
        instance.stop();
    };
    run_with(&[], "Order/Placed/before");
    run_with(&["--config", EXAMPLE], "Order/Placed/during");

    redis.run("FLUSHALL");
    let instance = ns.start(&["--redis", &url]);
    ns.raise("Order/Placed/after");
    ns.send_all(
        ["before", "during", "after"].map(|key| Record::event(event(&format!("Order/Paid/{key}")))),
    );
    ns.satisfied("pay/during");
    assert_eq!(ns.completed_activities(), ["pay/during"]);
    assert_eq!(instance.api().get("/v1/activities?state=waiting")["activities"], json!([]));
}
