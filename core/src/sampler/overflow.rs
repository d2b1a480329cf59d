//! The probability that a host overflows (Hammer et al., equation 5), as a job that can stop and go on.

use serde::{Deserialize, Serialize};

use super::{Guest, LANES, Launch, MAX_STEPS, Paths, WideStep};
use crate::units::{Cores, Moment, Probability};

/// What counts as an overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// The summed load exceeds the capacity in at least one sample of the horizon.
    #[default]
    AnyStep,
    /// The paper's: it does so in the horizon's last sample, with each VM rounded up to whole cores.
    LastStepWholeCores,
}

/// What to estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Query {
    /// Seeds the paths.
    pub seed: u32,
    /// The present; the horizon starts one step later.
    pub now: Moment,
    /// The horizon, held between 1 and [`MAX_STEPS`].
    pub steps: u8,
    /// The number of paths, rounded up to whole blocks of [`LANES`].
    pub paths: u16,
    /// What the VMs may use.
    pub capacity: Cores,
    /// What counts as an overflow.
    pub event: Event,
}

/// A sampled probability.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    risk: Probability,
    standard_error: Probability,
}

impl Estimate {
    fn new(overflows: u32, paths: u32) -> Self {
        // Half a path on each side keeps the error above zero when no path, or every path, overflows.
        let smoothed = (overflows as f32 + 0.5) / (paths as f32 + 1.0);
        Self {
            risk: Probability::saturating(overflows as f32 / paths as f32),
            standard_error: Probability::saturating(libm::sqrtf(smoothed * (1.0 - smoothed) / paths as f32)),
        }
    }

    /// The share of paths that overflowed.
    #[must_use]
    pub const fn risk(self) -> Probability {
        self.risk
    }

    /// The Monte Carlo standard error of [`Estimate::risk`].
    #[must_use]
    pub const fn standard_error(self) -> Probability {
        self.standard_error
    }
}

/// Rows of sums: enough for 1,024 paths of 3 steps. A larger query takes several passes over the VMs.
pub const USUAL_ROWS: usize = 48;

/// Counting the overflows in all rows takes as long as this many steps of one block.
const COUNTING: u32 = 4;

/// A sum is held here, far above any capacity, so that no number of VMs can wrap it.
const FULL: i32 = 1 << 30;

/// The working memory of one estimate, about 16 KiB. A new one is all zero bytes.
///
/// Each of its `ROWS` takes 256 bytes. Fewer, down to [`MAX_STEPS`], cost a little time and change no result.
// In this order, the sums are aligned as the paths are.
#[repr(C)]
pub struct Overflow<const ROWS: usize = USUAL_ROWS> {
    paths: Paths,
    sums: [[i32; LANES]; ROWS],
    launch: Launch,
    /// The first block of this pass.
    base: u32,
    /// The VM under way, whether the launch is its own yet, and its next block within the pass.
    vm: usize,
    launched: bool,
    block: u32,
    overflows: u32,
}

impl Default for Overflow {
    fn default() -> Self {
        Self::new()
    }
}

impl Overflow {
    /// A job that is ready to start.
    #[must_use]
    pub const fn new() -> Self {
        Self::with_rows()
    }
}

impl<const ROWS: usize> Overflow<ROWS> {
    /// [`Overflow::new`] for any number of rows.
    #[must_use]
    pub const fn with_rows() -> Self {
        const { assert!(ROWS >= MAX_STEPS, "one block's horizon must fit") };
        let sums = [[0; LANES]; ROWS];
        Self {
            sums,
            launch: Launch::ZERO,
            paths: Paths::new(),
            base: 0,
            vm: 0,
            launched: false,
            block: 0,
            overflows: 0,
        }
    }

    /// See [`Paths::use_wide_step`].
    #[doc(hidden)]
    pub const fn use_wide_step(&mut self, step: WideStep) {
        self.paths.use_wide_step(step);
    }

