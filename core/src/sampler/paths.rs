//! The sampling kernel: 64 possible futures of one VM, advanced one step at a time.

use super::stream::{Keys, Streams};
use super::{Guest, LANES, MAX_STEPS};
use crate::filter::{Ahead, EMISSIONS, emission_index};
use crate::math::{bound, exp_of_bounded};
use crate::model::{Emission, Noise, PerState, QUANTILES, STATES};
use crate::units::Moment;

/// The low 10 bits of a draw pick the noise, and the other 22 the state.
const STATE_SHIFT: u32 = QUANTILES.ilog2();

/// The draws at which the next state becomes 1, 2 and 3.
type Edges = [u32; STATES];

/// Counts down from the top, so that rounding never opens a state that the model does not have.
fn edges([_, first, second, third]: PerState<f32>) -> Edges {
    const DRAWS: u32 = 1 << (32 - STATE_SHIFT);
    [first + second + third, second + third, third]
        .map(|share| DRAWS.saturating_sub((share * DRAWS as f32 + 0.5) as u32))
}

/// The number of edges that `draw` passes. A high draw gives a high state, so a cohort rises together.
#[inline(always)]
fn state_of(draw: u32, [first, second, third]: Edges) -> u32 {
    let draw = (draw >> STATE_SHIFT) as i32;
    let passes = |edge: u32| u32::from(draw >= edge as i32);
    passes(first) + passes(second) + passes(third)
}

/// `table[index]`. A vector unit is faster at selecting among all entries than at loading one for each lane.
#[inline(always)]
fn pick<const WIDE: bool, T: Copy, const N: usize>(table: &[T; N], index: u32) -> T {
    let mut picked = table[0];
    if WIDE {
        for (at, &entry) in table.iter().enumerate().skip(1) {
            picked = core::hint::select_unpredictable(index == at as u32, entry, picked);
        }
    } else if let Some(&entry) = table.get(index as usize) {
        picked = entry;
    }
    picked
}

/// All that the paths of one VM from one moment have in common, worked out once.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    keys: Keys,
    start: Edges,
    last: f32,
    level: f32,
    level_rate: f32,
    offset: f32,
    range: (f32, f32),
    widening: f32,
    noise: Noise,
    /// `c`, `a`, `b` and `s`, each by [`emission_index`].
    emissions: [[f32; EMISSIONS]; 4],
    /// By step, edge and present state.
    edges: [[PerState<u32>; STATES]; MAX_STEPS],
}

impl Launch {
    pub(super) const ZERO: Self = Self {
        keys: Keys::ZERO,
        start: [0; STATES],
        last: 0.0,
        level: 0.0,
        level_rate: 0.0,
        offset: 0.0,
        range: (0.0, 0.0),
        widening: 0.0,
        noise: Noise::Normal,
        emissions: [[0.0; EMISSIONS]; 4],
        edges: [[[0; STATES + 1]; STATES]; MAX_STEPS],
    };

    /// Prepares paths over the `steps` samples after `now`, at most [`MAX_STEPS`].
    #[must_use]
    pub fn new(guest: Guest<'_>, seed: u32, now: Moment, steps: usize) -> Self {
        let mut launch = Self::ZERO;
        launch.prepare(guest, seed, now, steps);
        launch
    }

    pub(super) fn prepare(&mut self, guest: Guest<'_>, seed: u32, now: Moment, steps: usize) {
        let Guest { model, filter, id, cohort } = guest;
        let parameters = model.parameters();
        let (mut ahead, widening) = (Ahead::new(model, filter, now), filter.widening(now.ahead(1).slot()));
        self.keys = Keys::new(seed, now.slot(), id, cohort);
        self.start = edges(filter.0.weights);
        (self.last, self.level, self.widening) = (filter.0.last, filter.0.level, widening);
        (self.level_rate, self.offset, self.noise) = (parameters.level_rate, parameters.offset, parameters.noise);
        self.range = ahead.range;
        let [c, a, b, s] = &mut self.emissions;
        for (pair, emission) in (0..EMISSIONS).zip(&ahead.emissions.0) {
            Emission { c: c[pair], a: a[pair], b: b[pair], s: s[pair] } = *emission;
        }
        for table in self.edges.iter_mut().take(steps) {
            let rows = ahead.step().map(edges);
            *table = [rows.map(|row| row[0]), rows.map(|row| row[1]), rows.map(|row| row[2])];
        }
    }
}

/// One block of [`LANES`] paths.
///
/// `WIDE` picks the form of the kernel that suits a vector unit, and changes no bit of the result. The methods are
/// always inlined, so a caller compiled for AVX2 or AVX-512 gets a kernel for it.
pub struct Paths {
    streams: Streams,
    state: [u32; LANES],
    last: [f32; LANES],
    level: [f32; LANES],
    steps_taken: usize,
}

impl Default for Paths {
    fn default() -> Self {
        Self::new()
    }
}

impl Paths {
    /// Room for a block; [`Paths::start`] fills it.
    #[must_use]
    pub const fn new() -> Self {
        Self { streams: Streams::ZERO, state: [0; LANES], last: [0.0; LANES], level: [0.0; LANES], steps_taken: 0 }
    }

    /// Puts the paths numbered from `block × LANES` at the launch's last sample.
    #[inline(always)]
    pub fn start(&mut self, launch: &Launch, block: u32) {
        self.streams.seed(launch.keys, block);
        for lane in 0..LANES {
            self.state[lane] = state_of(self.streams.draw(lane), launch.start);
            (self.last[lane], self.level[lane]) = (launch.last, launch.level);
        }
        self.steps_taken = 0;
    }

    /// Takes every path one step on, and adds its load in millicores to `sums`.
    #[inline(always)]
    pub fn add_step<const WIDE: bool>(&mut self, launch: &Launch, sums: &mut [i32; LANES]) {
        let [first, second, third] = &launch.edges[self.steps_taken % MAX_STEPS];
        let [c, a, b, s] = &launch.emissions;
        let widening = if self.steps_taken == 0 { launch.widening } else { 1.0 };
        let quantiles = launch.noise.quantiles();
        for (lane, sum) in sums.iter_mut().enumerate() {
            let draw = self.streams.draw(lane);
            let (from, last, level) = (self.state[lane], self.last[lane], self.level[lane]);
            let edges =
                [pick::<WIDE, _, _>(first, from), pick::<WIDE, _, _>(second, from), pick::<WIDE, _, _>(third, from)];
            let to = state_of(draw, edges);
            let pair = emission_index(from, to);
            let emission = Emission {
                c: pick::<WIDE, _, _>(c, pair),
                a: pick::<WIDE, _, _>(a, pair),
                b: pick::<WIDE, _, _>(b, pair),
                s: pick::<WIDE, _, _>(s, pair),
            };
            let noise = emission.s * widening * quantiles[draw as usize % QUANTILES];
            let y = bound(emission.centre(last, level) + noise, launch.range.0, launch.range.1);
            (self.state[lane], self.last[lane]) = (to, y);
            self.level[lane] = level + launch.level_rate * (last - level);
            *sum = sum.wrapping_add(millicores(exp_of_bounded(y) - launch.offset));
        }
        self.steps_taken = self.steps_taken.wrapping_add(1);
    }
}

/// Rounds by adding 1.5 × 2²³, since `as i32` saturates and so does not vectorise. Exact up to 4,194 cores.
#[inline(always)]
fn millicores(cores: f32) -> i32 {
    const ROUND: f32 = 12_582_912.0;
    (cores * 1000.0 + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32
}
