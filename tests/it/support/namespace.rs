//! One test's own topics, groups and Redis keys, and the client that talks to them.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::groups::Group;
use super::input::{self, With};
use super::instance::Instance;
use super::output::Output;
use super::reader::Reader;
use super::record::Record;
use super::time::{Ms, SECOND};
use super::topics::Topics;
use super::writer::{Sent, Writer};
use super::{process, servers};

pub const PARTITIONS: i32 = 3;
pub const TOLERANCE: Ms = SECOND;
pub const SHARDS: usize = 4;

/// Begins the ids of the activities that [`Namespace::all_completions`] registers.
const MARKER: &str = "test-marker/";

pub struct Namespace {
    pub name: String,
    pub topics: Topics,
    brokers: String,
    /// `None` if the servers are not the shared ones, and so need no cleaning up.
    shared_redis: Option<String>,
    files: TempDir,
    /// The path of the settings file for instances whose flags name none.
    config: OnceLock<String>,
    writer: Writer,
    groups: OnceLock<[Group; 2]>,
    completions: OnceLock<Mutex<Reader>>,
    notices: OnceLock<Mutex<Reader>>,
    dead_letters: OnceLock<Mutex<Reader>>,
}

/// Running the service.
impl Namespace {
    /// A fresh namespace on the shared servers.
    pub fn new() -> Self {
        let mut namespace = Self::on(&servers::kafka(), &format!("t{:016x}", fastrand::u64(..)));
        namespace.shared_redis = Some(servers::redis());
        namespace
    }

    /// A namespace on another broker. Its instances must be given `--redis`.
    pub fn on(brokers: &str, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            topics: Topics::new(brokers),
            brokers: brokers.to_owned(),
            shared_redis: None,
            files: TempDir::new().unwrap(),
            config: OnceLock::new(),
            writer: Writer::new(brokers, name),
            groups: OnceLock::new(),
            completions: OnceLock::new(),
            notices: OnceLock::new(),
            dead_letters: OnceLock::new(),
        }
    }

    /// The command line of an instance: `flags`, and the tests' defaults for those not among them.
    pub fn serve(&self, flags: &[&str]) -> Command {
        let mut command = process::eventwait();
        command.arg("serve").args(flags).current_dir(self.files.path());
        for (flag, default) in [
            ("--kafka", self.brokers.clone()),
            ("--redis", self.shared_redis.clone().unwrap_or_default()),
            ("--namespace", self.name.clone()),
            ("--http", "127.0.0.1:0".to_owned()),
            ("--partitions", PARTITIONS.to_string()),
            ("--shards", SHARDS.to_string()),
            ("--tolerance", format!("{TOLERANCE}ms")),
            ("--session-timeout", "6s".to_owned()),
        ] {
            if !flags.contains(&flag) {
                command.args([flag, &default]);
            }
        }
        if let Some(path) = self.config.get().filter(|_| !flags.contains(&"--config")) {
            command.args(["--config", path]);
        }
        command
    }

    /// Gives this settings file to every later instance and rebuild, unless its flags name another.
    pub fn configure(&self, settings: &str) {
        self.config.set(self.file("default.toml", settings)).expect("only one settings file");
    }

    #[track_caller]
    pub fn start(&self, flags: &[&str]) -> Instance {
        Instance::start(&mut self.serve(flags))
    }

    /// Starts `N` instances, and returns once each owns partitions of both inputs.
    #[track_caller]
    pub fn start_many<const N: usize>(&self, flags: &[&str]) -> [Instance; N] {
        let instances = std::array::from_fn(|_| self.start(flags));
        self.await_shared_by(N);
        instances
    }

    /// Waits until that many instances own partitions of both inputs; gives each one's of events.
    #[track_caller]
    pub fn await_shared_by(&self, instances: usize) -> Vec<Vec<i32>> {
        let [commands, events] = self.groups();
        commands.await_shared_by(instances);
        events.await_shared_by(instances)
    }

    /// Writes a file that lasts as long as the namespace, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.files.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    pub fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.name)
    }

    /// Lets a test produce before any instance has run.
    pub fn create_input_topics(&self) {
        for suffix in ["commands", "events"] {
            self.topics.create(&self.topic(suffix), PARTITIONS, &[]);
        }
    }

    fn groups(&self) -> &[Group; 2] {
        self.groups.get_or_init(|| {
            ["commands", "events"].map(|suffix| Group::new(&self.brokers, self.topic(suffix)))
        })
    }
}

