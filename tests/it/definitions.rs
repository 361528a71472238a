//! Definitions: their names, resolving them against WDOs, and sharing them between instances.

use crate::support::input::register_from;
use crate::support::*;

/// An activity that waits for `Task/<event_type>` of the task in `Context_Task`.
fn task_wait(id: u32, event_type: &str) -> String {
    format!(
        r#"<event-wait-activity id="{id}"><event-wait wait-on-all-events="true"><events>
             <event event-class="Task" event-type="{event_type}" identifier="1">
               <event-match-attribute wdo-name="Context_Task" name="taskID"/>
             </event>
           </events></event-wait></event-wait-activity>"#
    )
}

fn for_task(activity: &str, definition: &str) -> Value {
    register_from(activity, definition, json!({"Context_Task": {"taskID": 1}}))
}

const SIGN_OFF: &str = r#"
    <event-wait-activity id="1"><event-wait wait-on-all-events="true"><events>
      <event event-class="Lead" event-type="Sign" identifier="1">
        <event-match-attribute wdo-name="Leads[Context_Loop.loopCount]" name="id"/>
      </event>
      <event event-class="Peer" event-type="Sign" identifier="2">
        <event-match-attribute wdo-name="Peers" name="id"/>
        <multiple-occurring-event><list-wdo-name>Peers</list-wdo-name></multiple-occurring-event>
      </event>
    </events></event-wait></event-wait-activity>"#;

#[test]
fn a_directory_of_definitions_is_named_by_file_stem_and_activity_id() {
    let ns = Namespace::new();
    let activities = task_wait(10, "Open") + &task_wait(20, "Close");
    let process =
        format!("<workflow-process><activities>{activities}</activities></workflow-process>");
    ns.file("flows/Review_v1.xml", process);
    ns.file("flows/single.xml", task_wait(7, "Defer"));
    let _instance = ns.start(&["--definitions", "flows"]);

    for (name, wait) in [
        ("Review_v1:10", "Task/Open/1"),
        ("Review_v1:20", "Task/Close/1"),
        ("single:7", "Task/Defer/1"),
        ("single", "Task/Defer/1"),
    ] {
        ns.command(for_task(name, name));
        assert_eq!(ns.still_waits_for(name), [wait]);
    }
    let ambiguous = ns.command(for_task("ambiguous", "Review_v1"));
    assert_eq!(ns.dead_letter(&ambiguous).error(), "unknown-definition");
}

#[test]
fn absent_data_refuses_a_registration_and_only_an_explicit_empty_list_is_empty() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--definitions", &ns.file("sign-off.xml", SIGN_OFF)]);
    let wdos = json!({"Context_Loop": {"loopCount": 0}, "Leads": [{"id": 1}], "Peers": []});
    let without_peers = json!({"Context_Loop": {"loopCount": 0}, "Leads": [{"id": 1}]});

    for (wdos, cause) in [
        (without_peers, "Peers"),
        (wdos.clone().with("Peers", Value::Null), "Peers"),
        (wdos.clone().with("Peers", json!([{"id": 2}, {"name": "no id"}])), "Peers"),
        (wdos.clone().with("Leads", json!([{"id": null}])), "Leads"),
        (wdos.clone().with("Context_Loop", json!({"loopCount": 1})), "Leads"),
        (wdos.clone().with("Context_Loop", json!({})), "loopCount"),
    ] {
        let dead_letter = ns.dead_letter(&ns.command(register_from("case", "sign-off", wdos)));
        assert_eq!(dead_letter.error(), "missing-data", "{dead_letter:?}");
        assert!(
            dead_letter.explanation().contains(cause),
            "{cause:?} is not named in {dead_letter:?}"
        );
    }

    ns.command(register_from("case", "sign-off", wdos));
    assert_eq!(ns.still_waits_for("case"), ["Lead/Sign/1"]);
}

#[test]
fn a_file_as_an_editor_saved_it_gives_the_same_waits_as_a_clean_one() {
    let ns = Namespace::new();
    let xml = task_wait(1, "Prüfen").replace('\n', "\r\n<!-- geändert -->");
    let declared = |encoding| format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>\r\n{xml}");
    let utf16 = format!("\u{feff}{}", declared("UTF-16"));
    let latin1 = declared("ISO-8859-1").chars().map(|c| u8::try_from(c).unwrap()).collect();
    let files: [(_, Vec<u8>); 3] = [
        ("marked", format!("\u{feff}{xml}").into_bytes()),
        ("utf16", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("latin1", latin1),
    ];
    for (name, bytes) in &files {
        ns.file(&format!("flows/{name}.xml"), bytes);
    }
    let _instance = ns.start(&["--definitions", "flows"]);

    for (name, _) in &files {
        ns.command(for_task(name, name));
    }
    ns.raise("Task/Prüfen/1");

    for (name, _) in &files {
        assert_eq!(ns.satisfied(name).events(), ["Task/Prüfen/1"]);
    }
}

/// What `flow` means to whichever instances read the commands, asked on every partition.
#[track_caller]
fn assert_flow_waits_for(ns: &Namespace, round: &str, wait: &str) {
    let ids: Vec<_> = (0..PARTITIONS).map(|n| format!("{round}-{n}")).collect();
    ns.send_all(
        ids.iter().zip(0..).map(|(id, n)| Record::command(for_task(id, "flow")).partition(n)),
    );
    for id in &ids {
        assert_eq!(ns.still_waits_for(id), [wait], "{id}");
    }
}

#[test]
fn every_instance_uses_the_last_definition_loaded_and_a_restart_does_not_undo_it() {
    let ns = Namespace::new();
    let old = ns.file("old/flow.xml", task_wait(1, "Old"));
    let new = ns.file("new/flow.xml", task_wait(1, "New"));

    let with_old = ns.start(&["--definitions", &old]);
    let _with_none = ns.start(&[]);
    with_old.stop();
    ns.command(for_task("veteran", "flow"));
    assert_flow_waits_for(&ns, "shared", "Task/Old/1");

    let with_new = ns.start(&["--definitions", &new]);
    ns.await_shared_by(2);
    assert_flow_waits_for(&ns, "replaced", "Task/New/1");

    with_new.stop();
    let _restarted = ns.start(&["--definitions", &old]);
    ns.await_shared_by(2);
    assert_flow_waits_for(&ns, "restarted", "Task/New/1");

    // A registration is resolved once, and repeating it is no conflict though it would now differ.
    ns.command(for_task("veteran", "flow"));
    assert_eq!(ns.still_waits_for("veteran"), ["Task/Old/1"]);
    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
}
