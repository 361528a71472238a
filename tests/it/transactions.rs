//! Input from transactional producers.

use crate::support::*;

#[test]
fn records_of_an_aborted_transaction_never_count_and_committed_ones_do() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("order", &["Pay/Done/aborted", "Pay/Done/committed"]));

    let aborted = ns.transaction();
    aborted.send_all([
        Record::event(event("Pay/Done/aborted")),
        Record::command(register("aborted", &[])),
        Record::command(cancel("order").with("reason", "aborted")),
        Record::raw("events", "not json"),
    ]);
    aborted.abort();
    let committed = ns.transaction();
    committed.send_all([
        Record::event(event("Pay/Done/committed")),
        Record::command(register("committed", &[])),
    ]);
    committed.commit();

    ns.satisfied("committed");
    assert_eq!(ns.completed_activities(), ["committed"]);
    assert_eq!(ns.still_waits_for("order"), ["Pay/Done/aborted"]);
    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
}
