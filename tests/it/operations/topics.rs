//! Doing without a Kafka client: notices, webhooks, old completions and dead letters.

use std::collections::BTreeSet;

use super::{APPROVALS, column, from_approvals};
use crate::support::api::{Api, activity_path};
use crate::support::process::{Process, eventwait};
use crate::support::*;

#[test]
fn a_webhook_is_read_by_its_mapping_and_a_held_request_gets_what_follows() {
    let ns = Namespace::new();
    let hooks = ns.topic("hooks");
    let source = format!(
        "[[sources]]\ntopics = '{hooks}'\nformat = 'mapping'\nevents = {{ event_class = 'Hook', \
         event_type = {{ header = 'x-kind' }}, match_key = {{ pointer = '/number' }} }}"
    );
    let token = "write-0123456789abcdef";
    let settings = ns.file("settings.toml", source);
    let instance = ns.start(&["--config", &settings, "--http-write-token", token]);
    let api = instance.api().with_header("authorization", &format!("Bearer {token}"));
    let [notices, completions] = ["notices", "completions"].map(|name| {
        let empty = api.get(&format!("/v1/{name}?wait=50ms"));
        assert_eq!(empty[name], json!([]));
        format!("/v1/{name}?wait=60s&after={}", empty["next"].as_str().unwrap())
    });
    let sender = api.with_header("X-Kind", "closed").with_header("cookie", "session=1");
    let post = |body: &str| sender.call("POST", &format!("/v1/sources/{hooks}?key=k"), body);

    std::thread::scope(|scope| {
        let held = [&notices, &completions].map(|path| scope.spawn(|| api.get(path)));
        let [notices, completions] = held;
        let deadline = json!({"after": "1s", "complete": false});
        let registration = register("pull", &["Hook/closed/7"]).with("deadline", deadline);
        api.call("PUT", "/v1/activities/pull", registration).expect(201);
        assert_eq!(notices.join().unwrap()["notices"], json!([ns.notice("pull").json]));
        post(r#"{"number": 7}"#).expect(202);
        assert_eq!(completions.join().unwrap()["completions"], json!([ns.satisfied("pull").json]));
    });

    post("not JSON").expect(202);
    ns.settle();
    let kept = &api.get("/v1/dead-letters")["dead_letters"][0];
    assert_eq!(
        [&kept["key"], &kept["value"], &kept["headers"]["x-kind"]],
        ["k", "not JSON", "closed"]
    );
    assert!(!kept.to_string().contains(token) && !kept.to_string().contains("session"), "{kept}");
    for topic in ["commands", "completions", "none"] {
        let reply = api.call("POST", &format!("/v1/sources/{}", ns.topic(topic)), "{}");
        assert_eq!(reply.problem(), (404, "not-found"));
    }
    assert_eq!(api.call("GET", "/v1/notices?wait=2m", "").problem(), (400, "invalid"));
}

#[test]
fn a_held_request_does_not_connect_to_kafka_for_each_look() {
    let ns = Namespace::new();
    let instance = ns.start(&["--log-level", "debug", "--kafka-properties", "debug=generic"]);
    let is_new_client = |line: &&str| line.contains("INIT") && line.contains("eventwait-offsets");
    let clients = || instance.process.stderr().lines().filter(is_new_client).count();
    let before = clients();
    assert!(before > 0, "the log does not show new clients");
    for _ in 0..10 {
        assert_eq!(instance.api().get("/v1/notices?wait=50ms")["notices"], json!([]));
    }
    assert!(clients() - before < 10, "{} clients for ten requests", clients() - before);
}

#[test]
fn a_forgotten_activity_is_found_by_its_completion_which_names_the_version_of_its_definition() {
    let ns = Namespace::new();
    let instance = ns.start(&["--history", "1s"]);
    let api = instance.api();
    let loaded = api.call("PUT", "/v1/definitions/approvals", APPROVALS).expect(200);
    api.call("PUT", "/v1/activities/case", from_approvals("case")).expect(201);
    let changed = APPROVALS.replace("Close", "Done");
    let reloaded = api.call("PUT", "/v1/definitions/approvals", changed).expect(200);
    ns.send_all(["Task/Close/1", "Parent/Approve/2"].map(|name| Record::event(event(name))));
    let completion = ns.satisfied("case");
    assert_eq!(completion.json["definition_version"], loaded["definitions"][0]["version"]);
    assert_ne!(completion.json["definition_version"], reloaded["definitions"][0]["version"]);
    let ends = ns.topics.end_offsets(&ns.topic("completions"));
    let (partition, _) = *ends.iter().find(|(_, end)| *end > 0).unwrap();
    let others: Vec<_> = (0..12).map(|n| format!("other/{n} ü")).collect();
    ns.send_all(others.iter().map(|id| Record::command(register(id, &[]))));
    ns.all_completions();
    wait::until("all to be forgotten", || api.get("/v1/activities")["activities"] == json!([]));

    let view = completion.json.clone().with("state", "completed");
    assert_eq!(api.get("/v1/activities/case"), view);
    assert_eq!(api.explain("case")["activity"], view);
    for id in &others {
        assert_eq!(api.get(&activity_path(id))["activity_id"], **id);
    }
    assert_eq!(api.call("GET", "/v1/activities/case?wait=1ms", "").problem(), (404, "not-found"));

    let later = |_| Record::raw("completions", "{}").key("later").partition(partition);
    ns.send_all((0..25_000).map(later));
    assert_eq!(api.call("GET", "/v1/activities/case", "").problem(), (404, "not-found"));
    let explain = |flags: &[&str]| {
        let command = ["activity", "explain", "case", "--url", &api.url];
        let mut process = Process::spawn(eventwait().args(command).args(flags));
        process.await_exit();
        process.stdout()
    };
    let previous = api.explain("case")["previous"].as_str().unwrap().to_owned();
    assert!(explain(&[]).contains(&format!("add --before {previous}.")));
    assert!(explain(&["--before", &previous]).contains("case: satisfied"));
}

/// The sources of all dead letters that fit `filter`, read from the latest back.
fn backwards(api: &Api, filter: &str) -> Vec<String> {
    let (mut sources, mut before) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("/v1/dead-letters?limit=7{filter}{before}"));
        assert!(page["dead_letters"].as_array().unwrap().len() <= 7);
        sources.extend(column(&page["dead_letters"], "source").into_iter().map(str::to_owned));
        let Some(previous) = page["previous"].as_str() else { return sources };
        before = format!("&before={previous}");
    }
}

