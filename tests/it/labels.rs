//! Finding and cancelling by label.

use crate::support::*;

#[test]
fn a_cancel_by_label_ends_those_that_were_registered_before_it_and_still_waited() {
    const MANY: usize = 3000;
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    let labelled = |id: &str, site: &str| {
        let labels = json!({"customer": 77, "site": site});
        Record::command(register(id, &[&format!("Pay/Done/{id}")]).with("labels", labels)).at(start)
    };
    ns.send_all((0..MANY).map(|n| labelled(&format!("many-{n}"), "a=b")));
    ns.send_all([
        labelled("paid-before", "a=b"),
        labelled("paid-after", "a=b"),
        labelled("elsewhere", "c"),
    ]);
    let cancel = json!({"command": "cancel", "labels": {"site": "a=b", "customer": "77"}, "reason": "closed"});
    ns.send_all([
        Record::event(event("Pay/Done/paid-before")).at(start + MINUTE),
        Record::command(cancel).at(start + 2 * MINUTE),
        Record::event(event("Pay/Done/paid-after")).at(start + 3 * MINUTE),
        labelled("later", "a=b").at(start + 4 * MINUTE),
    ]);
    let instance = ns.start(&[]);

    let cancelled = ns.await_completions("many-", MANY);
    assert!(cancelled.iter().all(|one| one.json["completed_at"] == rfc3339(start + 2 * MINUTE)));
    assert_eq!(ns.completion("paid-after").json["reason"], "closed");
    assert_eq!(
        ns.satisfied("paid-before").json["labels"],
        json!({"customer": "77", "site": "a=b"})
    );
    assert_eq!(ns.all_completions().len(), MANY + 2);

    let list = |query: &str| instance.api().get(&format!("/v1/activities?{query}"));
    let ids = |query| {
        Value::from_iter(
            list(query)["activities"].as_array().unwrap().iter().map(|a| a["activity_id"].clone()),
        )
    };
    assert_eq!(ids("label=customer=77&state=waiting"), json!(["elsewhere", "later"]));
    assert_eq!(ids("label=customer=77&label=site%3Dc"), json!(["elsewhere"]));
    assert_eq!(ids("label=site=a=b&prefix=paid&after=paid-after"), json!(["paid-before"]));
    assert_eq!(
        list("label=site=a=b&count=true"),
        json!({"activities": [], "count": MANY + 3, "next": null})
    );
    for (method, query) in [("GET", "label=site"), ("GET", "lable=a=b"), ("DELETE", "reason=r")] {
        assert_eq!(
            instance.api().call(method, &format!("/v1/activities?{query}"), "").problem(),
            (400, "invalid")
        );
    }
}
