//! Three instances under load, faults done to them or their servers, and the verdict.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::load::{self, Round};
use super::slots::acquire_slot;
use crate::histories::judge::Terms;
use crate::histories::model::is_completion;
use crate::histories::{CROWDED, SERVED, settings, traffic};
use crate::support::instance::Instance;
use crate::support::*;

/// Enough that missing one of the four shards is a one in ten million chance.
const PROBES: i32 = 64;

pub struct FaultTest {
    /// One that was killed keeps its place, and its log, until it is restarted.
    pub instances: Vec<Instance>,
    pub ns: Arc<Namespace>,
    flags: Vec<String>,
}

impl FaultTest {
    /// Starts three instances with these flags, and returns once work gets done.
    #[track_caller]
    pub fn new(ns: Namespace, flags: &[&str]) -> Self {
        Self::of(3, ns, flags)
    }

    #[track_caller]
    pub fn of(instances: usize, ns: Namespace, flags: &[&str]) -> Self {
        acquire_slot();
        ns.configure(&settings(SERVED, CROWDED));
        let mut flags: Vec<_> = flags.iter().map(|&flag| flag.to_owned()).collect();
        if !flags.iter().any(|flag| flag == "--session-timeout") {
            flags.extend(["--session-timeout", "3s"].map(String::from));
        }
        let mut test = Self { instances: Vec::new(), ns: Arc::new(ns), flags };
        test.instances = (0..instances).map(|_| test.start()).collect();
        test.await_progress();
        test
    }

    /// One more instance with the test's flags, which is ready.
    #[track_caller]
    pub fn start(&self) -> Instance {
        self.ns.start(&self.flags.iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn kill(&mut self, n: usize) {
        self.instances[n].process.signal(Signal::SIGKILL);
        self.instances[n].process.await_exit();
    }

    #[track_caller]
    pub fn kill_all(&mut self) {
        self.instances.iter_mut().for_each(|instance| instance.process.signal(Signal::SIGKILL));
        for instance in &mut self.instances {
            instance.process.await_exit();
        }
    }

    /// Lets up to a second and a half pass, so that a fault meets the instances in any state.
    pub fn await_random_moment(&self) {
        std::thread::sleep(Duration::from_millis(fastrand::u64(..1500)));
    }

    /// Replaces an instance, killing it first if it still runs, and waits until the new one is ready.
    #[track_caller]
    pub fn restart(&mut self, n: usize) {
        if !self.instances[n].process.has_exited() {
            self.kill(n);
        }
        self.instances[n] = self.start();
    }

    /// Waits until fresh activities have gone through every input partition and every shard.
    #[track_caller]
    pub fn await_progress(&self) {
        let (batch, time) = (format!("probe-{:x}-", fastrand::u64(..)), now());
        let id = |n| format!("{batch}{n}");
        self.ns.send_all((0..PROBES).flat_map(|n| {
            let name = format!("Probe/Sent/{}", id(n));
            [Record::command(register(&id(n), &[&name])), Record::event(event(&name))]
                .map(|record| record.partition(n % PARTITIONS).at(time))
        }));
        for probe in self.ns.await_completions(&batch, PROBES as usize) {
            assert_eq!(probe.outcome(), "satisfied", "{probe:?}");
        }
    }

    /// Lets the load get far enough for some of it to have ended, and some to be waiting.
    #[track_caller]
    pub fn await_history(&self) {
        let id = format!("timer-{}", fastrand::u64(..));
        self.ns.command(register(&id, &["Pay/Never/0"]).with("deadline", json!({"after": "1s"})));
        assert_eq!(self.ns.completion(&id).outcome(), "deadline");
        self.ns.settle();
    }

    /// Prints how long it is from now until work gets done again.
    #[track_caller]
    pub fn recovers(&self, fault: &str) {
        let since = Instant::now();
        self.await_progress();
        println!("recovered from {fault} in {:.1} s", since.elapsed().as_secs_f64());
    }

    /// Runs `faults` under continuous load. Then requires that a `read_committed` reader has just
    /// the messages that the judge allows, with nothing lost and nothing doubled.
    #[track_caller]
    pub fn under_load(&mut self, faults: impl FnOnce(&mut Self)) {
        let (ns, activities) = (Arc::clone(&self.ns), if long() { 1200 } else { 150 });
        let rounds = load::play_mix(&ns, CROWDED, activities, || faults(self));
        self.judge(&rounds);
    }

    #[track_caller]
    fn judge(&self, rounds: &[Round]) {
        let is_at_least_once =
            self.flags.windows(2).any(|pair| pair == ["--transactions", "false"]);
        let terms = Terms { is_at_least_once, ..Terms::live(SERVED) };
        let published = traffic::published(&self.ns);
        let judged = rounds.iter().flat_map(|round| round.violations_on(terms, &published));
        let mut found = Vec::from_iter(judged);

        // The judge does not know the probes, nor the activities that a test registers itself.
        let mut ended = HashMap::new();
        for completion in published.messages.iter().filter(|message| is_completion(message)) {
            let id = completion["activity_id"].as_str().unwrap();
            let Some(first) = ended.insert(id, completion) else { continue };
            let is_allowed_repeat = is_at_least_once && first == completion;
            if !id.starts_with(load::PREFIX) && !is_allowed_repeat {
                found.push(format!("a second completion: {completion}"));
            }
        }
        traffic::assert_none(&found);

        for outcome in ["satisfied", "cancelled", "deadline"] {
            let tried = published.messages.iter().any(|message| message["outcome"] == outcome);
            assert!(tried, "the load is too thin: nothing ended as {outcome}");
        }
    }
}