/// Sending. Each call returns when Kafka has the records, and the next is dated strictly later.
impl Namespace {
    pub fn send_all(&self, records: impl IntoIterator<Item = Record>) -> Vec<Sent> {
        self.writer.send_all(records)
    }

    pub fn send(&self, record: Record) -> Sent {
        self.send_all([record]).remove(0)
    }

    pub fn command(&self, command: Value) -> Sent {
        self.send(Record::command(command))
    }

    /// Raises the event `Class/Type/match key`.
    pub fn raise(&self, name: &str) -> Sent {
        self.send(Record::event(input::event(name)))
    }

    pub fn transaction(&self) -> Writer {
        Writer::in_transaction(&self.brokers, &self.name)
    }

    /// Keeps what is sent to one partition from now on unread, until the transaction ends.
    pub fn hold_back(&self, suffix: &str, partition: i32) -> Writer {
        let transaction = self.transaction();
        // A compacted topic takes no record without a key.
        transaction.send_all([Record::null(suffix).key("held").partition(partition)]);
        transaction
    }
}

/// Observing.
impl Namespace {
    /// Waits until all input so far has been applied, which its committed offsets show.
    #[track_caller]
    pub fn settle(&self) {
        for (group, suffix) in self.groups().iter().zip(["commands", "events"]) {
            let topic = self.topic(suffix);
            group.await_committed(&topic, &self.topics.end_offsets(&topic));
        }
    }

    /// Waits until one record has been applied, whatever becomes of other partitions.
    #[track_caller]
    pub fn await_applied(&self, sent: &Sent) {
        let [commands, events] = self.groups();
        let group = if sent.topic == self.topic("commands") { commands } else { events };
        group.await_committed(&sent.topic, &[(sent.partition, sent.offset + 1)]);
    }

    /// Waits for the activity's first completion.
    #[track_caller]
    pub fn completion(&self, activity: &str) -> Output {
        self.reader(&self.completions, "completions")
            .until_some(&format!("the completion of {activity:?}"), |seen| {
                seen.iter().find(|completion| completion.activity() == activity).cloned()
            })
    }

    /// Waits for at least `count` completions of activities whose ids begin with `prefix`.
    #[track_caller]
    pub fn await_completions(&self, prefix: &str, count: usize) -> Vec<Output> {
        let what = format!("{count} completions of {prefix}…");
        self.reader(&self.completions, "completions").until_some(&what, |seen| {
            let found = || seen.iter().filter(|output| output.activity().starts_with(prefix));
            (found().count() >= count).then(|| found().cloned().collect())
        })
    }

    /// Waits for the activity's completion, and requires that it was satisfied.
    #[track_caller]
    pub fn satisfied(&self, activity: &str) -> Output {
        let completion = self.completion(activity);
        assert_eq!(completion.outcome(), "satisfied", "{completion:?}");
        completion
    }

    /// Shows that all input so far has left the activity waiting, by cancelling it. Gives the
    /// wait records that it still lacked.
    #[track_caller]
    pub fn still_waits_for(&self, activity: &str) -> Vec<String> {
        self.settle();
        self.command(input::cancel(activity));
        let completion = self.completion(activity);
        assert_eq!(completion.outcome(), "cancelled", "it was not waiting: {completion:?}");
        completion.missing()
    }

