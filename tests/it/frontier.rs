//! Deadlines wait for unread input, and for nothing else.

use crate::support::time::Ms;
use crate::support::writer::Writer;
use crate::support::*;

/// Waits for events from `since` until this moment. What has been sent is thereby in time, however
/// long Kafka took to store it.
fn due_now(activity: &str, waits: &[&str], since: Ms) -> Value {
    let deadline = json!({"at": rfc3339(now())});
    register(activity, waits).with("since", rfc3339(since)).with("deadline", deadline)
}

#[test]
fn deadlines_fire_though_partitions_are_idle_or_were_never_written_to() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);

    for id in ["first", "second"] {
        ns.send(Record::command(due_now(id, &["Pay/Done/1"], now())).partition(0));
        assert_eq!(ns.completion(id).outcome(), "deadline");
    }
}

#[test]
fn deadlines_fire_when_partitions_end_in_a_commit_marker_or_an_aborted_transaction() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let end_in_markers = |round: &str| {
        let since = now();
        let [kept, lost] = ["kept", "lost"].map(|fate| format!("Pay/Done/{round}-{fate}"));
        let (committed, aborted) = (ns.hold_back("commands", 0), ns.hold_back("commands", 1));
        committed.send_all([Record::event(event(&kept)).partition(0)]);
        aborted.send_all([Record::event(event(&lost)).partition(1)]);
        committed.commit();
        aborted.abort();
        ns.send(Record::command(due_now(round, &[&kept, &lost], since)).partition(2));
    };

    end_in_markers("stopped");
    let _instance = ns.start(&[]);
    ns.completion("stopped");
    end_in_markers("running");

    for round in ["stopped", "running"] {
        let completion = ns.completion(round);
        assert_eq!(completion.outcome(), "deadline");
        assert_eq!(completion.missing(), [format!("Pay/Done/{round}-lost")]);
    }
}

#[test]
fn an_open_transaction_delays_deadlines_visibly_and_its_event_then_wins() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    assert!(ns.all_completions().is_empty(), "the frontier has reached the present");
    let open = ns.transaction();
    let paid = open.send_all([Record::event(event("Pay/Done/1")).partition(1)]).remove(0);
    ns.command(due_now("paid", &["Pay/Done/1"], paid.time));
    ns.command(due_now("unpaid", &["Pay/Done/2"], paid.time));

    // A stall is reported only after more than the tolerance, so both deadlines are overdue.
    instance.await_stalled_by(&paid.topic, 1);
    instance.await_log(&["the frontier is stalled", &format!("{}/1", paid.topic)]);
    wait::until("both activities to be counted as waiting", || {
        instance.metric("eventwait_waiting_activities") == [(String::new(), 2.0)]
    });
    open.commit();

    assert_eq!(ns.satisfied("paid").list("events")[0]["source"], paid.source());
    assert_eq!(ns.completion("unpaid").outcome(), "deadline");
    instance.await_log(&["the frontier has caught up"]);
    wait::until("the metric to blame no partition", || {
        instance.metric("eventwait_frontier_stalled_seconds").is_empty()
    });
}

#[test]
fn a_deadline_that_waited_for_a_transaction_fires_when_that_is_aborted() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let open = ns.transaction();
    let paid = open.send_all([Record::event(event("Pay/Done/1")).partition(2)]).remove(0);
    ns.command(due_now("order", &["Pay/Done/1"], paid.time));

    instance.await_stalled_by(&paid.topic, 2);
    open.abort();

    let completion = ns.completion("order");
    assert_eq!(completion.outcome(), "deadline");
    assert_eq!(completion.missing(), ["Pay/Done/1"]);
}

#[test]
fn a_deadline_waits_for_partitions_that_are_added_while_the_service_runs() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    assert!(ns.all_completions().is_empty(), "the frontier has reached the present");
    for suffix in ["commands", "events"] {
        ns.topics.grow(&ns.topic(suffix), PARTITIONS as usize + 2);
    }
    // The namespace's own producer remembers the old number of partitions.
    let writer = Writer::new(&servers::kafka(), &ns.name);

    let paid = writer.send_all([Record::event(event("Pay/Done/1")).partition(PARTITIONS)]);
    writer.send_all([
        Record::command(due_now("paid", &["Pay/Done/1"], paid[0].time)).partition(0),
        Record::command(due_now("unpaid", &["Pay/Done/2"], paid[0].time)).partition(PARTITIONS),
    ]);

    assert_eq!(ns.satisfied("paid").list("events")[0]["source"], paid[0].source());
    assert_eq!(ns.completion("unpaid").outcome(), "deadline");
}

#[test]
fn a_topic_taken_out_of_the_settings_no_longer_holds_deadlines_back() {
    let ns = Namespace::new();
    let both = format!("{},{}", ns.topic("events"), ns.topic("legacy"));
    let instance = ns.start(&["--event-topics", &both]);
    let legacy = |name| Record::raw("legacy", event(name).to_string()).partition(0);
    let read = ns.send(legacy("Pay/Done/read"));
    ns.await_applied(&read);
    instance.stop();
    ns.send(legacy("Pay/Done/unread"));
    ns.command(due_now("order", &["Pay/Done/read", "Pay/Done/unread"], read.time));

    let _instance = ns.start(&[]);

    let completion = ns.completion("order");
    assert_eq!(completion.outcome(), "deadline");
    assert_eq!(completion.events(), ["Pay/Done/read"]);
}
