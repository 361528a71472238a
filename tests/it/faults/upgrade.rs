//! Migrating the stores of the releases that wrote formats 1 and 2. `scripts/check-upgrade` builds those,
//! and runs the tests that need them.

use std::process::Command;

use super::deployment::Deployment;
use crate::support::instance::Instance;
use crate::support::process::{Process, eventwait_at};
use crate::support::*;

const MANY: usize = 10_000;

fn released(deployment: &Deployment) -> Command {
    let mut command = eventwait_at(&std::env::var("EVENTWAIT_TEST_RELEASED").unwrap());
    let mut flags = deployment.flags(&[]);
    // The release of format 1 has no such setting.
    if let Some(place) = flags.iter().position(|&flag| flag == "--auto-rebuild") {
        flags.drain(place..place + 2);
    }
    command.args(deployment.ns.serve(&flags).get_args());
    command
}

fn tokens(deployment: &Deployment) -> Vec<String> {
    let metas = deployment.redis.query::<Vec<String>>("KEYS *:meta");
    metas.iter().map(|meta| deployment.redis.query(&format!("HGET {meta} stamp"))).collect()
}

fn has_key(deployment: &Deployment, name: &str) -> bool {
    !deployment.redis.query::<Vec<String>>(&format!("KEYS *:{name}")).is_empty()
}

fn spawn(deployment: &Deployment) -> Process {
    Process::spawn(&mut deployment.ns.serve(&deployment.flags(&[])))
}

/// With its topic too small for any message, no completion can be published. None lifts the limit.
fn limit_completions(ns: &Namespace, bytes: Option<&str>) {
    let (topic, name) = (ns.topic("completions"), "max.message.bytes");
    let before = ns.topics.setting(&topic, name);
    ns.topics.configure(&topic, &Vec::from_iter(bytes.map(|bytes| (name, bytes))));
    wait::until("the limit to change", || ns.topics.setting(&topic, name) != before);
}

#[test]
fn an_instance_that_is_given_another_kafka_leaves_the_store_to_the_earlier_release() {
    let deployment = Deployment::self_healing(&[]);
    let (ns, redis) = (&deployment.ns, &deployment.redis);
    deployment.start(&[]).stop();
    let metas = redis.query::<Vec<String>>("KEYS *:meta");
    let token = |meta: &String| redis.query::<String>(&format!("HGET {meta} stamp"));
    let earlier = token(&metas[0]).replacen('3', "2", 1);
    for meta in &metas {
        let script = "return(redis.call('HSET',KEYS[1],'stamp',table.concat(ARGV,'\\32')))";
        redis.query::<i64>(&format!("EVAL {script} 1 {meta} {earlier}"));
    }
    ns.topics.delete_starting_with(&ns.topic("journal"));
    wait::until("the journal to go", || ns.topics.starting_with(&ns.topic("journal")).is_empty());

    let instance = Process::spawn(&mut ns.serve(&deployment.flags(&[])));

    wait::until("a refusal", || instance.stderr().contains("Kafka has never heard of"));
    assert!(metas.iter().all(|meta| token(meta) == earlier));
}