    /// Every completion that the input so far, and the time up to now, will ever cause.
    ///
    /// To know that no more are on their way, it registers markers whose deadline is now. Those
    /// fire only over input that has been read, and leave each shard behind all that it closed
    /// before. There are enough that missing a shard is a one in ten million chance.
    #[track_caller]
    pub fn all_completions(&self) -> Vec<Output> {
        const MARKERS: usize = 16 * SHARDS;
        self.settle();
        let round = format!("{MARKER}{}/", fastrand::u64(..));
        self.send_all((0..MARKERS).map(|n| {
            let marker = input::register(&format!("{round}{n}"), &["Marker/Never/0"]);
            Record::command(marker.with("deadline", json!({"after": "1ms"})))
        }));
        self.reader(&self.completions, "completions").until_some("the markers", |seen| {
            let markers = seen.iter().filter(|output| output.activity().starts_with(&round));
            (markers.count() >= MARKERS).then_some(())
        });
        let mut all = self.read_all(&self.completions, "completions");
        all.retain(|completion| !completion.activity().starts_with(MARKER));
        all
    }

    /// The activities of [`Self::all_completions`], sorted, with a doubled one listed twice.
    #[track_caller]
    pub fn completed_activities(&self) -> Vec<String> {
        let mut ids: Vec<_> = self.all_completions().iter().map(|c| c.activity().into()).collect();
        ids.sort();
        ids
    }

    /// Waits for the dead letter of a record.
    #[track_caller]
    pub fn dead_letter(&self, sent: &Sent) -> Output {
        let source = format!("{}/{}/{}", sent.topic, sent.partition, sent.offset);
        self.reader(&self.dead_letters, "dead-letters").until_some(
            &format!("the dead letter of {source}"),
            |seen| {
                seen.iter()
                    .find(|dead_letter| dead_letter.header("eventwait-source") == Some(&source))
                    .cloned()
            },
        )
    }

    /// Every dead letter that the input so far has caused.
    #[track_caller]
    pub fn all_dead_letters(&self) -> Vec<Output> {
        self.settle();
        self.read_all(&self.dead_letters, "dead-letters")
    }

    /// Waits for the first notice about the activity.
    #[track_caller]
    pub fn notice(&self, activity: &str) -> Output {
        self.reader(&self.notices, "notices")
            .until_some(&format!("a notice about {activity:?}"), |seen| {
                seen.iter().find(|notice| notice.activity() == activity).cloned()
            })
    }

    /// The notices published by now. After [`Self::all_completions`], that is all that are due.
    #[track_caller]
    pub fn notices_so_far(&self) -> Vec<Output> {
        self.read_all(&self.notices, "notices")
    }

    /// All that the topic has by now.
    #[track_caller]
    pub fn records(&self, suffix: &str) -> Vec<Output> {
        self.read_all(&OnceLock::new(), suffix)
    }

    #[track_caller]
    fn read_all(&self, reader: &OnceLock<Mutex<Reader>>, suffix: &str) -> Vec<Output> {
        let ends = self.topics.end_offsets(&self.topic(suffix));
        self.reader(reader, suffix).read_to(&ends).to_vec()
    }

    /// Readers start on first use, since the service has yet to create their topics.
    fn reader<'a>(
        &self,
        slot: &'a OnceLock<Mutex<Reader>>,
        suffix: &str,
    ) -> MutexGuard<'a, Reader> {
        let start = || {
            let topic = self.topic(suffix);
            let partitions = self.topics.partitions(&topic);
            Mutex::new(Reader::new(&self.brokers, topic, &partitions))
        };
        slot.get_or_init(start).lock().unwrap()
    }
}

impl Drop for Namespace {
    /// Keeps servers that stay up small. What a failed test leaves is kept, to be looked at.
    fn drop(&mut self) {
        let Some(redis) = self.shared_redis.as_deref() else { return };
        if std::thread::panicking() {
            eprintln!("---- the namespace {} is left on the servers", self.name);
            return;
        }
        self.topics.delete_starting_with(&self.topic(""));
        let mut redis = redis::Client::open(redis).unwrap().get_connection().unwrap();
        let keys: Vec<Vec<u8>> =
            redis::cmd("KEYS").arg(format!("{}:*", self.name)).query(&mut redis).unwrap();
        if !keys.is_empty() {
            redis::cmd("UNLINK").arg(keys).exec(&mut redis).unwrap();
        }
    }
}
