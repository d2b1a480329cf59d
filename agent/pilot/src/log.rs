//! The decision log as people read it. The pilot follows the file, so it also shows what commands have done.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Decision, FileError, Site, Step};
use plimsoll_data::folded;
use plimsoll_site::Event;
use serde::{Deserialize, Serialize};

use crate::status::Tone;
use crate::words::{localised, sentence, told};

/// The entries that a running pilot keeps at hand.
pub(crate) const KEPT: usize = 10_000;

const ONE_BOOT: SignedDuration = SignedDuration::from_mins(30);

/// Something that was done, or went wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// When.
    pub time: Timestamp,
    /// What kind of thing it was.
    pub event: Event,
    /// The hosts that it concerns, beside those of its step.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// How much it matters.
    pub tone: Tone,
    /// What happened.
    pub text: String,
    /// Why, for a step.
    pub reason: Option<String>,
    /// Who asked for it, with any reason that they gave.
    pub by: Option<String>,
    /// The step that it concerns.
    pub step: Option<Step>,
}

impl Entry {
    /// The last `most` entries of a cluster's log, newest first.
    pub fn recent(site: &Site, most: usize) -> Result<Vec<Self>, FileError> {
        // Most lines are plans and the beginnings of steps, which make no entry.
        let decisions = site.decisions(most.saturating_mul(4).saturating_add(1000))?;
        let mut entries = VecDeque::new();
        for entry in decisions.into_iter().filter_map(|decision| Self::of(decision, &site.cluster().zone())) {
            if !entry.repeats(&entries) {
                entries.push_front(entry);
            }
        }
        Ok(entries.into_iter().take(most).collect())
    }

    /// Whether it says nothing beyond the `earlier` entries, of which the newest is first. Each cycle meets the same
    /// fault, a failed step also fails its cycle, and a host that boots is asked again to switch on.
    fn repeats(&self, earlier: &VecDeque<Self>) -> bool {
        match (&self.step, self.event) {
            (_, Event::Error) => earlier.front().is_some_and(|last| last.text == self.text),
            (Some(Step::Wake { host, .. }), Event::Done) => {
                let lately = earlier.iter().take_while(|entry| self.time.duration_since(entry.time) < ONE_BOOT);
                let mut switched = lately.filter(|entry| entry.is_power() && entry.concerns(host));
                switched.next().is_some_and(|last| last.text == self.text)
            }
            _ => false,
        }
    }

    fn is_power(&self) -> bool {
        self.event == Event::Done && matches!(self.step, Some(Step::Wake { .. } | Step::Sleep { .. }))
    }

    /// Whether each word of a search is part of it, in any letter case.
    pub fn matches(&self, search: &str) -> bool {
        let vm = self
            .step
            .iter()
            .filter_map(|step| if let Step::Move { route, .. } = step { Some(&route.vm) } else { None });
        let parts =
            || [&self.text].into_iter().chain(&self.reason).chain(&self.by).chain(&self.hosts).chain(vm.clone());
        search.split_whitespace().map(folded).all(|word| parts().any(|part| folded(part).contains(&word)))
    }

    pub(crate) fn of(Decision { time, event, hosts, by, step, detail, .. }: Decision, zone: &TimeZone) -> Option<Self> {
        let detail = localised(&detail.unwrap_or_default(), zone);
        let (tone, text) = match (event, &step) {
            (Event::Plan | Event::Begun, _) => return None,
            (Event::Done, Some(Step::Wake { host, .. })) => (Tone::Good, format!("Switched on {host}")),
            (Event::Done, Some(Step::Sleep { host, .. })) => (Tone::Rest, format!("Switched off {host}")),
            (Event::Done, Some(Step::Move { route, .. })) => {
                (Tone::Info, format!("Moved {} from {} to {}", route.name, route.from, route.to))
            }
            (Event::Failed, Some(step)) => (Tone::Bad, format!("Failed to {}: {detail}", step.title())),
            (Event::Error | Event::Lost | Event::Alarm, _) => (Tone::Bad, detail),
            (Event::Vacant | Event::Cleared, _) => (Tone::Good, detail),
            (Event::Urgent | Event::Maintenance, _) => (Tone::Warn, detail),
            (Event::Refused | Event::Proposed | Event::Paused, _) => (Tone::Warn, sentence(&detail)),
            (Event::Approved | Event::Rejected | Event::Resumed | Event::Wake, _) => (Tone::Plain, sentence(&detail)),
            _ => (Tone::Plain, detail),
        };
        let reason = step.as_ref().map(|step| sentence(step.reason()));
        Some(Self { time, event, hosts, tone, text: told(&text), reason, by, step })
    }

