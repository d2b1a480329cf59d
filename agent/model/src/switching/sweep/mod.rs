//! The half of a Gibbs sweep that touches every sample: forward filtering, backward sampling, and the sums that the
//! parameters are then drawn from.
//!
//! The history is cut into sixteen stretches that run side by side. Each starts from what the filter held at the end of
//! the stretch before it, one sweep ago; only the backward pass does not cross the cuts.
//!
//! The vector loops hand back whole lanes. One that added them up itself would be compiled lane by lane. And
//! `black_box` keeps the compiler from vectorising across rows instead, by slow gathers.

mod draw;
mod sums;

use plimsoll_core::model::{PerPair, STATES};

use super::lanes::{Lanes, WIDTH};
use crate::history::Transition;

/// One transition of each stretch.
#[derive(Clone, Copy, Default)]
struct Row {
    change: Lanes,
    last: Lanes,
    /// The level less the last sample.
    pull: Lanes,
    /// One over the steps elapsed.
    weight: Lanes,
    /// What the signals add to each transition's centre.
    shifts: PerPair<Lanes>,
}

/// For one row, the factors on the base odds of the switches out of a state, in the order of [`others`].
type Switches = [Lanes; STATES - 1];

/// The states that `from` can switch to.
#[inline(always)]
pub(super) const fn others(from: usize) -> [usize; STATES - 1] {
    [(from + 1) % STATES, (from + 2) % STATES]
}

/// The place of `to` among the [`others`].
#[inline(always)]
const fn place(from: usize, to: usize) -> usize {
    (to + STATES - 1 - from) % STATES
}

/// What the forward pass leaves of a row, for each state that its transition may end in.
#[derive(Clone, Copy, Default)]
struct Ending {
    /// The state that it then came from.
    from: Lanes,
    misfit: Lanes,
    /// The summed odds out of that state.
    odds: Lanes,
}

/// What was drawn for one row.
#[derive(Clone, Copy, Default)]
struct Latent {
    from: Lanes,
    to: Lanes,
    /// Student's t is a normal whose precision is drawn from a gamma distribution: this is that draw.
    weight: Lanes,
    /// An exponential draw over the row's summed odds. Given it, each of the base odds has a gamma posterior.
    exposure: Lanes,
}

#[derive(Clone)]
pub(super) struct Sweep {
    rows: Vec<Row>,
    /// The tables' factors on the odds of switching up and down.
    rhythm: Vec<[Lanes; 2]>,
    /// Those times the signals' factors, by the state that is left and then by row.
    switches: [Vec<Switches>; STATES],
    latents: Vec<Latent>,
    endings: Vec<[Ending; STATES]>,
    /// Random bits for each row, and for the last state.
    words: Vec<[[u32; WIDTH]; 2]>,
    starts: [Lanes; STATES],
}

impl Sweep {
    /// Here and below, a list with an item for each transition is [interleaved](super::lanes::interleave).
    pub(super) fn new(transitions: &[Transition]) -> Self {
        let row = |steps: &[Transition; WIDTH]| Row {
            change: Lanes(steps.map(|step| step.y - step.last)),
            last: Lanes(steps.map(|step| step.last)),
            pull: Lanes(steps.map(|step| step.level - step.last)),
            weight: Lanes(steps.map(|step| 1.0 / step.elapsed)),
            shifts: PerPair::default(),
        };
        let rows: Vec<Row> = transitions.as_chunks().0.iter().map(row).collect();
        let length = rows.len();
        Self {
            rows,
            rhythm: vec![Default::default(); length],
            switches: std::array::from_fn(|_| vec![Switches::default(); length]),
            latents: vec![Latent::default(); length],
            endings: vec![Default::default(); length],
            words: vec![Default::default(); length + 1],
            starts: [1.0.into(); STATES],
        }
    }

    /// Sets the factors on the odds of switching up and down, for each transition. The signals then add none.
    pub(super) fn set_factors(&mut self, [up, down]: &[Vec<f32>; 2]) {
        for ((row, &up), &down) in self.rhythm.iter_mut().zip(up.as_chunks().0).zip(down.as_chunks().0) {
            *row = [Lanes(up), Lanes(down)];
        }
        for (from, switches) in self.switches.iter_mut().enumerate() {
            let [first, second] = others(from).map(|to| usize::from(to < from));
            switches.iter_mut().zip(&self.rhythm).for_each(|(row, rhythm)| *row = [rhythm[first], rhythm[second]]);
        }
    }

    /// Sets what the signals add to the centre of one kind of transition in one row.
    #[inline(always)]
    pub(super) fn set_shift(&mut self, row: usize, from: usize, to: usize, shift: Lanes) {
        self.rows[row].shifts[from][to] = shift;
    }

    /// Sets the signals' factor on the odds of one kind of switch in one row.
    #[inline(always)]
    pub(super) fn set_leaning(&mut self, row: usize, from: usize, to: usize, leaning: Lanes) {
        self.switches[from][row][place(from, to)] = self.rhythm[row][usize::from(to < from)] * leaning;
    }

    /// The factors on the base odds of a switch, in one row.
    #[inline(always)]
    pub(super) fn factors(&self, row: usize, from: usize, to: usize) -> Lanes {
        self.switches[from][row][place(from, to)]
    }

    /// The weight of one transition in a regression.
    #[inline(always)]
    pub(super) fn weight(&self, at: usize) -> f32 {
        self.latents[at / WIDTH].weight.0[at % WIDTH]
    }

    /// The states before and after each transition.
    pub(super) fn path(&self) -> Vec<[u8; 2]> {
        let row = |latent: &Latent| -> [_; WIDTH] {
            let from = latent.from.whole();
            let to = latent.to.whole();
            std::array::from_fn(|lane| [from[lane] as u8, to[lane] as u8])
        };
        self.latents.iter().map(row).collect::<Vec<_>>().into_flattened()
    }

    /// Starts over from a guess at the path.
    pub(super) fn set_path(&mut self, path: &[[u8; 2]]) {
        self.starts = [1.0.into(); STATES];
        for (latent, states) in self.latents.iter_mut().zip(path.as_chunks().0) {
            let from = Lanes(states.map(|[from, _]| from.into()));
            let to = Lanes(states.map(|[_, to]| to.into()));
            *latent = Latent { from, to, weight: 1.0.into(), exposure: 1.0.into() };
        }
    }
}
