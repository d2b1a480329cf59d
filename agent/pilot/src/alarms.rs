//! Puts in the log, and so sends to the webhook, what has come to need a person, and what no longer does.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_act::PILOT;
use plimsoll_site::Event;

use crate::board::Shared;
use crate::status::{Cause, Notice, Status};

/// A hypervisor may miss a reading or two.
const BLINDNESS: SignedDuration = SignedDuration::from_secs(60);
/// An alarm is over once its cause has been gone for this long, so that one on the edge is raised only once.
const CALM: SignedDuration = SignedDuration::from_secs(120);

struct Alarm {
    title: String,
    first: Timestamp,
    last: Timestamp,
    is_raised: bool,
}

/// By cause, and by host where the cause is a host's.
#[derive(Default)]
pub(crate) struct Alarms(BTreeMap<(Cause, Option<String>), Alarm>);

/// The event that a cause is logged as, and how long it must last for that.
fn event(cause: Cause) -> Option<(Event, SignedDuration)> {
    match cause {
        Cause::Reading => Some((Event::Alarm, BLINDNESS)),
        Cause::Memory | Cause::Spare | Cause::Drain | Cause::Unlisted => Some((Event::Alarm, SignedDuration::ZERO)),
        Cause::Vacant => Some((Event::Vacant, SignedDuration::ZERO)),
        _ => None,
    }
}

impl Alarms {
    pub(crate) fn follow(&mut self, shared: &Shared, status: &Status) {
        let now = status.time;
        for notice @ Notice { cause, title, detail, .. } in &status.attention {
            let Some((event, patience)) = event(*cause) else { continue };
            let hosts = Vec::from_iter(notice.hosts.iter().filter(|_| *cause != Cause::Spare).cloned().map(Some));
            let mut is_news = false;
            for host in if hosts.is_empty() { vec![None] } else { hosts } {
                let new = || Alarm { title: title.clone(), first: now, last: now, is_raised: false };
                let alarm = self.0.entry((*cause, host)).or_insert_with(new);
                alarm.last = now;
                is_news |= now >= alarm.first + patience && !std::mem::replace(&mut alarm.is_raised, true);
            }
            if is_news {
                let hosts = Vec::from_iter(notice.hosts.iter().map(String::as_str));
                shared.desk().note_of(&hosts, event, PILOT, &format!("{title}. {detail}"));
            }
        }
        // What cannot be seen is not over.
        let is_seen = status.reserve.is_some() && !status.attention.iter().any(|it| it.cause == Cause::Reading);
        let is_over = |(cause, _): &(Cause, _), alarm: &mut Alarm| {
            let calm = if alarm.is_raised && *cause != Cause::Vacant { CALM } else { SignedDuration::ZERO };
            (is_seen || *cause == Cause::Reading) && now.duration_since(alarm.last).abs() > calm
        };
        let ended =
            self.0.extract_if(.., is_over).filter(|((cause, _), alarm)| alarm.is_raised && *cause != Cause::Vacant);
        let mut titles = Vec::from_iter(ended.map(|(_, alarm)| alarm.title));
        titles.dedup();
        for title in titles {
            shared.desk().note(Event::Cleared, PILOT, &format!("No longer so: {title}"));
        }
    }
}
