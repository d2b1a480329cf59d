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
    /// The number of transitions must be a multiple of [`WIDTH`].
    pub(super) fn new(transitions: &[Transition]) -> Self {
        let length = transitions.len() / WIDTH;
        let mut rows = vec![Row::default(); length];
        for (at, step) in transitions.iter().enumerate() {
            let row = &mut rows[at % length];
            let lane = at / length;
            row.change.0[lane] = step.y - step.last;
            row.last.0[lane] = step.last;
            row.pull.0[lane] = step.level - step.last;
            row.weight.0[lane] = 1.0 / step.elapsed;
        }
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
    pub(super) fn set_factors(&mut self, factors: [&[f32]; 2]) {
        for (direction, factors) in factors.iter().enumerate() {
            for (lane, stretch) in factors.chunks(self.rows.len()).enumerate() {
                self.rhythm.iter_mut().zip(stretch).for_each(|(row, &factor)| row[direction].0[lane] = factor);
            }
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

    /// The factor on the base odds of a switch, at one transition.
    pub(super) fn factor(&self, at: usize, from: usize, to: usize) -> f32 {
        self.switches[from][at % self.rows.len()][place(from, to)].0[at / self.rows.len()]
    }

    /// The weight of each transition in a regression.
    pub(super) fn weights(&self) -> impl Iterator<Item = f32> {
        (0..WIDTH).flat_map(|lane| self.latents.iter().map(move |latent| latent.weight.0[lane]))
    }

    /// The states before and after each transition.
    pub(super) fn path(&self) -> Vec<[u8; 2]> {
        let mut path = vec![[0; 2]; WIDTH * self.rows.len()];
        for (lane, stretch) in path.chunks_mut(self.rows.len()).enumerate() {
            for (states, latent) in stretch.iter_mut().zip(&self.latents) {
                *states =
                    [latent.from.0[lane], latent.to.0[lane]].map(|state| u8::from(state > 0.5) + u8::from(state > 1.5));
            }
        }
        path
    }

    /// Starts over from a guess at the path.
    pub(super) fn set_path(&mut self, path: &[[u8; 2]]) {
        self.starts = [1.0.into(); STATES];
        for (lane, stretch) in path.chunks(self.rows.len()).enumerate() {
            for (latent, &[from, to]) in self.latents.iter_mut().zip(stretch) {
                latent.from.0[lane] = from.into();
                latent.to.0[lane] = to.into();
                latent.weight.0[lane] = 1.0;
                latent.exposure.0[lane] = 1.0;
            }
        }
    }
}
