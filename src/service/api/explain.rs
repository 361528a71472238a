//! Why an activity is still waiting, or ended as it did.

use std::collections::BTreeMap;

use futures_util::FutureExt;

use super::activities::{COMPLETED, completion_view, not_in_kafka, refusals_among};
use super::near_misses::{Miss, filter_failed, misses_among};
use super::session::{ApiError, ApiResult, ApiSession};
use crate::base::wording::quote;
use crate::base::{EventKey, Occurrence, Timestamp};
use crate::rules::{
    Activity, Entry, EntryView, MemberState, MessageKind, Outcome, Rank, RefusedCommand, Report,
    Unsatisfied,
};
use crate::service::reader::refusals::RefusalHint;
use crate::store::Detail;
use crate::wire::api::{ActivityView, ExplainQuery, Explanation, FrontierStatus, RecentRefusal};
use crate::wire::outgoing::{Shown, to_json};

/// Records of `missing`, and of `cancel_on`, that one answer looks into.
const RECORDS: usize = 20;
const REFUSALS: usize = 5;

/// The records that `query` asks about, each with its place.
fn chosen<'a>(records: &[Unsatisfied<'a>], query: &ExplainQuery) -> Vec<(usize, Unsatisfied<'a>)> {
    let fits = |part: &str, asked: &Option<String>| asked.as_ref().is_none_or(|text| text == part);
    let asked = records.iter().cloned().enumerate().filter(|(_, Unsatisfied { key, .. })| {
        fits(&key.event_class, &query.event_class)
            && fits(&key.event_type, &query.event_type)
            && fits(&key.match_key, &query.match_key)
    });
    asked.skip(query.skip.unwrap_or(0)).take(RECORDS).collect()
}

/// What looking into an activity's records found.
#[derive(Default)]
struct Inquiry {
    misses: Vec<Miss>,
    cancel_on_misses: Vec<Miss>,
    checked: usize,
    unchecked: usize,
}

