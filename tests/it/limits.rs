//! Each limit holds at its default, follows its setting, and is named when it refuses.

use crate::support::input::noise;
use crate::support::process::Process;
use crate::support::*;

const KIB: usize = 1024;

/// Whether `text` names the setting, as a flag, a variable or a key.
fn names(text: &str, setting: &str) -> bool {
    text.to_lowercase().replace(['_', ' '], "-").contains(setting)
}

#[track_caller]
fn assert_refused_by(ns: &Namespace, setting: &str, record: Record) {
    let dead_letter = ns.dead_letter(&ns.send(record));
    assert_eq!(dead_letter.error(), "limit-exceeded", "{dead_letter:?}");
    assert!(
        names(dead_letter.explanation(), setting),
        "no {setting} in {:?}",
        dead_letter.explanation()
    );
}

fn register_keys(id: &str, count: usize) -> Value {
    let keys: Vec<_> = (0..count).collect();
    let entry = json!({"event_class": "Part", "event_type": "Made", "match_keys": keys});
    register(id, &[]).with("events", [entry])
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!([inner]))
}

fn raise_with_data(ns: &Namespace, key: usize, size: usize) -> writer::Sent {
    ns.send(Record::event(event(&format!("Part/Made/{key}")).with("data", noise(size))))
}

/// For each of the completion's events, whether it kept its data. One that did not must say so.
fn data_kept(completion: &output::Output) -> Vec<bool> {
    let kept = |entry: &Value| {
        assert_eq!(entry["data"].is_null(), entry["data_omitted"] == true, "{completion:?}");
        assert!(entry["source"]["offset"].is_i64(), "{completion:?}");
        entry["data"].is_string()
    };
    completion.list("events").iter().map(kept).collect()
}

#[test]
fn input_past_a_default_limit_is_refused_by_name() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let plain = || register("past", &["A/B/1"]);
    let refused = |setting, command| assert_refused_by(&ns, setting, Record::command(command));

    // 257 characters, and 513 bytes.
    let long = "é".repeat(256) + "x";
    refused("max-id-size", register(&long, &[]));
    for name in [format!("{long}/B/1"), format!("A/{long}/1"), format!("A/B/{long}")] {
        refused("max-id-size", register("past", &[&name]));
        assert_refused_by(&ns, "max-id-size", Record::event(event(&name)));
    }
    refused("max-wait-records", register_keys("past", 50_001));
    refused("max-context-size", plain().with("context", noise(64 * KIB)));
    refused("event-window", plain().with("lookback", "1h 1s"));
    refused("event-window", plain().with("since", rfc3339(now() - 61 * MINUTE)));
    refused("max-nesting", plain().with("context", nested(65)));
    let deep =
        format!(r#"{{"match_key":1,"data":{}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    assert_refused_by(&ns, "max-nesting", Record::raw("events", deep).key("A/B"));
    for record in [Record::command(plain()), Record::event(event("A/B/1"))] {
        assert_refused_by(&ns, "max-clock-ahead", record.at(now() + 10 * MINUTE));
    }

    assert_eq!(ns.completed_activities(), [""; 0]);
}

#[test]
fn input_at_a_default_limit_is_accepted() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let longest = "é".repeat(256);
    let longest_name = [&*longest; 3].join("/");
    // Its quotes make it 64 KiB of JSON.
    let context = noise(64 * KIB - 2);

    ns.command(register(&longest, &[&longest_name]));
    ns.raise(&longest_name);
    ns.command(register("context", &[]).with("context", &*context));
    ns.command(register("nesting", &[]).with("context", nested(63)));
    ns.send(Record::event(event("Old/News/1")).at(now() - 58 * MINUTE));
    ns.command(register("window", &["Old/News/1"]).with("lookback", "1h"));
    ns.command(register_keys("records", 50_000).with("need", "any"));
    ns.raise("Part/Made/49999");

    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
    assert_eq!(ns.satisfied(&longest).events(), [longest_name]);
    assert_eq!(ns.satisfied("context").json["context"], context);
    assert_eq!(ns.satisfied("nesting").json["context"], nested(63));
    assert_eq!(ns.satisfied("window").events(), ["Old/News/1"]);
    assert_eq!(ns.satisfied("records").json["total"], 50_000);
}

#[test]
fn a_timestamp_a_little_ahead_counts_and_does_not_hold_up_its_partition() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("ahead", &["Pay/Done/1"]));
    ns.command(register("behind it", &["Pay/Done/2"]));

    let ahead = ns.send(Record::event(event("Pay/Done/1")).partition(0).at(now() + 4 * MINUTE));
    ns.send(Record::event(event("Pay/Done/2")).partition(0));

    ns.satisfied("behind it");
    assert_eq!(ns.satisfied("ahead").json["events"][0]["time"], rfc3339(ahead.time));
}