#[test]
fn dead_letters_are_paged_and_filtered_and_a_replay_says_what_became_of_each() {
    let ns = Namespace::new();
    ns.topics.create(&ns.topic("dead-letters"), PARTITIONS, &[]);
    let instance = ns.start(&[]);
    let api = instance.api();
    let cases = (0..20).map(|n| Record::command(from_approvals(&format!("case-{n}"))));
    let old = Record::command(from_approvals("old")).at(now() - 90 * MINUTE);
    let garbage = (0..30).map(|n| Record::raw("events", "{").key(n.to_string()));
    ns.send_all([old].into_iter().chain(cases).chain(garbage));
    ns.settle();
    // Another producer's aborted transaction leaves offsets without records.
    for partition in 0..PARTITIONS {
        ns.hold_back("dead-letters", partition).abort();
    }

    for (filter, count) in [("", 51), ("&error=unknown-definition", 21), ("&activity_id=case-3", 1)]
    {
        let sources = backwards(&api, filter);
        assert_eq!(
            (sources.len(), BTreeSet::from_iter(&sources).len()),
            (count, count),
            "{filter}"
        );
    }

    api.call("PUT", "/v1/definitions/approvals", APPROVALS).expect(200);
    let listed =
        |filter: &str| api.get(&format!("/v1/dead-letters?{filter}"))["dead_letters"].take();
    let [cases, old, garbage] =
        ["error=unknown-definition", "activity_id=old", "error=malformed&limit=1"].map(listed);
    let again = garbage[0]["id"].as_str().unwrap();
    let ids = [column(&cases, "id"), vec![again, again, "0-999"]].concat();
    let result = api.call("POST", "/v1/dead-letters/replay", json!({"ids": ids})).expect(200);

    assert_eq!(result["accepted"], 22);
    assert_eq!(column(&result["refused"], "replay_of"), [again]);
    assert_eq!(result["too_old"], json!([old[0]["id"]]));
    assert_eq!(column(&result["unsent"], "id"), ["0-999"]);
    assert_eq!(api.get("/v1/activities?count=true")["count"], 21);

    let replayed = || {
        let all = listed("limit=100");
        let marked = all.as_array().unwrap().iter().filter(|one| one["replayed_at"].is_string());
        BTreeSet::from_iter(marked.map(|one| one["id"].as_str().unwrap().to_owned()))
    };
    let mut sent = BTreeSet::from_iter(ids[..22].iter().map(|&id| id.to_owned()));
    assert_eq!(replayed(), sent);
    let latest = result["refused"][0]["id"].as_str().unwrap();
    api.call("POST", &format!("/v1/dead-letters/{latest}/replay"), "").expect(202);
    sent.insert(latest.to_owned());
    assert_eq!(replayed(), sent);
}
