//! An amendment has its place in the order, and a refused one leaves no trace.

use super::{DAY, EXAMPLE_TRIGGERS, end, raised};
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

#[test]
fn the_later_of_two_close_deadline_amendments_holds_live_and_after_a_rebuild() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let flags = ["--redis", &redis.url(None), "--tolerance", "2s"];
    let instance = ns.start(&flags);
    // Each pair of partitions is used both ways round, since either may be read first.
    let cases = |group: &'static str| {
        [(0, 1), (1, 0)].map(|partitions| (format!("{group}/{}", partitions.0), partitions))
    };
    let all = [cases("live"), cases("rebuilt")].concat();
    let registered = now();
    ns.send_all(
        all.iter().map(|(id, _)| Record::command(register(id, &["Pay/Done/1"])).at(registered)),
    );
    ns.settle();
    time::await_clock(registered + 301);
    let later = now();
    let moved = |id: &str, days: i64| {
        let deadline = json!({"at": rfc3339(later + days * DAY)});
        Record::command(amend(id, &format!("{days}d")).with("deadline", deadline))
    };

    ns.send_all(all.iter().map(|(id, (one, _))| moved(id, 7).partition(*one).at(later)));
    ns.send_all(all.iter().map(|(id, (_, other))| moved(id, 1).partition(*other).at(later - 300)));

    let deadlines = |group| cases(group).map(|(id, _)| end(&ns, &id).json["deadline"].clone());
    let live = deadlines("live");
    instance.stop();
    redis.run("FLUSHALL");
    rebuild::run(&ns, &flags);
    let _instance = ns.start(&flags);
    let expected = rfc3339(later + 7 * DAY);
    assert_eq!([live, deadlines("rebuilt")], [[expected.as_str(); 2]; 2]);
}

#[test]
fn an_amendment_precedes_the_deciding_event_of_its_millisecond_though_some_trigger_has_rearm() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", EXAMPLE_TRIGGERS]);
    ns.command(register("case", &["Parent/Approve/1"]));
    ns.settle();

    let amended = ns.command(amend("case", "child").with("add", [event("Child/Approve/2")]));
    ns.send(raised("Parent/Approve/1").at(amended.time));

    assert_eq!(ns.still_waits_for("case"), ["Child/Approve/2"]);
    assert_eq!(ns.notices_so_far().len(), 0, "refused amendments");
}

#[test]
fn a_refused_into_does_not_give_a_flat_activity_the_limits_of_a_tree() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("job", &["Job/Started/1"]));
    let tasks = Vec::from_iter((0..1200).map(|n| event(&format!("Task/Done/{n}"))));

    ns.command(amend("job", "mistyped").with("into", "typo").with("add", &tasks[..1]));
    assert_eq!(ns.notice("job").json["error"], "invalid");
    ns.command(amend("job", "tasks").with("add", tasks));

    let completion = end(&ns, "job");
    assert_eq!(completion.json["total"], 1201, "{:?}", ns.notices_so_far());
    assert_eq!(completion.list("amendments").len(), 1);
}
