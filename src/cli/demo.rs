//! `eventwait demo`: one approval through the real service, on the embedded broker and store.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use tokio_util::sync::CancellationToken;

use super::error::CliError;
use super::{dev, logging};
use crate::base::Timestamp;
use crate::kafka::{Kafka, Message, Topic};
use crate::rules::{Activity, Entry, EntryView, Rules};
use crate::service::Service;
use crate::settings::Settings;
use crate::store::{Detail, Store};

const ID: &str = "case-17/approvals";
const REGISTER: &str = r#"{"command": "register", "activity_id": "case-17/approvals", "definition": "approvals",
   "wdos": {"Context_Task": {"taskID": 42}, "Context_Loop": {"loopCount": 1},
            "ParentList": [{"identifier": 500}, {"identifier": 501}],
            "ChildDetails": [{"identifier": 900}, {"identifier": 901}]}}"#;
const EVENTS: [(&str, &str); 4] = [
    ("Child/Approve", r#"{"match_key": 901}"#),
    ("Task/Close", r#"{"match_key": 42, "data": {"result": "ok"}}"#),
    ("Parent/Approve", r#"{"match_key": 501}"#),
    ("Child/Approve", r#"{"match_key": 900}"#),
];
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn run() -> Result<(), CliError> {
    let settings = Settings::defaults();
    logging::start(settings.log_format, "warn")?;
    let (_broker, service) = dev::embedded(&settings)?;
    let stop = CancellationToken::new();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)?;
    std::thread::scope(|scope| {
        let workers = scope.spawn(|| service.run(settings.startup_timeout, &stop));
        let shown = runtime.block_on(show(&service));
        stop.cancel();
        workers.join().expect("a panic ends the process").map_err(anyhow::Error::from)?;
        Ok(shown?)
    })
}

async fn show(service: &Service) -> anyhow::Result<()> {
    let topics = &service.kafka.options.topics;
    println!("Starting eventwait on an embedded Kafka broker and an in-memory store.\n");
    until("the service to start", async || {
        Ok(service.state.health.problems().is_empty().then_some(()))
    })
    .await?;
    let (mut store, mut sink) = (service.connect().await?, service.kafka.sink());
    let mut send = |topic, key: &str, value: &str| {
        sink.send(&[Message {
            topic,
            key: Some(key.into()),
            value: value.into(),
            headers: Vec::new(),
            time: None,
        }])
    };

    println!("A workflow registers its wait, on {}:\n  {REGISTER}\n", topics.commands);
    send(Topic::Commands, ID, REGISTER)?;
    println!("It waits for all of:\n  {}\n", progress(&marked(&mut store, 0).await?));

    println!("Events arrive, in any order, on {}:", topics.events[0]);
    for (count, (key, value)) in (1..).zip(EVENTS) {
        send(Topic::Events, key, value)?;
        println!("  {key} {value}\n    matched: {}", progress(&marked(&mut store, count).await?));
    }

    let read = async || {
        Ok(service.kafka.read_since(&[&topics.completions], Timestamp::MIN)?.next_batch(1)?.pop())
    };
    let completion =
        until("the completion", read).await?.value.context("the completion is empty")?;
    println!(
        "\nThe completion, read back from {}:\n{}",
        topics.completions,
        String::from_utf8(completion)?
    );
    Ok(())
}

async fn until<T>(
    what: &str,
    mut check: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let started = Instant::now();
    while started.elapsed() < TIMEOUT {
        if let Some(found) = check().await? {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    bail!("gave up waiting for {what}")
}

/// The activity, once the service has marked `count` of its wait records.
async fn marked(store: &mut Store, count: u32) -> anyhow::Result<Activity> {
    let view = async || match store.view(ID, Detail::Whole, &Rules::default()).await? {
        EntryView { entry: Entry::Activity(one), is_ending: false, .. }
            if one.head.marked == count =>
        {
            Ok(Some(*one))
        }
        _ => Ok(None),
    };
    until("the service to act", view).await
}

fn progress(activity: &Activity) -> String {
    let slots = activity
        .slots
        .iter()
        .map(|slot| format!("[{}] {}", if slot.marks.is_empty() { ' ' } else { 'x' }, slot.key));
    slots.collect::<Vec<_>>().join("  ")
}