    /// Whether someone who is not watching should be told: failures, alarms, power changes and plans that wait.
    pub(crate) fn is_news(&self) -> bool {
        self.tone == Tone::Bad
            || self.is_power()
            || matches!(self.event, Event::Proposed | Event::Found | Event::Cleared | Event::Vacant)
    }

    pub(crate) fn is_of_maintenance(&self) -> bool {
        matches!(self.event, Event::Maintenance | Event::InService | Event::Vacant)
    }

    pub(crate) fn concerns(&self, host: &str) -> bool {
        self.hosts.iter().any(|one| one == host) || self.step.as_ref().is_some_and(|step| step.touches(host))
    }

    pub(crate) fn moves(&self, id: &str) -> bool {
        matches!(&self.step, Some(Step::Move { route, .. }) if route.vm == id)
    }
}

pub(crate) struct Log {
    path: PathBuf,
    zone: TimeZone,
    /// The file's inode, and how much of it has been read.
    read: (u64, u64),
    /// Newest first.
    pub(crate) entries: VecDeque<Entry>,
    /// The last move of each VM that has one among the entries seen.
    pub(crate) moves: BTreeMap<String, Entry>,
    /// The entries that came after the pilot started, and that the webhook has not been given.
    pub(crate) news: Vec<Entry>,
}

impl Log {
    pub(crate) fn open(site: &Site) -> Self {
        let path = site.decision_log();
        let read = path.metadata().map_or((0, 0), |file| (file.ino(), file.len()));
        let mut log = Self {
            path,
            zone: site.cluster().zone(),
            read,
            entries: VecDeque::new(),
            moves: BTreeMap::new(),
            news: Vec::new(),
        };
        // A log that cannot be read must not keep the pilot from its work.
        let recent = Entry::recent(site, KEPT).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
        recent.into_iter().rev().for_each(|entry| log.add(entry));
        log
    }

    /// Takes in the lines that have been added. A log that cannot be read for now is tried again next time.
    pub(crate) fn follow(&mut self) -> &mut Self {
        for line in self.added().unwrap_or_default().split(|&byte| byte == b'\n') {
            let Some(entry) = serde_json::from_slice(line).ok().and_then(|line| Entry::of(line, &self.zone)) else {
                continue;
            };
            if !entry.repeats(&self.entries) {
                self.news.extend(entry.is_news().then(|| entry.clone()));
                self.add(entry);
            }
        }
        self
    }

    fn added(&mut self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        let mut bytes = Vec::new();
        let about = file.metadata()?;
        if about.ino() != self.read.0 || about.len() < self.read.1 {
            self.read = (about.ino(), 0);
        }
        file.seek(SeekFrom::Start(self.read.1))?;
        file.read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        self.read.1 += bytes.len() as u64;
        Ok(bytes)
    }

    fn add(&mut self, entry: Entry) {
        if let (Some(Step::Move { route, .. }), Event::Done) = (&entry.step, entry.event) {
            self.moves.insert(route.vm.clone(), entry.clone());
        }
        self.entries.push_front(entry);
        self.entries.truncate(KEPT);
    }
}
