//! Cancelling is always safe: while waiting, before the registration, or after the completion.

use crate::support::time::instant;
use crate::support::*;

#[test]
fn a_cancel_ends_a_waiting_activity_with_its_reason_and_what_it_had() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("order", &["Pay/Done/1", "Parcel/Sent/1"]).with("context", json!([7])));
    ns.command(register("neighbour", &["Parcel/Sent/1"]));
    ns.raise("Pay/Done/1");
    ns.settle();

    let cancelled = ns.command(cancel("order").with("reason", "withdrawn"));

    let completion = ns.completion("order");
    assert_eq!(completion.outcome(), "cancelled");
    assert_eq!(completion.header("outcome"), Some("cancelled"));
    assert_eq!(completion.json["reason"], "withdrawn");
    assert_eq!(completion.json["context"], json!([7]));
    assert_eq!(completion.events(), ["Pay/Done/1"]);
    assert_eq!(completion.missing(), ["Parcel/Sent/1"]);
    assert_eq!(instant(&completion.json["completed_at"]), cancelled.time);

    ns.command(cancel("order"));
    ns.raise("Parcel/Sent/1");
    ns.satisfied("neighbour");
    assert_eq!(ns.completed_activities(), ["neighbour", "order"]);
}

#[test]
fn a_cancel_that_comes_before_its_registration_is_remembered() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.raise("Pay/Done/1");
    let registrations = [
        register("would wait", &["Pay/Done/2"]),
        register("would look back", &["Pay/Done/1"]).with("lookback", "5m"),
        register("would complete at once", &[]),
    ];
    for registration in &registrations {
        ns.command(cancel(registration["activity_id"].as_str().unwrap()).with("reason", "early"));
    }
    assert_eq!(ns.completed_activities(), [""; 0]);

    for registration in registrations {
        let registered = ns.command(registration.clone());
        let completion = ns.completion(registration["activity_id"].as_str().unwrap());
        assert_eq!(completion.outcome(), "cancelled", "{completion:?}");
        assert_eq!(completion.json["reason"], "early");
        assert_eq!(instant(&completion.json["completed_at"]), registered.time);
    }
}

#[test]
fn a_cancel_after_the_completion_does_nothing() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.raise("Pay/Done/1");
    ns.satisfied("order");

    ns.command(cancel("order"));

    assert_eq!(ns.completed_activities(), ["order"]);
    assert_eq!(ns.all_dead_letters().len(), 0);
}
