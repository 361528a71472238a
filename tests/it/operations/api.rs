//! Reading and writing through HTTP, on whichever instance.

use super::{APPROVALS, column, from_approvals};
use crate::support::api::{activity_path, encoded};
use crate::support::input::noise;
use crate::support::*;

#[test]
fn what_one_instance_registers_another_shows_at_once_and_can_wait_for() {
    let ns = Namespace::new();
    let instances = ns.start_many::<2>(&[]);
    let (one, other) = (instances[0].api(), instances[1].api());
    let path = activity_path("case/17 ü");
    let body = format!(r#"{{"events": [{}], "context": 9007199254740993}}"#, event("Pay/Done/1"));

    assert_eq!(other.call("GET", &path, "").problem(), (404, "not-found"));
    assert_eq!(one.call("PUT", &path, &body).expect(201)["state"], "waiting");
    let shown = other.call("GET", &format!("{path}?wait=100ms"), "");
    assert!(shown.text.contains(r#""context":9007199254740993"#), "{shown:?}");
    assert_eq!(output::name(&shown.expect(200)["missing"][0]), "Pay/Done/1");
    other.call("PUT", &path, &body).expect(200);
    assert_eq!(other.call("PUT", &path, json!({"events": []})).problem(), (409, "conflict"));

    let mut held = std::thread::scope(|scope| {
        let held = scope.spawn(|| other.get(&format!("{path}?wait=60s")));
        let events = json!([event("Other/Thing/1"), event("Pay/Done/1")]);
        assert_eq!(one.call("POST", "/v1/events", events).expect(202)["accepted"], 2);
        held.join().unwrap()
    });
    let fields = held.as_object_mut().unwrap();
    assert_eq!(
        ["state", "need"].map(|name| fields.remove(name).unwrap()),
        [json!("completed"), json!(1)]
    );
    fields.remove("since");
    assert_eq!(held, ns.satisfied("case/17 ü").json);

    one.call("PUT", "/v1/activities/b", json!({"activity_id": null, "events": [event("A/B/1")]}))
        .expect(201);
    other.call("DELETE", "/v1/activities/b?reason=no%20need", "").expect(202);
    assert_eq!(one.get("/v1/activities/b?wait=60s")["reason"], "no need");
}

#[test]
fn every_mistake_is_a_problem_with_its_code_and_writes_nothing() {
    let ns = Namespace::new();
    ns.topics.create(&ns.topic("events"), PARTITIONS, &[("max.message.bytes", "20000")]);
    let instance = ns.start(&[]);
    let api = instance.api();
    api.call("PUT", "/v1/definitions/approvals", APPROVALS).expect(200);
    let faulty = json!([event("A/B/1"), {"event_class": "A"}]).to_string();
    let large = json!([event("A/B/1"), event("A/B/2").with("data", noise(50_000))]).to_string();
    let many = Value::from(vec![event("A/B/1"); 10_001]).to_string();
    for (method, path, body, expected) in [
        ("PUT", "/v1/activities/a", "{", (400, "malformed")),
        ("PUT", "/v1/activities/a", "[]", (400, "invalid")),
        ("PUT", "/v1/activities/a", r#"{"evnts": []}"#, (400, "invalid")),
        ("PUT", "/v1/activities/a", r#"{"activity_id": "b", "events": []}"#, (400, "invalid")),
        (
            "PUT",
            "/v1/activities/a",
            r#"{"definition": "none", "wdos": {}}"#,
            (422, "unknown-definition"),
        ),
        (
            "PUT",
            "/v1/activities/a",
            r#"{"definition": "approvals", "wdos": {}}"#,
            (422, "missing-data"),
        ),
        ("PUT", "/v1/activities/a", r#"{"events": [], "lookback": "9d"}"#, (422, "limit-exceeded")),
        ("PUT", "/v1/definitions/bad", "<event-wait", (400, "invalid")),
        ("POST", "/v1/events", &faulty, (400, "invalid")),
        ("POST", "/v1/events", &many, (422, "limit-exceeded")),
        ("POST", "/v1/events", &large, (422, "limit-exceeded")),
        ("POST", "/v1/events", &" ".repeat((8 << 20) + 1), (413, "limit-exceeded")),
        ("GET", "/v1/activities/a?wait=2m", "", (400, "invalid")),
        ("GET", "/v1/activities?limit=0", "", (400, "invalid")),
        ("GET", "/v1/activities?stat=waiting", "", (400, "invalid")),
        ("GET", "/v1/activities/case/17", "", (404, "not-found")),
        ("POST", "/v1/status", "", (405, "invalid")),
        ("POST", "/v1/dead-letters/0-999/replay", "", (404, "not-found")),
    ] {
        assert_eq!(api.call(method, path, body).problem(), expected, "{method} {path}");
    }
    assert!(ns.topics.end_offsets(&ns.topic("events")).iter().all(|(_, end)| *end == 0));
    assert_eq!(api.get("/v1/activities")["activities"], json!([]));
}

#[test]
fn listing_pages_through_every_match_once_in_order() {
    let ns = Namespace::new();
    let instance = ns.start(&["--definitions", &ns.file("approvals.xml", APPROVALS)]);
    let api = instance.api();
    let id = |n| format!("order*{n:04}");
    let order = |n| register(&id(n), if n % 3 == 0 { &[] } else { &["A/B/1"] });
    ns.send_all((0..3000).map(order).map(Record::command));
    ns.send(Record::command(from_approvals("zone")).at(now() - 90 * MINUTE));
    ns.all_completions();

    let all = |filters: &str| {
        let (mut ids, mut after) = (Vec::new(), String::new());
        loop {
            let page = api.get(&format!("/v1/activities?limit=700&{filters}{after}"));
            ids.extend(column(&page["activities"], "activity_id").into_iter().map(str::to_owned));
            let Some(next) = page["next"].as_str() else { return ids };
            after = format!("&after={}", encoded(next));
        }
    };
    let ids = |keep: fn(&i32) -> bool| (0..3000).filter(keep).map(id).collect::<Vec<_>>();
    assert_eq!(all("prefix=order*"), ids(|_| true));
    assert_eq!(all("prefix=order*&state=completed"), ids(|n| n % 3 == 0));
    assert_eq!(all("state=waiting&newer_than=1h"), ids(|n| n % 3 != 0));
    assert_eq!(all("prefix=order*012"), ids(|n| (120..130).contains(n)));
    assert_eq!(all("older_than=1h"), ["zone"]);
    assert_eq!(all("definition=approvals"), ["zone"]);

    let key = api.get("/v1/events/explain?event_class=A&event_type=B&match_key=1");
    assert_eq!((key["waiting"].as_array().unwrap().len(), &key["more"]), (100, &json!(true)));
    wait::until("the status to count them", || api.get("/v1/status")["waiting"] == 2001);
}

#[test]
fn a_dead_letter_is_replayed_with_its_original_timestamp() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let api = instance.api();
    let time = now() - 10 * MINUTE;
    let sent = ns.send(Record::command(from_approvals("case")).at(time).header("mine", "x"));
    ns.send_all(
        ["Task/Close/1", "Parent/Approve/2"]
            .map(|name| Record::event(event(name)).at(time + MINUTE)),
    );
    ns.dead_letter(&sent);

    let page = api.get("/v1/dead-letters");
    let [dead_letter] = &page["dead_letters"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!(
        (&dead_letter["error"], &dead_letter["headers"]),
        (&json!("unknown-definition"), &json!({"mine": "x"}))
    );
    assert_eq!(
        api.get(&format!("/v1/dead-letters?after={}", page["next"].as_str().unwrap()))["dead_letters"],
        json!([])
    );

    api.call("PUT", "/v1/definitions/approvals", APPROVALS).expect(200);
    assert_eq!(column(&api.get("/v1/definitions")["definitions"], "name"), ["approvals"]);
    api.call(
        "POST",
        &format!("/v1/dead-letters/{}/replay", dead_letter["id"].as_str().unwrap()),
        "",
    )
    .expect(202);
    assert_eq!(ns.satisfied("case").json["registered_at"], rfc3339(time));
}