#[test]
#[ignore = "it needs a released binary"]
fn a_store_is_migrated_without_its_commands_despite_a_kill_in_each_phase() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let old = Instance::start(&mut released(&deployment));
    let each = |make: &dyn Fn(usize) -> Record| drop(ns.send_all((0..MANY).map(make)));
    let raised = |kind: &str, n| event(&format!("{kind}/{n}")).with("id", format!("{kind}-{n}"));
    for (prefix, last) in [("waits", "Gate/Opened/1"), ("unsent", "Mail/Sent/1")] {
        each(&|n| {
            Record::command(register(&format!("{prefix}-{n}"), &[&format!("Pay/Done/{n}"), last]))
        });
    }
    each(&|n| Record::event(raised("Pay/Done", n)));
    ns.settle();
    ns.topics.delete_all_records(&ns.topic("events"));
    each(&|n| Record::event(raised("Stock/Counted", n)));
    ns.settle();
    limit_completions(ns, Some("10"));
    ns.command(register("timer", &["Pay/Never/1"]).with("deadline", json!({"after": "15s"})));
    ns.raise("Mail/Sent/1");
    ns.settle();
    wait::until("a decision", || has_key(&deployment, "outbox"));
    old.kill();
    limit_completions(ns, None);
    ns.topics.delete_all_records(&ns.topic("commands"));

    let kill_once = |what: &str, holds: &dyn Fn(&Process) -> bool| {
        let instance = spawn(&deployment);
        wait::until(what, || holds(&instance));
    };
    let ends = || ns.topics.end_offsets(&ns.topic("completions"));
    let published = || ends().iter().map(|(_, end)| end).sum::<i64>();
    kill_once("the store to be taken", &|_| tokens(&deployment)[0].starts_with("3 "));
    kill_once("some of the outbox to be published", &|_| published() > MANY as i64 / 3);
    kill_once("the conversion", &|instance| instance.stderr().contains("converting"));
    assert!(has_key(&deployment, "activities"), "the kill came too late");
    let mut refused = Process::spawn(&mut released(&deployment));
    assert!(!refused.await_exit().success());
    assert!(refused.stderr().contains("the store has format 3"));
    kill_once("the state to be loaded", &|instance| {
        instance.stderr().contains("loading the state")
    });
    assert!(!tokens(&deployment)[0].ends_with("serving"), "the kill came too late");
    let _instance = deployment.start(&[]);
    assert!(!has_key(&deployment, "activities"));

    // These repeat earlier events, which must still be the ones that count.
    each(&|n| Record::event(raised("Stock/Counted", n).with("data", "repeat")));
    each(&|n| {
        let looks = register(&format!("looks-{n}"), &[&format!("Stock/Counted/{n}")]);
        Record::command(looks.with("lookback", "30m"))
    });
    ns.raise("Gate/Opened/1");
    assert_eq!(ns.completion("timer").outcome(), "deadline");
    for (prefix, events) in [("unsent-", 2), ("waits-", 2), ("looks-", 1)] {
        for completion in ns.await_completions(prefix, MANY) {
            assert_eq!(
                (completion.outcome(), &completion.json["satisfied"]),
                ("satisfied", &json!(events))
            );
            assert!(completion.json["events"][0]["data"].is_null());
        }
    }
    assert_eq!(ns.all_completions().len(), 3 * MANY + 1);
}

#[test]
#[ignore = "it needs a released binary"]
fn a_store_that_was_lost_is_left_to_the_earlier_release_and_migrated_once_that_has_healed_it() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let old = Instance::start(&mut released(&deployment));
    ns.command(register("done", &[]));
    ns.command(register("waits", &["Pay/Done/1", "Pay/Done/2"]));
    ns.raise("Pay/Done/1");
    ns.completion("done");
    ns.settle();
    old.stop();
    deployment.redis.run("FLUSHALL");

    let mut refused = spawn(&deployment);
    assert!(!refused.await_exit().success());
    assert!(refused.stderr().contains("Run the earlier release"), "{}", refused.stderr());
    assert_eq!(deployment.redis.query::<usize>("DBSIZE"), 0);

    let serve = released(&deployment);
    let mut heal = Command::new(serve.get_program());
    rebuild::finish(Process::spawn(heal.arg("rebuild").args(serve.get_args().skip(1))));
    let new = deployment.start(&[]);
    ns.raise("Pay/Done/2");
    assert_eq!(ns.satisfied("waits").events(), ["Pay/Done/1", "Pay/Done/2"]);
    assert_eq!(new.api().get("/v1/activities/done")["outcome"], "satisfied");
    ns.command(register("done", &[]));
    assert_eq!(ns.completed_activities(), ["done", "waits"]);
}

#[test]
#[ignore = "it needs a released binary"]
fn a_lookback_that_was_sent_during_a_stop_longer_than_the_window_finds_its_event() {
    let deployment = Deployment::self_healing(&["--event-window", "3s"]);
    let ns = &deployment.ns;
    let old = Instance::start(&mut released(&deployment));
    let time = now();
    ns.send(Record::event(event("Pay/Done/1")).at(time));
    ns.settle();
    old.stop();
    let looks = register("looks", &["Pay/Done/1"]).with("lookback", "2s");
    ns.send(Record::command(looks).at(time + SECOND));
    time::await_clock(time + 10 * SECOND);

    let _new = deployment.start(&[]);

    ns.satisfied("looks");
}