    /// Drops the work done so far. Call it whenever the query or a guest changes.
    pub fn restart(&mut self) {
        self.base = 0;
        self.vm = 0;
        self.launched = false;
        self.block = 0;
        self.overflows = 0;
    }

    /// Works for at most the time of `budget` steps of one block, and returns the estimate once it is complete; the job
    /// is then ready to start again. Whatever the budget, it does at least one piece of work, and the longest piece is
    /// one block's horizon. `guest(i)` gives the host's VMs from 0, and then `None`.
    ///
    /// Neither the budget, the order of the VMs nor `WIDE`, which suits the kernel to a vector unit, changes the
    /// result.
    #[inline(always)]
    pub fn advance<'a, const WIDE: bool>(
        &mut self,
        query: &Query,
        guest: impl Fn(usize) -> Option<Guest<'a>>,
        budget: u32,
    ) -> Option<Estimate> {
        let steps = usize::from(query.steps).clamp(1, MAX_STEPS);
        let blocks = u32::from(query.paths).div_ceil(LANES as u32).max(1);
        let mut spent = 0_u32;
        loop {
            let guest = guest(self.vm);
            let in_pass = blocks.saturating_sub(self.base).min((ROWS / steps) as u32);
            let cost = match guest {
                Some(_) if self.launched => 1 + steps as u32,
                Some(_) => 1 + steps as u32 / 2,
                None => COUNTING,
            };
            if spent > 0 && spent.saturating_add(cost) > budget {
                return None;
            }
            spent = spent.saturating_add(cost);
            if self.vm == 0 && !self.launched {
                self.sums.as_flattened_mut().fill(0);
            }
            match guest {
                Some(_) if self.launched => {
                    self.add_block::<WIDE>(query.event, steps);
                    self.block = self.block.wrapping_add(1);
                    if self.block >= in_pass {
                        self.vm = self.vm.wrapping_add(1);
                        self.launched = false;
                        self.block = 0;
                    }
                }
                Some(guest) => {
                    self.launch.prepare(guest, query.seed, query.now, steps);
                    self.launched = true;
                }
                None => {
                    self.count(query, steps, in_pass);
                    self.base = self.base.saturating_add(in_pass);
                    self.vm = 0;
                    if self.base >= blocks {
                        let estimate = Estimate::new(self.overflows, blocks * LANES as u32);
                        self.restart();
                        return Some(estimate);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_block<const WIDE: bool>(&mut self, event: Event, steps: usize) {
        let block = self.base.wrapping_add(self.block);
        if WIDE {
            self.paths.start(&self.launch, block)
        } else {
            self.paths.start_apart(&self.launch, block)
        }
        for row in self.sums.iter_mut().skip((self.block as usize).wrapping_mul(steps)).take(steps) {
            self.paths.add_step::<WIDE>(&self.launch, row);
            if event == Event::LastStepWholeCores {
                // The sum held whole cores before this VM, so rounding the sum up rounds the VM up.
                row.iter_mut().for_each(|sum| *sum = sum.wrapping_add(999) / 1000 * 1000);
            }
            // 128 VMs of the largest size add half of what is left above `FULL`.
            if self.vm % 128 == 127 {
                row.iter_mut().for_each(|sum| *sum = FULL.min(*sum));
            }
        }
    }

    #[inline(always)]
    fn count(&mut self, query: &Query, steps: usize, blocks: u32) {
        let capacity = query.capacity.millicores();
        let ignored = if query.event == Event::AnyStep { 0 } else { steps - 1 };
        for block in 0..blocks as usize {
            let mut over = [false; LANES];
            for row in self.sums.iter().skip(block.wrapping_mul(steps)).take(steps).skip(ignored) {
                over.iter_mut().zip(row).for_each(|(over, sum)| *over |= *sum > capacity);
            }
            self.overflows = over.iter().fold(self.overflows, |count, over| count.wrapping_add(u32::from(*over)));
        }
    }
}
