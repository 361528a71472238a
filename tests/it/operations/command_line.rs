//! The commands that talk to a running service.

use nix::sys::signal::Signal;

use super::APPROVALS;
use crate::support::process::{Process, eventwait};
use crate::support::*;

fn spawn(url: &str, args: &[&str]) -> Process {
    Process::spawn(eventwait().args(args).env("EVENTWAIT_URL", url))
}

/// Requires the exit code, and gives all that was printed.
#[track_caller]
pub fn run(url: &str, code: i32, args: &[&str]) -> String {
    let mut process = spawn(url, args);
    assert_eq!(process.await_exit().code(), Some(code), "{args:?}");
    process.stdout() + &process.stderr()
}

#[test]
fn an_activity_goes_from_registration_to_completion_by_commands_alone() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let url = &instance.api().url;
    let id = "order/\u{1b}[2J9";
    let register = [
        "activity",
        "register",
        id,
        "--event",
        "Pay/Done/p/1",
        "--event",
        "Box/Sent/7",
        "--context",
        "[9007199254740993]",
    ];

    assert!(run(url, 0, &register).starts_with(r"$'order/\x1b[2J9': waiting"));
    let mut waiting = spawn(url, &[&register[..], &["--wait", "--json"]].concat());
    run(url, 0, &["event", "raise", "Pay/Done/p/1", "--raised-by", "ann"]);
    run(url, 0, &["event", "raise", "Box/Sent/007"]);
    ns.settle();
    for (args, code, words) in [
        (
            &["activity", "explain", id][..],
            0,
            "It waits for Box/Sent/7. An event Box/Sent/007 came close.",
        ),
        (&["activity", "show", id, "--wait", "50ms"], 5, "ann"),
        (&["activity", "list", "--state", "waiting"], 0, "waiting  1/2"),
        (&["event", "explain", "Box/Sent/7"], 0, "order/"),
        (&["activity", "show", "nobody"], 3, "not-found"),
        (&["activity", "register", id, "--event", "A/B/1"], 1, "conflict"),
        (&["event", "raise", "Box"], 2, "Class/Type/key"),
        (&["status"], 0, "instance   ready"),
    ] {
        let printed = run(url, code, args);
        assert!(printed.contains(words) && !printed.contains('\u{1b}'), "{args:?}: {printed}");
    }

    run(
        url,
        0,
        &["event", "raise", "--file", &ns.file("event.json", event("Box/Sent/7").to_string())],
    );
    assert_eq!(waiting.await_exit().code(), Some(0));
    assert!(waiting.stdout().contains(r#""context":[9007199254740993]"#), "{}", waiting.stdout());

    let mut following =
        spawn(url, &["completion", "follow", "--last", "5", "--count", "2", "--json"]);
    wait::until("the first completion", || following.stdout().ends_with('\n'));
    run(url, 0, &["activity", "cancel", "other", "--reason", "no need"]);
    assert!(
        run(
            url,
            4,
            &["activity", "register", "other", "--event", "A/B/1", "--deadline", "1h", "--wait"]
        )
        .contains("no need")
    );
    following.await_exit();
    assert_eq!(
        following.stdout().lines().collect::<Vec<_>>(),
        [ns.completion(id).text(), ns.completion("other").text()]
    );
}

#[test]
fn a_refused_registration_is_mended_by_loading_its_definition_and_replaying() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let url = &instance.api().url;
    let wdos = r#"{"Context_Task": {"taskID": 1}, "Context_Loop": {"loopCount": 0}, "ParentList": [{"identifier": 2}], "ChildDetails": []}"#;
    run(url, 1, &["activity", "register", "case", "--definition", "approvals", "--wdos", wdos]);
    ns.settle();

    let lists = |filter: &[&str]| {
        run(url, 0, &[&["dead-letter", "list"], filter].concat()).contains("unknown-definition")
    };
    assert!(lists(&[]) && lists(&["--error", "unknown-definition", "--activity", "case"]));
    assert!(!lists(&["--error", "malformed"]) && !lists(&["--activity", "other"]));
    let listed: Value =
        serde_json::from_str(&run(url, 0, &["dead-letter", "list", "--json"])).unwrap();
    run(url, 0, &["definition", "load", &ns.file("approvals.xml", APPROVALS)]);
    assert!(
        run(url, 0, &["definition", "list"]).contains("Child/Approve/ChildDetails[*].identifier")
    );
    run(url, 0, &["dead-letter", "replay", listed["dead_letters"][0]["id"].as_str().unwrap()]);
    ns.settle();
    assert!(run(url, 0, &["activity", "show", "case"]).contains("missing  Parent/Approve/2"));
}

#[test]
fn settings_and_shell_completions_need_no_service_and_the_rest_say_that_they_do() {
    let closed = ports::ClosedPort::new();
    let url = &format!("http://{}", closed.address());
    assert!(run(url, 1, &["status"]).contains("cannot reach eventwait"));
    assert!(run(url, 0, &["shell-completions", "bash"]).contains("--older-than"));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "history = '2h'\nshards = 4\nredis = 'redis://:hunter2@localhost'")
        .unwrap();
    let printed = run(
        url,
        0,
        &["settings", "--json", "--shards", "8", "--config", file.path().to_str().unwrap()],
    );
    let settings: Value = serde_json::from_str(&printed).unwrap();
    for (key, value, from) in [
        ("history", "2h", "file"),
        ("shards", "8", "flag"),
        ("tolerance", "2s", "default"),
        ("redis", "[hidden]", "file"),
    ] {
        assert_eq!(settings[key], json!({"values": [value], "from": from}));
    }
}

