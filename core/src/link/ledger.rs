//! One line of answers about a host: from the end of a step, through its assessment, to a corrected risk. The host's
//! VMs have one, and the [`Watch`](super::Watch) has another.

use super::assessment::Assessment;
use super::reading::Circumstances;
use super::table::{self, Entry};
use super::{Answer, Reading, Reason, Risk, Settings, Source};
use crate::correction::Correction;
use crate::sampler::{Event, Overflow};
use crate::units::{Cores, Moment};

#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) settings: Option<Settings>,
    pub(super) correction: Correction,
    pub(super) assessment: Option<Assessment>,
    /// The last answer reached. The pins hold it while the next is pending.
    pub(super) verdict: Answer,
    pub(super) verdict_age_ms: Option<u32>,
    circumstances: Option<Circumstances>,
}

impl Ledger {
    // As a constant it would be copied whole out of flash.
    #[inline(always)]
    pub(super) const fn new() -> Self {
        Self {
            settings: None,
            correction: Correction::new(),
            assessment: None,
            verdict: Answer::Unknown(Reason::NoStep),
            verdict_age_ms: None,
            circumstances: None,
        }
    }

    fn reach(&mut self, verdict: Answer) {
        self.verdict = verdict;
        self.verdict_age_ms = Some(0);
        self.assessment = None;
    }

    /// Ends the step at `moment` with the host's `load`, or with the answer that stands for want of one. If
    /// `expected_steps` is some, it starts an assessment that also finds so many steps of expected load.
    #[inline(never)]
    pub(super) fn end_step(&mut self, moment: Moment, load: Result<Cores, Answer>, expected_steps: Option<u8>) {
        let Some(settings) = self.settings else { return };
        self.correction.observe(moment.slot(), load.ok(), settings.cores());
        match load {
            Ok(load) => {
                self.assessment = expected_steps.map(|steps| Assessment::start(settings.query(moment), load, steps));
            }
            Err(verdict) => self.reach(verdict),
        }
    }

    /// Works on the assessment of `table`, if one is under way, for about `budget` steps of one block of paths.
    #[inline(always)]
    pub(super) fn work<const WIDE: bool, const ROWS: usize>(
        &mut self,
        table: &mut [Entry],
        sampler: &mut Overflow<ROWS>,
        budget: u32,
    ) {
        let Some(assessment) = &mut self.assessment else { return };
        let Some(sampled) = assessment.advance::<WIDE, ROWS>(table, sampler, budget) else { return };
        let Assessment { query, load, .. } = *assessment;
        let slot = query.now.slot();
        let corrected = match query.event {
            Event::AnyStep => self.correction.correct(slot, query.steps, sampled.risk()),
            _ => sampled.risk(),
        };
        let limit = self.settings.map(|settings| settings.0.limit);
        let alert = limit.is_some_and(|limit| corrected > limit);
        let expected_load = table::expected_load(table);
        self.circumstances = limit.map(|limit| Circumstances { limit, load, expected_load });
        self.reach(Answer::Known(Risk { slot, corrected, sampled, alert }));
    }

    pub(super) fn grow_older(&mut self, elapsed_ms: u32) {
        self.verdict_age_ms = self.verdict_age_ms.map(|age| age.saturating_add(elapsed_ms));
    }

    pub(super) fn age_seconds(&self) -> Option<u32> {
        self.verdict_age_ms.map(|ms| ms / 1000)
    }

    pub(super) fn is_known(&self) -> bool {
        matches!(self.verdict, Answer::Known(_))
    }

    pub(super) fn answer(&self) -> Answer {
        if self.assessment.is_some() { Answer::Pending } else { self.verdict }
    }

    pub(super) fn reading(&self, source: Source) -> Reading {
        Reading::of(self.verdict, source, self.age_seconds(), self.circumstances, self.settings)
    }
}
