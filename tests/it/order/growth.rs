//! A backlog costs in proportion to its size, fits the chart's memory, and lets others complete.

use std::iter::{once, repeat_n};

use super::cost::{Load, assert_fits, assert_proportional, size};
use super::{end, raised, register_tree};
use crate::support::avro::{long, strings};
use crate::support::*;

struct RoundsOfThree;

impl Load for RoundsOfThree {
    fn settings(&self, _: &Namespace) -> String {
        r#"[[triggers]]
           name = "batches"
           on = "Box/Packed"
           rearm = true
           register = '''{"activity_id": "batch", "events": [
             {"event_class": "Box", "event_type": "Packed", "match_key": 1, "count": 3}]}'''"#
            .into()
    }

    fn records(&self, rounds: usize) -> Vec<Record> {
        vec![raised("Box/Packed/1"); 3 * rounds]
    }

    fn assert_outcome(&self, ns: &Namespace, rounds: usize) {
        let completions = ns.await_completions("batch", rounds);
        assert_eq!(completions.len(), rounds);
        assert!(completions.iter().all(|round| round.list("events").len() == 3));
    }
}

#[test]
fn many_rounds_of_one_id_cost_in_proportion() {
    assert_proportional(&RoundsOfThree, size(800, 10_000));
}

struct AmendedSum;

impl Load for AmendedSum {
    fn records(&self, parts: usize) -> Vec<Record> {
        let sum = event("Pay/Part/1").with("sum", "1").with("at_least", parts);
        let amended_and_paid = (0..parts).flat_map(|n| {
            let moved = amend("invoice", &n.to_string()).with("deadline", json!({"after": "1d"}));
            [Record::command(moved), raised("Pay/Part/1")]
        });
        once(Record::command(register_tree("invoice", [sum]))).chain(amended_and_paid).collect()
    }

    fn assert_outcome(&self, ns: &Namespace, parts: usize) {
        let completion = ns.satisfied("invoice");
        let is_cut = completion.json["truncated"] == true;
        assert!(is_cut || completion.list("amendments").len() == parts, "{completion:?}");
        assert_eq!(ns.notices_so_far().len(), 0, "refused amendments");
    }
}

#[test]
fn deadline_amendments_among_the_events_of_a_sum_cost_in_proportion() {
    assert_proportional(&AmendedSum, size(2000, 8000));
}

struct SequenceOnOneKey;

impl Load for SequenceOnOneKey {
    fn records(&self, steps: usize) -> Vec<Record> {
        let members = (0..steps).map(|n| event("Belt/Moved/1").with("name", format!("step-{n}")));
        let belt = register_tree("belt", Value::from_iter(members)).with("need", "sequence");
        once(Record::command(belt)).chain(repeat_n(raised("Belt/Moved/1"), 10 * steps)).collect()
    }

    fn assert_outcome(&self, ns: &Namespace, steps: usize) {
        assert_eq!(ns.satisfied("belt").list("events").len(), steps);
    }
}

#[test]
fn a_long_sequence_on_one_key_costs_in_proportion() {
    assert_proportional(&SequenceOnOneKey, size(240, 999));
}

struct CancelsByTwoLabels;

impl Load for CancelsByTwoLabels {
    fn records(&self, orders: usize) -> Vec<Record> {
        // The label that all have sorts before `order` in some cancels, and after it in others.
        let registrations = (0..=orders).map(|n| {
            register(&format!("order/{n}"), &[&format!("Pay/Done/{n}")])
                .with("labels", json!({"app": "shop", "order": n, "zone": "shop"}))
        });
        let cancels = (0..orders).map(|n| {
            let labels = json!({"order": n}).with(["app", "zone"][n % 2], "shop");
            json!({"command": "cancel", "labels": labels})
        });
        registrations.chain(cancels).map(Record::command).collect()
    }

    fn assert_outcome(&self, ns: &Namespace, orders: usize) {
        let completions = ns.await_completions("order/", orders);
        assert!(completions.iter().all(|completion| completion.outcome() == "cancelled"));
        ns.raise(&format!("Pay/Done/{orders}"));
        ns.satisfied(&format!("order/{orders}"));
    }
}

#[test]
fn cancels_by_a_rare_and_a_common_label_cost_in_proportion() {
    assert_proportional(&CancelsByTwoLabels, size(6000, 10_000));
}

struct ManyTriggers;

impl ManyTriggers {
    const COUNT: usize = 32;
}

impl Load for ManyTriggers {
    fn settings(&self, _: &Namespace) -> String {
        String::from_iter((0..Self::COUNT).map(|n| {
            format!(
                r#"[[triggers]]
                   name = "check-{n}"
                   on = "Order/Placed"
                   register = '''{{"activity_id": "check-{n}/" + event.match_key, "events": [
                     {{"event_class": "Check", "event_type": "Done", "match_key": event.match_key}}]}}'''
                "#
            )
        }))
    }

    fn records(&self, orders: usize) -> Vec<Record> {
        let placed = (0..orders).map(|n| raised(&format!("Order/Placed/{n}")));
        placed.chain([0, orders - 1].map(|n| raised(&format!("Check/Done/{n}")))).collect()
    }

    fn assert_outcome(&self, ns: &Namespace, _: usize) {
        let completions = ns.await_completions("check-", 2 * Self::COUNT);
        assert!(completions.iter().all(|completion| completion.outcome() == "satisfied"));
    }
}

#[test]
fn many_triggers_on_each_of_many_events_fit_in_memory() {
    assert_fits(&ManyTriggers, size(6000, 10_000));
}

