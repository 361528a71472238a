//! What came first decides, in whatever order the partitions are read.

use crate::support::output::Output;
use crate::support::time::Ms;
use crate::support::*;

/// Sends the registration, and then the rivals a minute apart, each on a partition of its own.
/// The service reads the one at `read_last` only after all that it can of the others. Gives the
/// completion, and the time of each rival.
fn race(registration: Value, rivals: &[Record], read_last: usize) -> (Output, Vec<Ms>) {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    let registered = ns.send(Record::command(registration).partition(PARTITIONS - 1).at(start));
    let (held_topic, held_partition) = (&rivals[read_last].topic, read_last as i32);
    let gate = ns.hold_back(held_topic, held_partition);
    let placed =
        rivals.iter().cloned().zip(0..).map(|(rival, number)| {
            rival.partition(number).at(start + Ms::from(number + 1) * MINUTE)
        });
    let sent = ns.send_all(placed);

    let instance = ns.start(&[]);
    ns.await_applied(&registered);
    if held_topic == "events" {
        instance.await_stalled_by(&ns.topic(held_topic), held_partition);
    } else {
        // Events wait for earlier commands, so their partitions are stalled too.
        instance.await_log(&["the frontier is stalled"]);
    }
    gate.commit();

    let completions = ns.all_completions();
    let [completion] = &completions[..] else { panic!("not one completion: {completions:?}") };
    (completion.clone(), sent.iter().map(|sent| sent.time).collect())
}

fn raised(name: &str) -> Record {
    Record::event(event(name))
}

fn assert_reject_wins(read_last: usize) {
    let registration = register("case", &["Case/Approve/1", "Case/Reject/1"]).with("need", "any");
    let rivals = ["Case/Reject/1", "Case/Approve/1"].map(raised);

    let (completion, times) = race(registration, &rivals, read_last);

    assert_eq!(completion.outcome(), "satisfied");
    assert_eq!(completion.events(), ["Case/Reject/1"]);
    assert_eq!(completion.json["completed_at"], rfc3339(times[0]));
    assert_eq!(completion.json["next_since"], rfc3339(times[0] + 1));
}

#[test]
fn reject_and_a_minute_later_approve_gives_reject_when_approve_is_read_first() {
    assert_reject_wins(0);
}

#[test]
fn reject_and_a_minute_later_approve_gives_reject_when_reject_is_read_first() {
    assert_reject_wins(1);
}

#[test]
fn a_quorum_is_made_of_the_earliest_events_though_later_ones_would_have_filled_it() {
    let votes = ["Vote/Cast/a", "Vote/Cast/b", "Vote/Cast/c"];

    let (completion, times) = race(register("vote", &votes).with("need", 2), &votes.map(raised), 0);

    assert_eq!(completion.events(), votes[..2]);
    assert_eq!(completion.json["completed_at"], rfc3339(times[1]));
}

#[test]
fn an_event_beats_a_later_cancel_that_is_read_first() {
    let rivals = [raised("Pay/Done/1"), Record::command(cancel("order"))];

    let (completion, times) = race(register("order", &["Pay/Done/1"]), &rivals, 0);

    assert_eq!(completion.outcome(), "satisfied");
    assert_eq!(completion.json["completed_at"], rfc3339(times[0]));
}

#[test]
fn a_cancel_beats_a_later_event_that_could_be_read_first() {
    let rivals = [Record::command(cancel("order")), raised("Pay/Done/1")];

    let (completion, times) = race(register("order", &["Pay/Done/1"]), &rivals, 0);

    assert_eq!(completion.outcome(), "cancelled");
    assert_eq!(completion.missing(), ["Pay/Done/1"]);
    assert_eq!(completion.json["completed_at"], rfc3339(times[0]));
}
