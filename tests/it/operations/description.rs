//! The OpenAPI document and the JSON Schemas say what the service really does.

use crate::support::*;

#[test]
fn real_messages_and_answers_fit_their_schemas_and_wrong_ones_do_not() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let api = instance.api();
    let entry =
        json!({"event_class": "A", "event_type": "B", "match_keys": [1, "b"], "where": "true"});
    let deadline = json!({"at": rfc3339(now() - MINUTE), "complete": false, "reminders": ["1s"]});
    let command = json!({"command": "register", "activity_id": "a", "need": 2, "events": [entry],
        "cancel_on": [event("A/C/1")], "lookback": "1m", "deadline": deadline, "context": [1]});
    let raised = event("A/B/1").with("id", 1).with("raised_by", "ann").with("data", json!({}));
    ns.command(command.clone());
    ns.send(Record::event(raised.clone()));
    ns.raise("A/B/B");
    ns.command(register("refused", &[]).with("need", 1));
    ns.settle();
    let (passed, explanation) = (ns.notice("a").json, api.explain("a"));
    ns.command(cancel("a").with("reason", "r"));

    let counted = event("A/B/2").with("sum", "1").with("at_least", 2).with("name", "n");
    let steps = json!([counted, {"quiet": "1s", "events": [event("A/B/3")]}]);
    let tree = register("tree", &[]).with("events", [json!({"need": "sequence", "events": steps})]);
    let shown = api.call("PUT", "/v1/activities/tree", &tree).expect(201);

    let change =
        amend("tree", "1").with("add", [event("A/B/4")]).with("waive", [json!({"name": "n"})]);
    let amended = api
        .call("PATCH", "/v1/activities/tree", change.clone().with("deadline", false))
        .expect(200);

    let messages = [
        ("command", change.clone().with("deadline", false), true),
        ("command", change.with("deadline", true), false),
        ("command", json!({"command": "cancel", "labels": {"a": 1}}), true),
        ("command", tree.clone(), true),
        ("command", tree.with("events", [json!({"quiet": "1s", "count": 2})]), false),
        ("event", raised, true),
        ("event", json!({"match_key": true}), false),
        ("command", command.clone(), true),
        ("command", cancel("a"), true),
        ("command", command.with("need", "most"), false),
        ("completion", ns.completion("a").json, true),
        ("completion", json!({"activity_id": "a"}), false),
        ("notice", passed, true),
        ("notice", ns.notice("refused").json, true),
    ];
    let messages = messages
        .map(|(name, value, fits)| json!([api.get(&format!("/schemas/{name}.json")), value, fits]));
    let paths = [
        "/v1/activities",
        "/v1/status",
        "/v1/dead-letters",
        "/v1/completions",
        "/v1/notices",
        "/v1/definitions",
    ];
    let mut answers = paths.map(|path| json!([path, api.get(path)])).to_vec();
    answers.push(json!(["/v1/activities/{id}/explain", explanation]));
    answers.push(json!(["/v1/activities/{id}", api.get("/v1/activities/a")]));
    answers.push(json!(["/v1/activities/{id}", shown]));
    answers.push(json!(["/v1/activities/{id}", amended]));
    let cases =
        json!({"openapi": api.get("/openapi.json"), "messages": messages, "answers": answers});

    let printed =
        python::run("tests/python/validate.py", &[&ns.file("cases.json", cases.to_string())]);
    assert_eq!(printed.trim(), "24 checked");
}