/// Every event gives the same id, so that each registration is built but only one is stored.
struct HugeTrigger;

impl Load for HugeTrigger {
    fn settings(&self, _: &Namespace) -> String {
        r#"[[triggers]]
           name = "stocktaking"
           on = "Stock/Ordered"
           register = '''{"activity_id": "stock", "events": event.data.aisles.map(aisle,
             {"event_class": "Counted", "event_type": aisle, "match_keys": event.data.shelves})}'''"#
            .into()
    }

    fn records(&self, events: usize) -> Vec<Record> {
        let data = json!({"aisles": Value::from_iter(0..240), "shelves": Value::from_iter(0..200)});
        vec![Record::event(event("Stock/Ordered/1").with("data", data)); events]
    }

    fn assert_outcome(&self, ns: &Namespace, _: usize) {
        assert_eq!(end(ns, "stock").json["total"], 48_000);
    }
}

#[test]
fn small_events_whose_trigger_builds_a_huge_registration_fit_in_memory() {
    assert_fits(&HugeTrigger, size(30, 100));
}

/// Each of a record's 10,000 items takes one byte in Avro, and its field's long name in JSON.
struct SwellingAvro;

impl Load for SwellingAvro {
    fn settings(&self, ns: &Namespace) -> String {
        let item = json!({"type": "record", "name": "Item",
            "fields": [{"name": "f".repeat(190), "type": "boolean"}]});
        let schema = json!({"type": "record", "name": "Event", "fields": [
            {"name": "event_class", "type": "string"}, {"name": "event_type", "type": "string"},
            {"name": "match_key", "type": "string"},
            {"name": "data", "type": {"type": "array", "items": item}}]});
        ns.file("event.avsc", schema.to_string());
        format!("[[sources]]\ntopics = '{}'\nschema = 'event.avsc'", ns.topic("scans"))
    }

    fn records(&self, scans: usize) -> Vec<Record> {
        const ITEMS: usize = 10_000;
        let items = [long(ITEMS as i64), vec![1; ITEMS], long(0)].concat();
        let scan = Record::raw("scans", [strings(&["Scan", "Made", "1"]), items].concat());
        let all = register_tree("scans", [event("Scan/Made/1").with("count", scans)]);
        once(Record::command(all)).chain(repeat_n(scan, scans)).collect()
    }

    fn assert_outcome(&self, ns: &Namespace, scans: usize) {
        assert_eq!(ns.satisfied("scans").list("events").len(), scans);
    }
}

#[test]
fn avro_that_decodes_to_two_hundred_times_its_size_fits_in_memory() {
    assert_fits(&SwellingAvro, size(300, 1000));
}

/// Each order looks back over all the prices, of which only the last passes its filter.
struct LookbacksOnAHotKey;

impl Load for LookbacksOnAHotKey {
    fn settings(&self, _: &Namespace) -> String {
        r#"[[triggers]]
           name = "limit-order"
           on = "Order/Placed"
           register = '''{"activity_id": "order/" + event.match_key, "lookback": "5m",
             "context": event.data, "events": [{"event_class": "Price", "event_type": "Set",
             "match_key": 1, "where": "event.data.price <= context.limit"}]}'''"#
            .into()
    }

    fn records(&self, orders: usize) -> Vec<Record> {
        let prices = repeat_n(1_000_000, 4 * orders).chain([0]);
        let set = prices.map(|price| event("Price/Set/1").with("data", json!({"price": price})));
        let placed = (0..orders)
            .map(|n| event(&format!("Order/Placed/{n}")).with("data", json!({"limit": n})));
        set.chain(placed).map(Record::event).collect()
    }

    fn assert_outcome(&self, ns: &Namespace, orders: usize) {
        for completion in ns.await_completions("order/", orders) {
            assert_eq!(completion.json["events"][0]["data"]["price"], 0, "{completion:?}");
        }
    }
}

#[test]
fn triggered_lookbacks_with_filters_on_a_hot_key_cost_in_proportion() {
    assert_proportional(&LookbacksOnAHotKey, size(400, 2000));
}

/// The lookbacks are billions of filter steps, which take longer than a test waits for anything.
#[test]
fn triggered_lookbacks_with_filters_on_a_hot_key_hold_up_no_other_activity() {
    const BYSTANDERS: usize = 16 * namespace::SHARDS;
    const SEARCH: &str = r#"
        [[triggers]]
        name = "search"
        on = "Order/Placed"
        register = '''{"activity_id": "order/" + event.match_key, "lookback": "5m",
          "context": event.match_key, "events": [{"event_class": "Stock", "event_type": "Listed",
          "match_key": 1, "where": "event.data.exists(item, item == context)"}]}'''"#;
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", &ns.file("settings.toml", SEARCH)]);
    let bystander = |n| register(&format!("bystander/{n}"), &["Bystander/Done/1"]);
    ns.send_all((0..BYSTANDERS).map(bystander).map(Record::command));
    ns.send_all(repeat_n(Record::event(event("Stock/Listed/1").with("data", vec![0; 2000])), 1000));
    ns.settle();
    let placed = ns.send_all((1..=2000).map(|n| raised(&format!("Order/Placed/{n}"))));
    // A trigger's registration starts one tolerance after its event.
    time::await_clock(placed.last().unwrap().time + 2 * namespace::TOLERANCE);

    ns.raise("Bystander/Done/1");

    let completions = ns.await_completions("bystander/", BYSTANDERS);
    assert!(completions.iter().all(|completion| completion.outcome() == "satisfied"));
    assert_eq!(ns.records("dead-letters").len(), 0);
}
