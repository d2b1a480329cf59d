//! Keeps the answers of `size` and `rightsize` fresh, from the pilot's own history.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Look, Source};
use plimsoll_pages::rightsize::{self, Entry};
use plimsoll_pages::sizing::{self, SizeReport};
use plimsoll_plan::sizing::{Advice, Case, Request, Study, Variants};
use plimsoll_store::refit::{RETENTION_SECONDS, lower_priority};

use crate::board::{STEP, Shared};
use crate::stored_trace;

const INTERVAL: Duration = Duration::from_secs(1);
const FRESH: SignedDuration = SignedDuration::from_hours(6);
const AFTER_A_FAILURE: SignedDuration = SignedDuration::from_mins(30);
/// A large cluster is sized on fewer days, so that the samples stay below this number, but on no less than a week.
const MOST_SAMPLES: usize = 6_000_000;
const WEEK_SECONDS: usize = 7 * 86_400 + 3600;
const WEEK_DAYS: f64 = 7.0;
const TOO_EARLY: &str = "It is too early to buy or retire a host by this, since the pilot has not seen a whole week. \
    plimsoll import and size also take what the hypervisor keeps.";

/// The answers, in the words of the two commands.
pub(crate) struct Capacity {
    pub(crate) made: Timestamp,
    pub(crate) days: f64,
    /// The first sentence is the answer.
    pub(crate) hosts: Vec<String>,
    pub(crate) doubts: Vec<String>,
    /// Likewise.
    pub(crate) sizes: Vec<String>,
    /// The VMs to resize, the greatest gain first.
    pub(crate) resized: Vec<(plimsoll_data::cluster::VmSpec, Advice)>,
}

pub(crate) struct Sizer {
    shared: Arc<Shared>,
    last: Option<(Timestamp, SignedDuration)>,
}

impl Sizer {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, last: None }
    }

    pub(crate) fn tick(&mut self) -> Duration {
        let shared = &self.shared;
        let now = self.shared.world.now();
        let is_fresh = self.last.is_some_and(|(made, keeps)| now.duration_since(made).abs() < keeps);
        if !is_fresh && shared.board().seen.outlook.is_some() {
            let work = || {
                lower_priority();
                size(shared)
            };
            let found = thread::scope(|scope| scope.spawn(work).join()).unwrap_or(Err(anyhow!("sizing has failed")));
            self.last = Some((now, if found.is_ok() { FRESH } else { AFTER_A_FAILURE }));
            shared.board().capacity = Some(Arc::new(found.map_err(|error| format!("{error:#}"))));
        }
        INTERVAL
    }
}

fn size(shared: &Shared) -> Result<Capacity> {
    let site = shared.world.site()?;
    let guests = shared.board().guests.len().max(1);
    let seconds = (MOST_SAMPLES / guests * STEP as usize).clamp(WEEK_SECONDS, RETENTION_SECONDS as usize);
    let made = site.now();
    let span = SignedDuration::from_secs(seconds as i64);
    let trace = stored_trace(&site, Some(made - span), None)?.context("no sample has been stored yet")?;
    let look = Look::at(site, Source::Hypervisor)?;
    let case = Case::new(trace, look.sources())?;
    let days = case.evidence.trace().grid().days();
    let (hosts, doubts) = match Study::new(&case, &Variants::default(), Request::default()) {
        Ok(study) => {
            let reports = SizeReport::all("the pilot's history", &study, Request::default());
            let caution = (days < WEEK_DAYS).then(|| TOO_EARLY.to_owned());
            let answers = caution.into_iter().chain(reports.iter().flat_map(SizeReport::answer)).collect();
            (answers, study.doubts().into_iter().map(sizing::doubt).collect())
        }
        Err(error) => (vec![format!("The hosts cannot be counted: {error}.")], Vec::new()),
    };
    let entries = rightsize::entries(&case);
    let sizes = rightsize::summary(&case, &entries, &case.evidence.doubts(made));
    let resized = entries.into_iter().filter(Entry::is_news).map(|Entry(vm, advice)| (vm.clone(), advice)).collect();
    Ok(Capacity { made, days, hosts, doubts, sizes, resized })
}
