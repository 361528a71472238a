//! The commands that talk to a running service.

use super::APPROVALS;
use crate::support::process::{Process, eventwait};
use crate::support::*;

fn spawn(url: &str, args: &[&str]) -> Process {
    Process::spawn(eventwait().args(args).env("EVENTWAIT_URL", url))
}

/// Requires the exit code, and gives all that was printed.
#[track_caller]
fn run(url: &str, code: i32, args: &[&str]) -> String {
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

    assert!(run(url, 0, &register).starts_with("order/\\u{1b}[2J9: waiting"));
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

    assert!(run(url, 0, &["dead-letter", "list"]).contains("unknown-definition"));
    let listed: Value =
        serde_json::from_str(&run(url, 0, &["dead-letter", "list", "--json"])).unwrap();
    run(url, 0, &["definition", "load", &ns.file("approvals.xml", APPROVALS)]);
    assert!(run(url, 0, &["definition", "list"]).contains("Task/Close/Context_Task.taskID"));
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