const ROUNDS: &str = r#"
[[triggers]]
name = "rounds"
on = "Round/Begun"
rearm = true
register = '''{"activity_id": "round", "events": [{"event_class": "Round", "event_type": "Ended", "match_key": "1"}]}'''
"#;

#[test]
#[ignore = "it needs the released binary of format 2"]
fn in_format_2_pending_amendments_and_cancels_by_label_take_effect_in_their_order() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let old = Instance::start(&mut released(&deployment));
    let large = "large ".repeat(500);
    let sum = event("Sum/Part/1").with("sum", "event.data").with("at_least", "10");
    let part = |id: &str, data: u32| event("Sum/Part/1").with("id", id).with("data", data);
    for id in ["flat", "grows", "both"] {
        ns.command(register(id, &["First/Done/1"]));
    }
    ns.command(register("sums", &[]).with("events", [sum]));
    ns.command(register("labelled", &["First/Done/1"]).with("labels", json!({"family": "7"})));
    ns.settle();
    ns.send_all([("a", 1), ("b", 2), ("c", 3)].map(|(id, n)| Record::event(part(id, n))));
    ns.all_completions();

    // The frontier stands still, and no amendment is applied that is more than a tolerance after it.
    let held = ns.hold_back("events", 2);
    time::await_clock(now() + 2 * namespace::TOLERANCE);
    let steps = [event("Step/Done/1").with("count", 2), event("Step/Done/2").with("name", "last")];
    let sequence = json!({"need": "sequence", "events": steps});
    let filtered = event("Added/Done/1").with("where", "size(event.data) > 9");
    let commands = [
        amend("flat", "a").with("add", json!([filtered])),
        amend("grows", "a").with("add", json!([sequence])),
        amend("both", "a").with("add", json!([filtered])),
        amend("both", "b").with("add", json!([sequence])),
        json!({"command": "cancel", "labels": {"family": "7"}}),
    ];
    let sent = ns.send_all(commands.map(|command| Record::command(command).partition(0)));
    sent.iter().for_each(|sent| ns.await_applied(sent));
    let events = [
        event("First/Done/1"),
        event("Added/Done/1").with("data", "short"),
        event("Added/Done/1").with("data", large.as_str()),
        event("Step/Done/1"),
        event("Step/Done/1"),
    ];
    let sent = ns.send_all(events.map(|event| Record::event(event).partition(0)));
    sent.iter().for_each(|sent| ns.await_applied(sent));
    assert!(old.api().get("/v1/activities/flat")["amendments"].is_null());
    old.stop();
    held.abort();

    let _new = deployment.start(&[]);
    let flat = ns.satisfied("flat");
    assert_eq!(flat.events(), ["First/Done/1", "Added/Done/1"]);
    assert_eq!(flat.json["events"][1]["data"], large);
    assert_eq!(ns.completion("labelled").outcome(), "cancelled");
    assert_eq!(ns.completed_activities(), ["flat", "labelled"]);
    ns.raise("Step/Done/2");
    for (id, events, amendments) in [("grows", 4, 1), ("both", 5, 2)] {
        let completion = ns.satisfied(id);
        assert_eq!(completion.json["met"], json!(["last"]));
        assert_eq!(completion.events().len(), events);
        assert_eq!(completion.list("amendments").len(), amendments);
    }
    ns.send_all([("a", 4), ("d", 3)].map(|(id, n)| Record::event(part(id, n))));
    assert!(!ns.completed_activities().contains(&"sums".to_owned()));
    ns.send(Record::event(part("e", 1)));
    ns.satisfied("sums");
}

