//! Reads one `event-wait` element.

use foldhash::HashSet;

use super::Findings;
use super::declarations::{Declarations, flag};
use super::definition::{Definition, EventTemplate, ReminderTemplate, Seconds};
use super::reference::{Reference, Select};
use super::xml::Element;
use crate::base::Text;
use crate::base::wording::{quote, suggestion};
use crate::rules::Limits;
use crate::wire::MAX_REMINDERS;

/// The children that are read, by parent. Any other element in an event wait gets a warning.
const READ: [(&str, &[&str]); 8] = [
    ("event-wait", &["events", "reminders"]),
    ("events", &["event"]),
    ("event", &["event-match-attribute", "multiple-occurring-event"]),
    ("multiple-occurring-event", &["list-wdo-name"]),
    ("reminders", &["reminder"]),
    ("reminder", &["delivery-time"]),
    ("delivery-time", &["seconds", "mapped-delivery-time"]),
    ("mapped-delivery-time", &["wdo-attribute"]),
];

/// A method that returns `None` has reported why.
pub struct WaitReader<'a> {
    pub declarations: &'a Declarations<'a>,
    pub limits: &'a Limits,
    pub findings: &'a mut Findings,
}

impl WaitReader<'_> {
    pub fn read(&mut self, wait: Element<'_>, name: Text, alias: Option<Text>) -> Definition {
        const ALL: &str = "wait-on-all-events";
        self.warn_of_unread(wait);
        // Absent means false, so a misspelling would change the meaning without a trace.
        for given in wait.attribute_names() {
            if let Some(remedy) = suggestion(given, [ALL]) {
                let message = format!("the attribute {} is not read{remedy}", quote(given));
                self.findings.warning(wait.at(), message);
            }
        }
        let wait_on_all = flag(wait, ALL, wait.attribute(ALL), self.findings);
        let (events, reminders) = (self.events(wait), self.reminders(wait));
        Definition { name, alias, wait_on_all, events, reminders }
    }

    /// Recursion follows [`READ`], which has no cycle.
    fn warn_of_unread(&mut self, parent: Element<'_>) {
        let read = READ.iter().find(|(name, _)| *name == parent.name()).map_or(&[][..], |r| r.1);
        for child in parent.children() {
            if read.contains(&child.name()) {
                self.warn_of_unread(child);
                continue;
            }
            let remedy = if child.name().contains("deadline") {
                "; set the deadline in the registration".to_owned()
            } else {
                suggestion(child.name(), read).unwrap_or("; remove it if it is not needed".into())
            };
            let message = format!("the element {} is not read{remedy}", quote(child.name()));
            self.findings.warning(child.at(), message);
        }
    }

    fn events(&mut self, wait: Element<'_>) -> Vec<EventTemplate> {
        let mut identifiers = HashSet::default();
        let mut events = Vec::new();
        let listed = || wait.children_named("events").flat_map(|list| list.children_named("event"));
        if listed().next().is_none() {
            self.findings.error(wait.at(), "this event-wait has no events/event; add one");
        }
        for event in listed() {
            if self.findings.is_full() {
                break;
            }
            if let Some(identifier) = self.required(event, "identifier")
                && !identifiers.insert(identifier)
            {
                let message = format!(
                    "the identifier {} is used twice in this event-wait; both events count, but \
                     give each its own",
                    quote(identifier)
                );
                self.findings.warning(event.at(), message);
            }
            events.extend(self.event(event));
        }
        events
    }

    fn event(&mut self, event: Element<'_>) -> Option<EventTemplate> {
        let class = self.required(event, "event-class");
        let kind = self.required(event, "event-type");
        let match_key = self.match_key(event)?;
        Some(EventTemplate { event_class: class?.into(), event_type: kind?.into(), match_key })
    }

    fn match_key(&mut self, event: Element<'_>) -> Option<Reference> {
        let attribute = self.required_child(event, "event-match-attribute")?;
        let mut reference = self.reference(attribute)?;
        if let Some(multiple) = self.child(event, "multiple-occurring-event") {
            let list = self.required_child(multiple, "list-wdo-name")?.text().unwrap_or_default();
            if reference.wdo != list || reference.select != Select::Record {
                let message = format!(
                    "list-wdo-name is {} and wdo-name is {}, but the match attribute must belong \
                     to that list, with no index; make the two names equal",
                    quote(list),
                    quote(attribute.attribute("wdo-name").unwrap_or_default())
                );
                return self.fail(attribute, message);
            }
            reference.select = Select::EachItem;
        }
        self.declarations.bind(&mut reference, attribute.at(), self.findings);
        if let Some(constant) = &reference.constant {
            self.bounded(attribute, "the constant", constant)?;
        }
        Some(reference)
    }

    fn reference(&mut self, element: Element<'_>) -> Option<Reference> {
        let (wdo, name) = (self.required(element, "wdo-name"), self.required(element, "name"));
        let (wdo, name) = (wdo?, name?);
        Reference::parse(wdo, name).or_else(|| {
            let forms = "Name, List[0] or List[Context_Loop.loopCount]";
            self.fail(element, format!("wdo-name is {}; write it like {forms}", quote(wdo)))
        })
    }

    /// Reminders belong to a deadline, whose own elements are not known. So they are taken from
    /// any depth in the event wait, and from beside it in its activity.
    fn reminders(&mut self, wait: Element<'_>) -> Vec<ReminderTemplate> {
        let beside = wait.ancestors().take(1).flat_map(Element::children).filter(|sibling| {
            sibling.attribute("id").is_none() && sibling.find_all("event-wait").next().is_none()
        });
        let lists = std::iter::once(wait).chain(beside).flat_map(|e| e.find_all("reminders"));
        let mut listed = lists.flat_map(|list| list.children_named("reminder"));
        let reminders =
            listed.by_ref().take(MAX_REMINDERS).filter_map(|each| self.reminder(each)).collect();
        if let Some(excess) = listed.next() {
            let message = format!("an event wait has at most {MAX_REMINDERS} reminders; drop some");
            self.findings.error(excess.at(), message);
        }
        reminders
    }

    fn reminder(&mut self, reminder: Element<'_>) -> Option<ReminderTemplate> {
        let id = match reminder.attribute("id") {
            Some(id) => Some(self.bounded(reminder, "id", id)?.into()),
            None => None,
        };
        let time = self.required_child(reminder, "delivery-time")?;
        let fixed = self.child(time, "seconds").and_then(|node| Some((node, node.text()?)));
        let mapped = self.child(time, "mapped-delivery-time");
        let mapped = mapped.and_then(|mapped| self.child(mapped, "wdo-attribute"));
        let before = match (fixed, mapped) {
            (Some((element, text)), None) => Seconds::Fixed(text.parse().ok().or_else(|| {
                let found = quote(text);
                self.fail(element, format!("seconds is {found}; write a whole number, like 3600"))
            })?),
            (None, Some(attribute)) => Seconds::Mapped(self.mapped_seconds(attribute)?),
            _ => {
                let message = "delivery-time needs either seconds or \
                               mapped-delivery-time/wdo-attribute; give exactly one";
                return self.fail(time, message.to_owned());
            }
        };
        Some(ReminderTemplate { id, before })
    }

    fn mapped_seconds(&mut self, attribute: Element<'_>) -> Option<Reference> {
        let mut reference = self.reference(attribute)?;
        self.declarations.bind(&mut reference, attribute.at(), self.findings);
        match &reference.constant {
            Some(text) if text.parse::<u32>().is_err() => {
                let found = quote(text);
                self.fail(attribute, format!("the constant is {found}; use a number of seconds"))
            }
            _ => Some(reference),
        }
    }

    /// The child of a name that may occur once.
    fn child<'e>(&mut self, parent: Element<'e>, name: &'static str) -> Option<Element<'e>> {
        let mut children = parent.children_named(name);
        let first = children.next();
        if let Some(second) = children.next() {
            let message = format!("{} has a second {name}; keep one", parent.name());
            self.findings.error(second.at(), message);
        }
        first
    }

    fn required_child<'e>(
        &mut self,
        parent: Element<'e>,
        name: &'static str,
    ) -> Option<Element<'e>> {
        self.child(parent, name)
            .or_else(|| self.fail(parent, format!("{} has no {name}; add one", parent.name())))
    }

    fn required<'e>(&mut self, element: Element<'e>, name: &str) -> Option<&'e str> {
        match element.attribute(name) {
            Some(value) => self.bounded(element, name, value),
            None => {
                let owner = element.name();
                self.fail(element, format!("{owner} needs the attribute {name}; give it a value"))
            }
        }
    }

    fn bounded<'t>(&mut self, element: Element<'_>, what: &str, text: &'t str) -> Option<&'t str> {
        let most = self.limits.id_size;
        if text.len() <= most {
            return Some(text);
        }
        let remedy = "shorten it, or raise the setting";
        self.fail(element, format!("{what} is over the max_id_size of {most} bytes; {remedy}"))
    }

    fn fail<T>(&mut self, element: Element<'_>, message: String) -> Option<T> {
        self.findings.error(element.at(), message);
        None
    }
}