impl Inquiry {
    /// `find` gives the near misses of some records.
    async fn new<E>(
        activity: &Activity,
        report: &Report<'_>,
        query: &ExplainQuery,
        mut find: impl AsyncFnMut(&[(usize, Unsatisfied<'_>)]) -> Result<Vec<Miss>, E>,
    ) -> Result<Self, E> {
        let cancel_on = activity.unsatisfied(&report.cancel_on, Timestamp::MAX);
        let [missing, cancels] = [&report.missing, &cancel_on].map(|all| chosen(all, query));
        let checked = missing.len() + cancels.len();
        Ok(Self {
            misses: find(&missing).await?,
            cancel_on_misses: find(&cancels).await?,
            checked,
            unchecked: report.missing.len() + cancel_on.len() - checked,
        })
    }

    /// An explanation of a known id, with no refusals.
    fn explanation<'a>(
        &'a self,
        summary: String,
        activity: Option<&'a [u8]>,
        frontier: FrontierStatus,
    ) -> Explanation<'a> {
        Explanation {
            summary,
            known: true,
            activity: activity.and_then(|json| serde_json::from_slice(json).ok()),
            near_misses: self.misses.iter().map(Miss::view).collect(),
            cancel_on_near_misses: self.cancel_on_misses.iter().map(Miss::view).collect(),
            unchecked: self.unchecked,
            refusals: Vec::new(),
            frontier,
            previous: None,
        }
    }
}

/// The JSON of the [`Explanation`] of a waiting activity at the time `now`, given every event.
pub fn explain_offline(
    activity_id: &str,
    activity: &Activity,
    events: &BTreeMap<&EventKey, Vec<Occurrence>>,
    now: Timestamp,
    namespace: &str,
) -> Vec<u8> {
    let report = activity.report_by(activity_id, &MessageKind::Completion, now);
    let find = async |records: &[(usize, Unsatisfied<'_>)]| {
        Ok::<_, ()>(misses_among(activity, records, events))
    };
    let inquiry = Inquiry::new(activity, &report, &ExplainQuery::default(), find).now_or_never();
    let (inquiry, frontier) =
        (inquiry.and_then(Result::ok).unwrap_or_default(), FrontierStatus::default());
    let view = to_json(&ActivityView::new(activity, &report, namespace));
    to_json(&inquiry.explanation(
        summarize(activity, &report, &inquiry, &frontier, now),
        Some(&view),
        frontier,
    ))
}

/// The likeliest reason why no event has counted for `records`, if one is known.
fn likeliest(misses: &[Miss], records: &[Unsatisfied], to: &str) -> Option<String> {
    let miss = misses.iter().min_by_key(|miss| miss.unlikeliness);
    let held =
        miss.map(|Miss { key, message, .. }| format!(" An event {key} came close{to}. {message}"));
    held.or_else(|| {
        let (key, error) = records.iter().find_map(|record| Some((record.key, record.error?)))?;
        Some(format!(" An event {key} came close{to}. {}", filter_failed(&error.message)))
    })
}

/// Names the first few records and quiet periods whose turn it is.
fn next_members(activity: &Activity, report: &Report) -> String {
    const NAMED: usize = 3;
    let (mut next, mut unmet) = (Vec::new(), vec![&report.top]);
    while let Some(member) = unmet.pop() {
        match &member.state {
            _ if member.met.is_some() || member.is_waived || member.start.is_none() => {}
            MemberState::Record { slot, .. } => {
                next.extend(activity.slot(*slot).map(|s| s.key.to_string()))
            }
            MemberState::Quiet { ends_at, .. } => {
                next.extend(ends_at.map(|end| format!("quiet until {end}")))
            }
            MemberState::Group { .. } | MemberState::Sequence => {
                unmet.extend(member.members.iter().rev())
            }
        }
    }
    let more = next.split_off(NAMED.min(next.len())).len();
    next.extend((more > 0).then(|| format!("and {more} more")));
    next.join(", ")
}

fn summarize(
    activity: &Activity,
    report: &Report,
    inquiry: &Inquiry,
    frontier: &FrontierStatus,
    now: Timestamp,
) -> String {
    let (head, have) = (report.head, report.satisfied() as u32);
    let may_go_on =
        head.cancellation.is_none() && report.cancel_on.met.is_none() && head.until() > now;
    let mut text = match (report.outcome, report.missing.first()) {
        (Some(Outcome::Satisfied), _) => return format!("It was satisfied at {}.", report.time),
        (Some(Outcome::Cancelled), _) => return format!("It was cancelled at {}.", report.time),
        (Some(Outcome::Deadline), _) if head.is_tree => {
            format!("Its deadline passed while it waited for {}.", next_members(activity, report))
        }
        (Some(Outcome::Deadline), _) => {
            format!("Its deadline passed with {have} of the {} events it needed.", head.need)
        }
        (None, None) if head.is_open() && may_go_on => "It waits for more to be added.".to_owned(),
        (None, _) if head.is_tree && report.top.met.is_none() && may_go_on => {
            format!("It waits for {}.", next_members(activity, report))
        }
        (None, Some(Unsatisfied { key, .. }))
            if !head.is_tree && (have < head.need || head.is_open()) && may_go_on =>
        {
            match report.missing.len() {
                1 => format!("It waits for {key}."),
                missing if have as usize + missing <= head.need as usize => {
                    format!("It waits for {missing} more events, such as {key}.")
                }
                missing => format!(
                    "It waits for {} more of {missing} possible events, such as {key}.",
                    head.need.saturating_sub(have)
                ),
            }
        }
        _ => "It is due to end, as soon as all input that could have come first has been read."
            .to_owned(),
    };
    if head.is_open() {
        text += " It is open, and cannot be satisfied until an amendment seals it.";
    }
    text.extend(likeliest(&inquiry.misses, &report.missing, ""));
    text.extend(likeliest(
        &inquiry.cancel_on_misses,
        &activity.unsatisfied(&report.cancel_on, Timestamp::MAX),
        " to cancelling it",
    ));
    if let Inquiry { checked, unchecked: unchecked @ 1.., .. } = inquiry {
        text += &format!(
            " Near misses were sought for {checked} of its records, and not for {unchecked} others."
        );
    }
    if frontier.stalled && report.outcome.is_none() {
        text += &format!(
            " Reading is {:.0} s behind, so its events may be unread.",
            frontier.delay_seconds
        );
    }
    text
}

fn refused_amendments(activity: &Activity, topic: &str) -> impl Iterator<Item = RefusalHint> {
    activity.log.values().filter_map(move |record| {
        let refusal = record.result.as_ref().err()?;
        let (at, source) = (record.time, record.place.source(record.firing.as_ref(), topic));
        let message = format!("the amendment {}: {}", quote(&record.id), refusal.message);
        Some(RefusalHint { at, source, digest: None, error: refusal.code.as_str().into(), message })
    })
}

impl ApiSession<'_> {
    pub async fn explain(&mut self, activity_id: &str, query: &ExplainQuery) -> ApiResult {
        let state = &self.service.state;
        let (config, frontier) = (&state.config, state.figures().frontier);
        let mut refused = self.refusals(activity_id, Timestamp::MIN).await?;
        let (EntryView { entry, effects, .. }, now) =
            (self.read(activity_id, Detail::Whole).await?, self.now()?);
        let pending = refusals_among(&effects).filter(|one| one.amendment_id.is_none());
        refused.extend(pending.map(|RefusedCommand { time, place, firing, refusal, .. }| {
            let (source, error) = (
                place.source(firing.as_ref(), &config.commands_topic),
                refusal.code.as_str().into(),
            );
            RefusalHint { at: *time, source, digest: None, error, message: refusal.message.clone() }
        }));
        if let Entry::Activity(activity) = &entry {
            refused.extend(refused_amendments(activity, &config.commands_topic));
            refused.sort_by_key(|refusal| refusal.at);
        }
        let refused = &refused[refused.len().saturating_sub(REFUSALS)..];

        let mut activity_view = match self.entry_view(activity_id, &entry) {
            // Kafka has dropped the completion, but the rest can still be said.
            Some(Err(ApiError::NotFound(_))) => None,
            view => view.transpose()?,
        };
        let (mut inquiry, mut previous) = (Inquiry::default(), None);
        let summary = match (&entry, refused.last()) {
            (Entry::Activity(activity), _) => {
                let report = self.report(activity_id, activity);
                if matches!(report.outcome, None | Some(Outcome::Deadline)) {
                    let find = async |records: &[(usize, Unsatisfied<'_>)]| {
                        self.near_misses(activity, records).await
                    };
                    inquiry = Inquiry::new(activity, &report, query, find).await?;
                }
                summarize(activity, &report, &inquiry, &frontier, now)
            }
            (Entry::Early(early), _) if early.iter().all(|one| one.rank() == Rank::Amendment) => {
                "It is not registered. An amendment for it waits a little longer.".to_owned()
            }
            (Entry::Early(_), _) => {
                "It was cancelled before any registration, and will end as cancelled if one comes."
                    .to_owned()
            }
            (Entry::Free, Some(last)) => format!(
                "It is not registered: a command was refused as {}: {}.",
                last.error, last.message
            ),
            (Entry::Free, None) => {
                match self.find_completion(activity_id, query.before.as_deref())? {
                    Ok(record) => {
                        activity_view = Some(completion_view(COMPLETED, activity_id, &record)?);
                        let history = config.rules.history;
                        format!(
                            "It completed more than {history} ago, and only its completion is kept."
                        )
                    }
                    Err(older) => {
                        previous = older;
                        not_in_kafka(activity_id, previous.is_some())
                    }
                }
            }
        };
        let refusals = refused.iter().map(|refused| RecentRefusal {
            refused_at: Shown(refused.at),
            error: &refused.error,
            message: &refused.message,
            source: (&refused.source).into(),
        });
        Ok(to_json(&Explanation {
            known: entry != Entry::Free || !refused.is_empty() || activity_view.is_some(),
            previous,
            refusals: refusals.collect(),
            ..inquiry.explanation(summary, activity_view.as_deref(), frontier)
        }))
    }
}