#[test]
fn a_cancel_of_an_unknown_id_says_so_and_the_registration_then_shows_its_true_state() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let url = &instance.api().url;
    for id in ["typo-1", "typo-2", "typo-3"] {
        let printed = run(url, 0, &["activity", "cancel", id]);
        assert!(printed.contains("No activity typo-") && printed.contains("is kept"), "{printed}");
        // With many records, it is stored long before it is open.
        let keys =
            json!({"event_class": "A", "event_type": "B", "match_keys": Vec::from_iter(0..2000)});
        let file = ns.file("many.json", json!({"events": [keys]}).to_string());
        let printed = run(url, 0, &["activity", "register", id, "--file", &file]);
        assert_eq!(printed.lines().next().unwrap(), format!("{id}: cancelled"));
    }
    assert!(run(url, 0, &["activity", "cancel", "typo-1"]).contains("already completed"));
}

#[test]
fn what_show_prints_tells_records_apart_and_can_be_pasted_into_a_shell() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let url = &instance.api().url;
    let build = json!({"event_class": "Check", "event_type": "ci/build", "match_key": "s8"});
    let filtered = |n: u8| event("Vote/Cast/1").with("where", format!("event.data == {n}"));
    ns.command(register("votes", &[]).with("events", [1, 2, 3].map(filtered)));
    let id = "it's $HOME\n";
    ns.command(register(id, &[]).with("events", [build, event("A/B/ $x *\u{200b}")]));
    ns.settle();

    let votes = run(url, 0, &["activity", "show", "votes"]);
    assert!((1..=3).all(|n| votes.contains(&format!("event.data == {n}\n"))), "{votes}");

    let paste = |words: String| {
        let script = format!("{} {words} --url {url}", env!("CARGO_BIN_EXE_eventwait"));
        let mut shell = Process::spawn(std::process::Command::new("bash").args(["-c", &script]));
        assert!(shell.await_exit().success());
        shell.stdout()
    };
    let cell = |row: &str, column: usize| row.split("  ").nth(column).unwrap().to_owned();
    let listed = run(url, 0, &["activity", "list", "--prefix", "it"]);
    let shown = paste(format!("activity show {}", cell(listed.lines().nth(1).unwrap(), 0)));
    for row in shown.lines().filter(|row| row.starts_with("missing")) {
        paste(format!("event raise {}", cell(row, 1)));
    }
    assert_eq!(ns.completed_activities(), [id]);
    assert!(run(url, 0, &["event", "raise", "Check/ci/build/s8"]).contains(r#"type is "ci""#));
}

#[test]
fn explain_exits_with_3_unless_something_is_known_of_the_id() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let url = &instance.api().url;
    ns.command(register("refused", &[]).with("dealine", 1));
    ns.settle();

    assert!(run(url, 3, &["activity", "explain", "nope"]).contains("No activity"));
    assert!(run(url, 0, &["activity", "explain", "refused"]).contains("dealine"));
}

#[test]
fn a_definition_lists_its_activities_under_either_name() {
    let ns = Namespace::new();
    let instance = ns.start(&["--definitions", &ns.file("approvals.xml", APPROVALS)]);
    let wdos = json!({"Context_Task": {"taskID": 1}, "Context_Loop": {"loopCount": 0},
        "ParentList": [{"identifier": 2}], "ChildDetails": []});
    let names = ["approvals", "approvals:10"];
    ns.send_all(names.map(|name| Record::command(input::register_from(name, name, wdos.clone()))));
    ns.command(register("inline", &["A/B/1"]));
    ns.settle();

    for name in names {
        let page = instance.api().get(&format!("/v1/activities?definition={name}"));
        assert_eq!(super::column(&page["activities"], "activity_id"), names);
    }
}

#[test]
fn following_completions_outlasts_a_restart_and_resumes_where_it_ended() {
    let ns = Namespace::new();
    let address = format!("127.0.0.1:{}", ports::free_port());
    let instance = ns.start(&["--http", &address]);
    let url = &instance.api().url;
    let ids = |process: &Process| {
        let printed = process.stdout();
        printed.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let cursor = |process: &Process| process.stderr().trim().rsplit(' ').next().unwrap().to_owned();
    let complete = |id| {
        ns.command(register(id, &[]));
        ns.completion(id);
    };
    complete("before");
    let mut following = spawn(url, &["completion", "follow", "--last", "1"]);
    wait::until("the first completion", || ids(&following) == ["before"]);

    instance.stop();
    wait::until("it to notice", || following.stderr().contains("cannot reach"));
    ns.command(register("meanwhile", &[]));
    let _instance = ns.start(&["--http", &address]);
    wait::until("the second", || following.has_exited() || ids(&following).len() == 2);
    following.signal(Signal::SIGINT);
    assert_eq!(following.await_exit().code(), Some(130));
    assert_eq!(ids(&following), ["before", "meanwhile"]);

    complete("third");
    complete("fourth");
    let mut rest = Vec::new();
    for _ in 0..2 {
        following =
            spawn(url, &["completion", "follow", "--count", "1", "--after", &cursor(&following)]);
        assert!(following.await_exit().success());
        rest.extend(ids(&following));
    }
    rest.sort();
    assert_eq!(rest, ["fourth", "third"]);
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let url = &instance.api().url;
    let far = ["activity", "register", "a", "--event", "A/B/1", "--deadline", "99999999999d"];
    let reply = instance.api().call("POST", "/v1/events", " ".repeat((8 << 20) + 1));

    assert_eq!(reply.problem(), (413, "limit-exceeded"));
    assert_eq!(
        [run(url, 1, &far).contains("at most 7304484d"), reply.text.contains("8 MiB")],
        [true; 2]
    );
}