#[test]
#[ignore = "it needs the released binary of format 2"]
fn in_format_2_queued_commands_and_replayed_dead_letters_are_kept() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    ns.configure(ROUNDS);
    let old = Instance::start(&mut released(&deployment));
    ns.dead_letter(&ns.send(Record::raw("commands", "{")));
    let letter = |instance: &Instance, id: &Value| {
        let page = instance.api().get("/v1/dead-letters");
        let mut all = page["dead_letters"].as_array().unwrap().iter();
        all.find(|letter| id.is_null() || letter["id"] == *id).unwrap().clone()
    };
    let id = letter(&old, &Value::Null)["id"].clone();
    let path = format!("/v1/dead-letters/{}/replay", id.as_str().unwrap());
    old.api().call("POST", &path, "").expect(202);
    let replayed_at = letter(&old, &id)["replayed_at"].clone();
    assert!(replayed_at.is_string());
    ns.command(register("cancelled", &["Pay/Done/1"]));
    ns.settle();

    let held = ns.hold_back("events", 2);
    ns.await_applied(&ns.command(cancel("cancelled")));
    for name in ["Round/Begun/1", "Round/Ended/1", "Round/Begun/1"] {
        ns.await_applied(&ns.send(Record::event(event(name)).partition(0)));
    }
    ns.await_applied(&ns.command(amend("round", "a").with("add", [event("Pay/Done/2")])));
    assert!(has_key(&deployment, "commands"));
    old.stop();
    held.abort();
    ns.topics.delete_all_records(&ns.topic("commands"));

    let new = deployment.start(&[]);
    assert_eq!(ns.completion("cancelled").outcome(), "cancelled");
    assert_eq!(ns.satisfied("round").events(), ["Round/Ended/1"]);
    ns.raise("Round/Ended/1");
    ns.raise("Pay/Done/2");
    assert_eq!(ns.await_completions("round", 2)[1].events().len(), 2);
    assert_eq!(ns.all_completions().len(), 3);
    assert_eq!(letter(&new, &id)["replayed_at"], replayed_at);
}

#[test]
#[ignore = "it needs a released binary"]
fn a_rolling_upgrade_by_three_instances_under_load_loses_and_doubles_nothing() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let _old = Instance::start(&mut released(&deployment));
    let send = |n: usize| {
        let key = format!("Pay/Done/{n}");
        let registration = register(&format!("rolling-{n}"), &[&key]).with("lookback", "1m");
        ns.send_all([Record::command(registration), Record::event(event(&key))]);
    };
    send(0);
    ns.satisfied("rolling-0");

    let (_new, sent) = std::thread::scope(|scope| {
        let starting = [(); 3].map(|()| scope.spawn(|| deployment.start(&[])));
        let sent =
            (1..).take_while(|_| !starting.iter().all(|one| one.is_finished())).map(send).count();
        (starting.map(|one| one.join().unwrap()), sent + 1)
    });
    let completions = ns.await_completions("rolling-", sent);
    assert!(completions.iter().all(|completion| completion.outcome() == "satisfied"));
    assert_eq!(ns.all_completions().len(), sent);
}

#[test]
#[ignore = "it needs the released binary of format 1"]
fn in_format_1_a_filter_that_only_the_released_binary_takes_is_still_judged_even_after_a_rebuild() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let sloppy = |id: &str| {
        let filter = "event.dat == 1 || event.match_key != ''";
        register(id, &[]).with("events", [event(&format!("Pay/Done/{id}")).with("where", filter)])
    };
    let old = Instance::start(&mut released(&deployment));
    // Later commands are journaled for the first partition, and none for the second.
    for (id, partition) in [("kept", 0), ("rebuilt-0", 0), ("rebuilt-1", 1)] {
        ns.send(Record::command(sloppy(id)).partition(partition));
    }
    ns.settle();
    old.stop();

    let new = deployment.start(&[]);
    let [_resent, refused] =
        ["kept", "new"].map(|id| ns.send(Record::command(sloppy(id)).partition(0)));
    assert_eq!(ns.dead_letter(&refused).error(), "invalid");
    ns.await_applied(&ns.raise("Pay/Done/kept"));
    ns.completion("kept");
    new.stop();
    deployment.redis.run("FLUSHALL");
    let _healed = deployment.start(&[]);
    for id in ["rebuilt-0", "rebuilt-1", "new"] {
        ns.raise(&format!("Pay/Done/{id}"));
    }

    assert_eq!(ns.completed_activities(), ["kept", "rebuilt-0", "rebuilt-1"]);
    assert_eq!(ns.all_dead_letters().len(), 1);
}
