//! What comes again: an event's `id`, an activity's id, and the values of a `latest`.

use super::{HOUR, end, raised, register_tree};
use crate::support::time::Ms;
use crate::support::*;

fn identified(name: &str, id: impl ToString) -> Record {
    Record::event(event(name).with("id", id.to_string()))
}

#[test]
fn a_chain_of_repeats_longer_than_the_window_counts_the_same_in_one_batch_as_one_at_a_time() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let start = now();
    let chain = |name| [100, 50, 1].map(|age| identified(name, "same").at(start - age * MINUTE));

    ns.send_all(chain("Pay/Done/batch"));
    for record in chain("Pay/Done/singly") {
        ns.await_applied(&ns.send(record));
    }

    let [batch, singly] = ["batch", "singly"].map(|id| {
        ns.command(register(id, &[&format!("Pay/Done/{id}")]).with("lookback", "20m"));
        end(&ns, id)
    });
    assert_eq!(batch.outcome(), singly.outcome());
}

#[test]
fn a_repeat_on_another_instances_partition_neither_satisfies_a_later_wait_nor_starts_a_round() {
    const KEYS: i32 = 400;
    const ROUNDS: &str = r#"
        [[triggers]]
        name = "each-payment"
        on = "Pay/Done"
        rearm = true
        register = '''{"activity_id": "round/" + event.match_key, "events": [
          {"event_class": "Pay", "event_type": "Done", "match_key": event.match_key}]}'''"#;
    let ns = Namespace::new();
    ns.create_input_topics();
    // The gate keeps the first instance from reading the backlog alone.
    let gate = ns.transaction();
    gate.send_all((0..PARTITIONS).map(|partition| Record::null("events").partition(partition)));
    let start = now() - 10 * MINUTE;
    let each_key = || (0..KEYS).map(|n| (n, format!("Pay/Done/{n}"), start + Ms::from(n)));
    ns.send_all(
        each_key().map(|(n, name, time)| identified(&name, n).partition(n % PARTITIONS).at(time)),
    );
    ns.send_all(each_key().map(|(n, name, time)| {
        Record::command(register(&format!("later/{n}"), &[&name])).at(time + 5 * SECOND)
    }));
    ns.send_all(each_key().map(|(n, name, time)| {
        identified(&name, n).partition((n + 1) % PARTITIONS).at(time + 10 * SECOND)
    }));

    let _instances = ns.start_many::<2>(&["--config", &ns.file("settings.toml", ROUNDS)]);
    gate.commit();

    ns.await_completions("round/", KEYS as usize);
    let completed = ns.completed_activities();
    let count = |prefix| completed.iter().filter(|id| id.starts_with(prefix)).count();
    assert_eq!([count("later/"), count("round/")], [0, KEYS as usize]);
}

#[test]
fn an_event_delivered_again_after_the_window_does_not_meet_a_second_step() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 4 * HOUR;
    let steps = ["first", "second"].map(|name| event("Form/Signed/1").with("name", name));
    ns.send(Record::command(register_tree("form", steps).with("need", "sequence")).at(start));
    ns.send_all([MINUTE, 3 * HOUR].map(|after| identified("Form/Signed/1", "a").at(start + after)));

    let _instance = ns.start(&[]);

    assert_eq!(ns.still_waits_for("form"), ["Form/Signed/1"]);
}

#[test]
fn an_event_delivered_again_after_the_window_does_not_override_a_newer_state() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 4 * HOUR;
    let green = event("Build/Checked/1").with("latest", true).with("where", "event.data.green");
    let checked = |id: &str, green: bool| {
        Record::event(event("Build/Checked/1").with("id", id).with("data", json!({"green": green})))
    };
    ns.send_all([
        Record::command(register_tree("merge", [green, event("Review/Approve/1")])).at(start),
        checked("older", true).at(start + MINUTE),
        checked("newer", false).at(start + 2 * MINUTE),
        raised("Review/Approve/1").at(start + 3 * MINUTE),
        checked("older", true).at(start + 3 * HOUR),
    ]);

    let _instance = ns.start(&[]);

    assert_eq!(ns.still_waits_for("merge"), ["Build/Checked/1"]);
}

#[test]
fn a_sum_of_thousands_recognises_repeats_of_its_first_events() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 4 * HOUR;
    let sum = event("Pay/Part/1").with("sum", "1").with("at_least", 3200);
    ns.send(Record::command(register_tree("invoice", [sum])).at(start));
    ns.send_all((0..3000).map(|n| identified("Pay/Part/1", n).at(start + n * SECOND)));
    let _instance = ns.start(&[]);
    assert!(ns.all_completions().is_empty());

    ns.send_all((0..500).map(|n| identified("Pay/Part/1", n)));

    assert_eq!(ns.still_waits_for("invoice"), ["Pay/Part/1"]);
    let missing = &ns.completion("invoice").json["missing"][0];
    assert_eq!(missing["sum"], "3000");
}

#[test]
fn an_id_used_again_after_the_history_completes_twice_from_one_backlog() {
    const IDS: usize = 20;
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 30 * MINUTE;
    for (turn, time) in [start, start + 10 * MINUTE].into_iter().enumerate() {
        ns.send_all((0..IDS).flat_map(|n| {
            let payment = format!("Pay/Done/{n}");
            // The second use could pass for a repeat with an even id, and a conflict with an odd.
            let order =
                register(&format!("order/{n}"), &[&payment]).with("context", turn * (n % 2));
            [Record::command(order).at(time), raised(&payment).at(time + SECOND)]
        }));
    }

    let _instance = ns.start(&["--history", "1m"]);

    let mut twice = Vec::from_iter((0..2 * IDS).map(|n| format!("order/{}", n % IDS)));
    twice.sort();
    assert_eq!(ns.completed_activities(), twice);
    assert_eq!(ns.all_dead_letters().len(), 0);
}

#[test]
fn latest_counts_passing_values_that_follow_a_thousand_failing_ones() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let two_green = (event("Build/Checked/1").with("where", "event.data.green"))
        .with("latest", true)
        .with("distinct", "event.data.check")
        .with("count", 2);
    ns.command(register_tree("merge", [two_green]));

    ns.send_all((0..1002).map(|check| {
        let data = json!({"check": check, "green": check >= 1000});
        Record::event(event("Build/Checked/1").with("data", data))
    }));

    let completion = end(&ns, "merge");
    assert_eq!(completion.outcome(), "satisfied", "{completion:?}");
}
