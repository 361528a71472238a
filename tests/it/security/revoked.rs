//! Taking away the right to read an event topic, and giving it back.

use std::process::Command;

use super::kafka_acls::{Needs, allow, grant, revoke};
use crate::support::instance::Instance;
use crate::support::private_kafka::{Extras, PrivateKafka};
use crate::support::private_redis::PrivateRedis;
use crate::support::unreadable::*;
use crate::support::*;

const USER: &str = "service";
const FORBIDDEN: &str = "may not be read";

/// A broker is slow to start, so the cases share one.
#[test]
fn only_deadlines_wait_for_a_forbidden_topic_and_nothing_on_it_is_lost() {
    let properties = format!(
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
         broker.session.timeout.ms=60000\nsuper.users=User:ANONYMOUS\n\
         listener.name.sasl.sasl.enabled.mechanisms=PLAIN\n\
         listener.name.sasl.plain.sasl.jaas.config=\
         org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}=\"pw\";\n"
    );
    let listeners = [("SASL", "SASL_PLAINTEXT")];
    let extras = Extras { listeners: &listeners, properties: &properties, format_options: &[] };
    let kafka = &PrivateKafka::single_with(&extras);

    std::thread::scope(|scope| {
        for protocol in ["classic", "consumer"] {
            scope.spawn(move || {
                named(&Revocable::new(kafka, protocol), false);
                named(&Revocable::new(kafka, protocol), true);
            });
        }
        matched(&Revocable::new(kafka, "classic"));
    });
}

/// A namespace whose user may read the topic `payments`, so far.
struct Revocable<'a> {
    kafka: &'a PrivateKafka,
    protocol: &'a str,
    ns: Namespace,
    redis: PrivateRedis,
    topic: String,
}

impl<'a> Revocable<'a> {
    fn new(kafka: &'a PrivateKafka, protocol: &'a str) -> Self {
        let ns = Namespace::on(&kafka.address(), &format!("t{:016x}", fastrand::u64(..)));
        let topic = ns.topic("payments");
        ns.topics.create(&topic, 2, &[]);
        grant(&kafka.address(), USER, &ns.name, Needs::Serve);
        allow(&kafka.address(), USER, &topic, "Read");
        Self { kafka, protocol, ns, redis: PrivateRedis::start(&[]), topic }
    }

    fn serve(&self, source: &str) -> Command {
        let config = self.ns.file("settings.toml", format!("[[sources]]\n{source}"));
        let (kafka, redis) = (self.kafka.listener("SASL"), self.redis.url(None));
        let mut command = self.ns.serve(&["--kafka", kafka, "--redis", &redis]);
        command.args(["--config", &config, "--group-protocol", self.protocol]);
        command.args(["--kafka-security-protocol", "sasl_plaintext"]);
        command.args(["--kafka-sasl-mechanism", "plain", "--kafka-username", USER]);
        command.args(["--kafka-password", "pw"]);
        command
    }

    /// Leaves `paid` one event short. That event is on the topic, unread, and before the deadline.
    fn forbid_half_way(&self) {
        let ns = &self.ns;
        ns.await_applied(&raise_on(ns, "payments", "Pay/Done/1"));
        revoke(&self.kafka.address(), USER, &self.topic, "Read");
        // A fetch that the broker let in before that may still be waiting, and this ends it.
        ns.await_applied(&ns.raise("Other/Done/0"));
        let registration = register("paid", &["Pay/Done/1", "Pay/Done/2"]).with("lookback", "5m");
        let sent = raise_on(ns, "payments", "Pay/Done/2");
        ns.command(registration.with("deadline", json!({"at": rfc3339(sent.time + 1)})));
    }

    fn assert_waits(&self, instance: &Instance, remedy: &str, id: &str) {
        assert_blames(instance, &self.topic, FORBIDDEN, remedy);
        assert_others_go_on(&self.ns, instance);
        assert_deadline_waits(&self.ns, instance, id);
        assert_eq!(instance.api().get("/v1/activities/paid")["state"], "waiting");
    }

    fn assert_goes_on_when_allowed(&self, instance: &Instance) {
        allow(&self.kafka.address(), USER, &self.topic, "Read");
        assert_eq!(self.ns.satisfied("paid").events(), ["Pay/Done/1", "Pay/Done/2"]);
        assert_eq!(self.ns.completion("due").outcome(), "deadline");
        wait::until("the warnings to end", || warnings(instance).is_empty());
    }
}

/// A user who may write to a topic may still describe it, and then only its fetches fail.
fn named(case: &Revocable, may_write: bool) {
    if may_write {
        allow(&case.kafka.address(), USER, &case.topic, "Write");
    }
    let mut serve = case.serve(&format!("topics = ['{}']", case.topic));
    let mut instance = Instance::start(&mut serve);
    case.forbid_half_way();
    case.assert_waits(&instance, "grant Read", "due");

    // One protocol restarts in each case, so that both kinds of instance see the topic come back.
    if may_write == (case.protocol == "classic") {
        instance.stop();
        instance = Instance::start(&mut serve);
        case.assert_waits(&instance, "grant Read", "due-too");
    }

    case.assert_goes_on_when_allowed(&instance);
}

fn matched(case: &Revocable) {
    let instance = Instance::start(&mut case.serve(&format!("pattern = '{}'", case.topic)));
    case.forbid_half_way();
    case.assert_waits(&instance, "restart the instances to go on without it", "due");
    case.assert_goes_on_when_allowed(&instance);
}