#[test]
fn each_limit_follows_its_setting() {
    let ns = Namespace::new();
    let limits = [
        ["--max-id-size", "40"],
        ["--max-wait-records", "5"],
        ["--max-context-size", "1KiB"],
        ["--event-window", "1m"],
        ["--max-nesting", "8"],
        ["--max-clock-ahead", "10s"],
        ["--max-event-data-size", "1KiB"],
        ["--max-activity-data-size", "2KiB"],
    ];
    let _instance = ns.start(limits.as_flattened());
    let plain = || register("past", &["A/B/1"]);
    let refused = |setting, command| assert_refused_by(&ns, setting, Record::command(command));

    refused("max-id-size", register(&noise(41), &[]));
    refused("max-wait-records", register_keys("past", 6));
    refused("max-context-size", plain().with("context", noise(KIB)));
    refused("event-window", plain().with("lookback", "61s"));
    refused("max-nesting", plain().with("context", nested(9)));
    assert_refused_by(&ns, "max-clock-ahead", Record::command(plain()).at(now() + 2 * MINUTE));

    ns.command(register_keys("data", 5));
    ns.settle();
    for (key, size) in [1100, 900, 900, 900, 900].into_iter().enumerate() {
        raise_with_data(&ns, key, size);
    }
    let kept = data_kept(&ns.satisfied("data"));
    assert!(!kept[0]);
    assert_eq!(kept.iter().filter(|&&kept| kept).count(), 2, "{kept:?}");
}

#[test]
fn an_event_with_too_much_data_still_counts_and_is_reported_without_it() {
    let ns = Namespace::new();
    // Room for all that an activity may keep, so that the topic's size plays no part.
    ns.topics.create(&ns.topic("completions"), 1, &[("max.message.bytes", "4000000")]);
    let _instance = ns.start(&[]);
    ns.command(register_keys("one large", 2));
    ns.command(register_keys("many", 21));
    ns.settle();

    let large = raise_with_data(&ns, 0, 65 * KIB);
    for key in 1..21 {
        raise_with_data(&ns, key, 60 * KIB);
    }

    let completion = ns.satisfied("one large");
    assert_eq!(data_kept(&completion), [false, true]);
    assert_eq!(completion.json["events"][0]["source"], large.source());
    let kept = data_kept(&ns.satisfied("many"));
    assert_eq!(kept.len(), 21);
    assert_eq!(kept.iter().filter(|&&kept| kept).count(), 1024 / 60, "{kept:?}");
}

#[test]
fn a_completion_too_large_for_its_topic_loses_its_data_first_and_then_its_lists() {
    let ns = Namespace::new();
    ns.topics.create(&ns.topic("completions"), 1, &[("max.message.bytes", "16384")]);
    let _instance = ns.start(&[]);
    ns.command(register_keys("data", 3).with("context", "kept"));
    ns.command(register_keys("lists", 2000).with("need", 1000).with("context", "kept"));

    for key in 0..3 {
        raise_with_data(&ns, key, 30 * KIB);
    }
    ns.send_all((3..1000).map(|key| Record::event(event(&format!("Part/Made/{key}")))));

    let data = ns.satisfied("data");
    assert_eq!(data_kept(&data), [false; 3]);
    let lists = ns.satisfied("lists");
    assert_eq!(lists.json["truncated"], true);
    assert_eq!((&lists.json["satisfied"], &lists.json["total"]), (&json!(1000), &json!(2000)));
    assert!(lists.events().len() + lists.missing().len() < 2000);
    assert_eq!([&data.json["context"], &lists.json["context"]], ["kept"; 2]);
}

#[test]
fn a_definition_file_past_a_limit_stops_start_up() {
    let ns = Namespace::new();
    let large = ns.file("large.xml", format!("<a><!-- {} --></a>", noise(2 * KIB)));
    let deep = ns.file("deep.xml", "<a>".repeat(65) + &"</a>".repeat(65));

    for (setting, file) in [("max-definition-size", large), ("max-nesting", deep)] {
        let flags = ["--definitions", &file, "--max-definition-size", "1KiB"];
        let mut process = Process::spawn(&mut ns.serve(&flags));
        assert!(matches!(process.await_exit().code(), Some(1 | 2)));
        assert!(names(&process.stderr(), setting) && process.stderr().contains(&file));
    }
}

#[test]
fn many_activities_that_get_more_data_than_one_step_may_carry_get_all_of_it() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let (held, live) = (input::noise(50_000), input::noise(50_000));
    let time = now();
    ns.send(Record::event(event("Doc/Filed/1").with("data", &*held)).at(time - SECOND));
    ns.settle();
    let member = |n| {
        let command = register(&format!("many-{n}"), &["Doc/Filed/1", "Doc/Signed/1"]);
        Record::command(command.with("lookback", "1m")).at(time + n)
    };
    ns.send_all((0..250).map(member));
    ns.settle();

    ns.send(Record::event(event("Doc/Signed/1").with("data", &*live)).at(time + SECOND));

    for completion in ns.await_completions("many-", 250) {
        let events = completion.list("events");
        assert!(
            events[0]["data"] == held && events[1]["data"] == live,
            "{}",
            completion.activity()
        );
    }
}
