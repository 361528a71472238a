//! Amending, and cancelling by label, through the API, the command line and the console.

use super::APPROVALS;
use super::browser::{Browser, ENTER, TAB};
use super::command_line::run;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=document.title='run'>";

#[test]
fn a_patch_answers_with_the_amended_activity_or_with_why_it_was_refused() {
    let ns = Namespace::new();
    let instance = ns.start(&["--definitions", &ns.file("approvals.xml", APPROVALS)]);
    let api = instance.api();
    let wdos = json!({"Context_Task": {"taskID": 42}, "Context_Loop": {"loopCount": 0},
        "ParentList": [{"identifier": 501}], "ChildDetails": Value::from_iter((0..60).map(|n| json!({"identifier": n})))});
    api.call("PUT", "/v1/activities/case", json!({"definition": "approvals", "wdos": wdos}))
        .expect(201);
    let patch = |body: Value| api.call("PATCH", "/v1/activities/case", body);

    let change = json!({"id": "am-1", "remove": [event("Child/Approve/7")]});
    assert_eq!(
        [patch(change.clone()), patch(change)].map(|reply| reply.expect(200)["total"].take()),
        [61, 61]
    );
    assert_eq!(patch(json!({"add": [event("Child/Approve/40")]})).expect(200)["total"], 61);
    assert_eq!(
        patch(json!({"id": "am-2", "waive": [event("Child/Approve/7")]})).problem(),
        (400, "invalid")
    );
    assert!(api.explain("case")["refusals"][0]["message"].as_str().unwrap().contains("am-2"));
    assert_eq!(
        api.call("PATCH", "/v1/activities/other", json!({"seal": true})).problem(),
        (404, "not-found")
    );

    let children = json!({"event_class": "Child", "event_type": "Approve", "match_keys": Value::from_iter((0..60).filter(|&n| n != 7))});
    let all = json!({"id": "am-2", "waive": [children, event("Task/Close/42"), event("Parent/Approve/501")]});
    assert_eq!(patch(all.clone()).expect(200)["outcome"], "satisfied");
    assert_eq!(patch(all).status, 200);
    assert_eq!(patch(json!({"seal": true})).problem(), (409, "already-completed"));

    let command = |code, line: &str| run(&api.url, code, &Vec::from_iter(line.split(' ')));
    command(0, "activity register fan --open --label customer=77");
    let shown = command(
        0,
        "activity amend fan --add A/B/1 --add A/B/2 --deadline 7d --by ann --reason grown",
    );
    assert!(shown.contains("by ann (grown): added A/B/1, A/B/2; set the deadline to"), "{shown}");
    let shown = command(0, "activity amend fan --waive A/B/1 --no-deadline --seal");
    assert!(shown.contains("waived A/B/1; removed the deadline; sealed it"), "{shown}");
    assert!(command(1, "activity amend fan --remove nobody").contains(r#"remove names "nobody""#));
    assert!(command(0, "activity list --label customer=77").contains("fan"));
    assert!(
        command(1, "activity cancel --label customer=77").contains("cancels 1 waiting activity")
    );
    command(0, "activity cancel --label customer=77 --yes --reason sure");
    assert_eq!(ns.completion("fan").json["reason"], "sure");
}

#[test]
fn the_console_amends_an_activity_and_counts_before_it_cancels_by_label() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let labelled =
        |id, value| register(id, &["Parent/Approve/1"]).with("labels", json!({"customer": value}));
    let odd = format!("{MARKUP},x");
    ns.send_all(
        [labelled("case", &*odd), labelled("twin", &odd), labelled("other", "8")]
            .map(Record::command),
    );
    ns.settle();

    let browser = Browser::start();
    browser.open(&format!("{}/#/activity?id=case", instance.api().url));
    browser.choose("Amend");
    browser.await_text("Amend the activity");
    browser.press(&format!("Child{TAB}Approve{TAB}2{TAB}7d{TAB}{TAB}ann{TAB}{MARKUP}{ENTER}"));
    for text in ["Added Child/Approve/2", "Set the deadline to", "0 MET, 2 NEEDED"] {
        browser.await_text(text);
    }
    browser.choose("Waive");
    browser.await_text("counts as met");
    browser.press(&format!("{TAB}moved away{ENTER}"));
    browser.await_text("by ann: moved away");
    browser.screenshot("amended");
    let dots = "[...document.querySelectorAll('.timeline title')].map((title) => title.textContent).join()";
    assert!(browser.evaluate(dots).as_str().unwrap().contains("amended by ann (moved away)"));
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);

    browser.choose(&format!("customer={odd}"));
    browser.await_text("twin");
    browser.screenshot("labelled");
    browser.choose("Cancel all with these labels");
    browser.await_text("This ends 2 waiting activities");
    browser.press(&format!("closed{ENTER}"));
    assert_eq!(["case", "twin"].map(|id| ns.completion(id).json["reason"].take()), ["closed"; 2]);
    assert_eq!(ns.still_waits_for("other"), ["Parent/Approve/1"]);
    assert_eq!(browser.script_errors(), Vec::<Value>::new());
}
