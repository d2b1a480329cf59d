//! Fits a VM's model to its stored history, and says when that is next due. The agent and the pilot both fit so.

use std::panic::{self, AssertUnwindSafe};

use jiff::tz::TimeZone;
use plimsoll_core::sampler::vm_key;
use plimsoll_core::units::Slot;
use plimsoll_data::{DEFAULT_STEP_SECONDS, Fitted, Grid, Vm, series};
use plimsoll_model::{History, Kind, LastFit, Outcome, refit_vm};

use crate::Store;

/// The history that is kept, unless the operator says otherwise.
pub const RETENTION_SECONDS: u32 = 30 * 86_400;
/// The history that a model is fitted to.
pub const WINDOW_SECONDS: u32 = 14 * 86_400;
/// The history that a VM needs for its first model.
pub const AFTER_SECONDS: u32 = 6 * 3600;
/// The time between two fits of a VM.
pub const EVERY_SECONDS: u32 = 86_400;

const LOWEST_PRIORITY: i32 = 19;
const SEED: u64 = 1;
/// The wait after a failed fit: an hour at the default step.
const RETRY_STEPS: u32 = 12;

/// One refit in so many ignores the last model, so that no VM is kept in a mode that it has outgrown.
const AFRESH_EVERY: u64 = 7;

/// How models are kept fresh.
#[derive(Clone, Debug)]
pub struct Refit {
    pub step_seconds: u32,
    /// The zone of the daily rhythm.
    pub zone: TimeZone,
    pub window_steps: u32,
    pub after_steps: u32,
    pub every_steps: u32,
}

/// What came of trying to fit a VM.
pub enum Attempt {
    Fitted(Box<Fitted>),
    TooLittle { missing: u32 },
    Failed(String),
}

/// Gives the calling thread the lowest priority. It should then only read the store: starved of CPU while it held the
/// write lock, it would hold up every sample.
pub fn lower_priority() {
    // On Linux each thread has a nice value of its own.
    if let Err(error) = rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOWEST_PRIORITY) {
        tracing::warn!(%error, "cannot lower the priority of fitting");
    }
}

/// One VM's odd history must not end the fitting of all the others.
pub fn contained<T>(job: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| Err("the fitter panicked".into()))
}

impl Refit {
    /// At the default step and periods.
    pub fn usual(zone: TimeZone) -> Self {
        let [window_steps, after_steps, every_steps] =
            [WINDOW_SECONDS, AFTER_SECONDS, EVERY_SECONDS].map(|seconds| seconds / DEFAULT_STEP_SECONDS);
        Self { step_seconds: DEFAULT_STEP_SECONDS, zone, window_steps, after_steps, every_steps }
    }

    /// A VM's demand in the window that ends at `now`.
    pub fn demand(&self, store: &Store, id: &str, now: Slot) -> Result<(Grid, Vec<f32>), String> {
        let grid = Grid::ending(now, self.step_seconds, self.window_steps).map_err(|no| no.to_string())?;
        let samples = store.samples(id, grid.first()..=now).map_err(|error| error.to_string())?;
        Ok((grid, series(grid, &samples, |sample| Some(sample.demand.get()))))
    }

    /// Fits a VM if the window that ends at `now` has at `least` so many samples of it.
    pub fn fit(&self, store: &Store, id: &str, vcpus: u32, now: Slot, least: u32) -> Attempt {
        // A stored model that cannot be read must not keep a new one from replacing it.
        let last = store.model(id).ok().flatten().filter(|last| last.converged && !self.starts_afresh(id, now));
        match self.demand(store, id, now) {
            Ok((grid, demand)) => self.fit_to(grid, demand, id, vcpus, least, last.as_ref()),
            Err(cause) => Attempt::Failed(cause),
        }
    }

    /// The same for any `demand` on `grid`, starting from the `last` model if there is one.
    pub fn fit_to(
        &self,
        grid: Grid,
        demand: Vec<f32>,
        id: &str,
        vcpus: u32,
        least: u32,
        last: Option<&Fitted>,
    ) -> Attempt {
        let fit = || {
            let vm = Vm { vcpus: Some(vcpus), ..Vm::new(id, demand) };
            let samples = vm.samples() as u32;
            let Some(lifetime) = vm.lifetime().filter(|_| samples >= least) else {
                return Ok(Attempt::TooLittle { missing: least - samples });
            };
            let moments = grid.moments(&self.zone);
            let last = last.map(|last| LastFit { model: &last.model, samples: last.samples as usize });
            let fit = refit_vm(id, &History::of(&vm, &moments, lifetime), Kind::Default, SEED, last).fitted;
            let converged = match fit.outcome {
                Outcome::Converged | Outcome::Constant => true,
                Outcome::Unconverged => false,
                _ => return Err("its history gave no stable model".into()),
            };
            let time = grid.time(grid.len() - 1);
            Ok(Attempt::Fitted(Box::new(Fitted { model: fit.model, time, samples, converged })))
        };
        contained(fit).unwrap_or_else(Attempt::Failed)
    }

    /// VMs take turns, so that every day's fits cost about the same.
    fn starts_afresh(&self, id: &str, now: Slot) -> bool {
        u64::from(now.0 / self.every_steps.max(1)) % AFRESH_EVERY == vm_key(id) % AFRESH_EVERY
    }

    /// When to try again after an attempt at `now`.
    pub fn due_after(&self, attempt: &Attempt, now: Slot) -> Slot {
        match attempt {
            Attempt::Fitted(fitted) => self.next_fit(fitted, now),
            Attempt::TooLittle { missing } => Slot(now.0 + (*missing).clamp(1, self.every_steps)),
            Attempt::Failed(_) => Slot(now.0 + RETRY_STEPS.min(self.every_steps)),
        }
    }

    /// A young VM is fitted again whenever its history has doubled.
    pub fn next_fit(&self, fitted: &Fitted, now: Slot) -> Slot {
        Slot(self.fitted_at(fitted, now) + fitted.samples.clamp(1, self.every_steps))
    }

    /// A model gives way to one from far less history only when it is older than the window.
    pub fn least_samples(&self, old: Option<&Fitted>, now: Slot) -> u32 {
        let recent = old.filter(|old| now.0 - self.fitted_at(old, now) < self.window_steps);
        recent.map_or(0, |old| old.samples.min(self.window_steps) / 2).max(self.after_steps)
    }

    /// Never after `now`, whatever clock stamped the model.
    fn fitted_at(&self, fitted: &Fitted, now: Slot) -> u32 {
        plimsoll_data::slot_at(fitted.time, self.step_seconds).0.min(now.0)
    }
}
