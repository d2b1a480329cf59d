//! The sampling kernel: 64 possible futures of one VM, advanced one step at a time.

use core::array;

use super::stream::{Keys, Streams};
use super::unit::{Portable, VectorUnit};
use super::{Guest, LANES, MAX_STEPS};
use crate::filter::{Ahead, EMISSIONS, Filter, NEAR_STEPS, emission_index};
use crate::math::{HalfExp, ROUND, bound};
use crate::model::{Emission, Noise, Parameters, PerState, QUANTILES, STATES};
use crate::units::Moment;

/// The low 10 bits of a draw pick the noise, and the other 22 the state.
const STATE_SHIFT: u32 = QUANTILES.ilog2();

/// The draws at which the next state becomes 1, 2 and 3.
type Edges = [u32; STATES];

/// Counts down from the top, so that rounding never opens a state that the model does not have.
fn edges([_, first, second, third]: PerState<f32>) -> Edges {
    const DRAWS: u32 = 1 << (32 - STATE_SHIFT);
    let edge = |share: f32| DRAWS.saturating_sub((share * DRAWS as f32 + 0.5) as u32);
    [edge(first + second + third), edge(second + third), edge(third)]
}

/// The number of edges that `draw` passes. A high draw gives a high state, so a cohort rises together.
#[inline(always)]
fn state_of(draw: u32, [first, second, third]: Edges) -> u32 {
    let draw = (draw >> STATE_SHIFT) as i32;
    let passes = |edge: u32| u32::from(draw >= edge as i32);
    passes(first) + passes(second) + passes(third)
}

/// All that the paths of one VM from one moment have in common over [`MAX_STEPS`] steps, worked out once.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    keys: Keys,
    start: Edges,
    last: f32,
    level: f32,
    widening: f32,
    shape: Shape,
    /// The `a`, `b` and `s` of each emission, by [`emission_index`]: in the [`NEAR_STEPS`], and after them.
    slopes: [[[f32; EMISSIONS]; 3]; 2],
    /// By step and [`emission_index`].
    intercepts: [[f32; EMISSIONS]; MAX_STEPS],
    /// By step, edge and present state.
    edges: [[PerState<u32>; STATES]; MAX_STEPS],
}

impl Launch {
    pub(super) const ZERO: Self = Self {
        keys: Keys::ZERO,
        start: [0; STATES],
        last: 0.0,
        level: 0.0,
        widening: 0.0,
        shape: Shape { level_rate: 0.0, offset: 0.0, range: (0.0, 0.0), noise: Noise::Normal },
        slopes: [[[0.0; EMISSIONS]; 3]; 2],
        intercepts: [[0.0; EMISSIONS]; MAX_STEPS],
        edges: [[[0; STATES + 1]; STATES]; MAX_STEPS],
    };

    /// The legs of paths over the `steps` samples after `now`: a launch for each [`MAX_STEPS`] of them, with its number
    /// of steps. Paths start from the first, and go on through each in turn.
    pub fn legs(guest: Guest<'_>, seed: u32, now: Moment, steps: usize) -> impl Iterator<Item = (Self, usize)> {
        let mut launch = Self::ZERO;
        let mut ahead = launch.begin(guest, seed, now, steps);
        (0..steps.div_ceil(MAX_STEPS)).map(move |leg| {
            let steps = steps.saturating_sub(leg.wrapping_mul(MAX_STEPS)).min(MAX_STEPS);
            launch.chart(&mut ahead, guest.filter, steps);
            (launch, steps)
        })
    }

    /// Becomes the only leg of paths over at most [`MAX_STEPS`] samples.
    pub(super) fn prepare(&mut self, guest: Guest<'_>, seed: u32, now: Moment, steps: usize) {
        let mut ahead = self.begin(guest, seed, now, steps);
        self.chart(&mut ahead, guest.filter, steps);
    }

    /// Sets what holds for every step.
    #[inline(always)]
    fn begin<'a>(&mut self, guest: Guest<'a>, seed: u32, now: Moment, steps: usize) -> Ahead<'a> {
        let Guest { model, filter, id, cohort } = guest;
        let Parameters { level_rate, offset, noise, .. } = *model.parameters();
        let ahead = Ahead::new(model, filter, now, steps);
        self.keys = Keys::new(seed, now.slot(), id, cohort);
        self.start = edges(filter.memory.weights);
        self.last = filter.memory.last;
        self.level = filter.memory.level;
        self.widening = filter.widening(now.ahead(1).slot());
        self.shape = Shape { level_rate, offset, range: ahead.range, noise };
        ahead
    }

    /// Sets the laws of the next `steps` samples.
    fn chart(&mut self, ahead: &mut Ahead<'_>, filter: &Filter, steps: usize) {
        for (table, intercepts) in self.edges.iter_mut().zip(&mut self.intercepts).take(steps) {
            let law = ahead.step(filter);
            let by_state = law.transitions.map(edges);
            *table = array::from_fn(|edge| by_state.map(|edges| edges[edge]));
            let [a, b, s] = &mut self.slopes[usize::from(ahead.is_far())];
            for ((((emission, c), a), b), s) in law.emissions.0.iter().zip(intercepts).zip(a).zip(b).zip(s) {
                Emission { c: *c, a: *a, b: *b, s: *s } = *emission;
            }
        }
    }

    /// The `c`, `a`, `b` and `s` of one step's emissions.
    #[inline(always)]
    fn coefficients(&self, step: usize) -> [&[f32; EMISSIONS]; 4] {
        let [a, b, s] = &self.slopes[usize::from(step >= NEAR_STEPS)];
        [&self.intercepts[step % MAX_STEPS], a, b, s]
    }

    /// The factor on one step's noise.
    #[inline(always)]
    fn widening(&self, step: usize) -> f32 {
        if step == 0 { self.widening } else { 1.0 }
    }
}

/// What is the same for every transition of a VM.
#[derive(Clone, Copy, Debug)]
struct Shape {
    level_rate: f32,
    offset: f32,
    range: (f32, f32),
    noise: Noise,
}

impl Shape {
    /// The load in millicores, from the exponential of `y`.
    #[inline(always)]
    fn load(&self, exp: HalfExp) -> i32 {
        millicores(exp.finish() - self.offset)
    }

    #[inline(always)]
    fn noise(&self, draw: u32) -> f32 {
        self.noise.quantiles()[draw as usize % QUANTILES]
    }
}

/// [`Paths::step_by_stage`] with some vector unit.
pub type WideStep = fn(&mut Paths, &Launch, &mut [i32; LANES]);

/// One block of [`LANES`] paths.
///
/// `WIDE` picks the form of the kernel that suits a vector unit, and changes no bit of the result. The methods are
/// always inlined, so a caller compiled for AVX2 or AVX-512 gets a kernel for it.
// The arrays come first, so that a host can align them with its cache lines.
#[repr(C)]
pub struct Paths {
    streams: Streams,
    state: [u32; LANES],
    last: [f32; LANES],
    level: [f32; LANES],
    steps_taken: usize,
    wide_step: Option<WideStep>,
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
        let last = [0.0; LANES];
        let level = [0.0; LANES];
        Self { streams: Streams::ZERO, state: [0; LANES], last, level, steps_taken: 0, wide_step: None }
    }

    /// Makes the wide kernel take its steps by `step`.
    pub const fn use_wide_step(&mut self, step: WideStep) {
        self.wide_step = Some(step);
    }

    /// Puts the paths numbered from `block × LANES` at the launch's last sample.
    #[inline(always)]
    pub fn start(&mut self, launch: &Launch, block: u32) {
        self.streams.seed(launch.keys, block);
        // Copies, which the compiler knows that no lane overwrites. Otherwise the loop may stay scalar.
        let Launch { start, last, level, .. } = *launch;
        for lane in 0..LANES {
            self.state[lane] = state_of(self.streams.draw(lane), start);
            self.last[lane] = last;
            self.level[lane] = level;
        }
        self.steps_taken = 0;
    }

    /// [`Paths::start`] as a function of its own. A small processor then has registers and short offsets for the loop.
    #[inline(never)]
    pub(super) fn start_apart(&mut self, launch: &Launch, block: u32) {
        self.start(launch, block);
    }

    /// Takes every path one step on, and adds its load in millicores to `sums`.
    #[inline(always)]
    pub fn add_step<const WIDE: bool>(&mut self, launch: &Launch, sums: &mut [i32; LANES]) {
        match self.wide_step {
            _ if !WIDE => self.step_by_lane(launch, sums),
            Some(step) => step(self, launch, sums),
            None => self.step_by_stage(launch, sums, Portable),
        }
        self.steps_taken = self.steps_taken.wrapping_add(1);
    }

    // Not inlined, for the reason that `start_apart` gives.
    #[inline(never)]
    fn step_by_lane(&mut self, launch: &Launch, sums: &mut [i32; LANES]) {
        let edges = &launch.edges[self.steps_taken % MAX_STEPS];
        let [c, a, b, s] = launch.coefficients(self.steps_taken);
        let emissions: [_; EMISSIONS] = array::from_fn(|at| Emission { c: c[at], a: a[at], b: b[at], s: s[at] });
        let shape = &launch.shape;
        let widening = launch.widening(self.steps_taken);
        for (lane, sum) in sums.iter_mut().enumerate() {
            let draw = self.streams.draw(lane);
            let from = self.state[lane];
            let to = state_of(draw, edges.each_ref().map(|by_state| by_state[from as usize % by_state.len()]));
            self.state[lane] = to;
            let emission = *emissions.get(emission_index(from, to) as usize).unwrap_or(&emissions[0]);
            let y = self.emit(lane, shape, emission, widening, shape.noise(draw));
            *sum = sum.wrapping_add(shape.load(HalfExp::of(y)));
        }
    }

    /// The same in short loops, which the compiler vectorises and whose rounds the CPU overlaps.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "one index runs over several arrays")]
    pub fn step_by_stage<const WIDTH: usize>(
        &mut self,
        launch: &Launch,
        sums: &mut [i32; LANES],
        unit: impl VectorUnit<WIDTH>,
    ) {
        let shape = launch.shape;
        let quantiles = shape.noise.quantiles();
        let widening = launch.widening(self.steps_taken);
        let mut draws = [0; LANES];
        for lane in 0..LANES {
            draws[lane] = self.streams.draw(lane);
        }
        let mut edges = [[0; LANES]; STATES];
        for (edges, table) in edges.iter_mut().zip(&launch.edges[self.steps_taken % MAX_STEPS]) {
            for (edges, &from) in edges.as_chunks_mut().0.iter_mut().zip(self.state.as_chunks().0) {
                *edges = unit.by_state(table, from);
            }
        }
        let mut kinds = [0; LANES];
        for lane in 0..LANES {
            let to = state_of(draws[lane], [edges[0][lane], edges[1][lane], edges[2][lane]]);
            kinds[lane] = unit.kind(self.state[lane], to);
            self.state[lane] = to;
        }
        let [c, a, b, s] = launch.coefficients(self.steps_taken);
        for (group, (&kinds, &draws)) in kinds.as_chunks().0.iter().zip(draws.as_chunks().0).enumerate() {
            let c = unit.by_kind(c, kinds);
            let a = unit.by_kind(a, kinds);
            let b = unit.by_kind(b, kinds);
            let s = unit.by_kind(s, kinds);
            let noise = unit.by_draw(quantiles, draws);
            for (at, lane) in (group * WIDTH..).take(WIDTH).enumerate() {
                let emission = Emission { c: c[at], a: a[at], b: b[at], s: s[at] };
                self.emit(lane, &shape, emission, widening, noise[at]);
            }
        }
        unit.add_loads(&self.last, shape.offset, sums);
    }

    /// Moves one path's load and level on, and returns its `y`.
    #[inline(always)]
    fn emit(&mut self, lane: usize, shape: &Shape, emission: Emission, widening: f32, noise: f32) -> f32 {
        let last = self.last[lane % LANES];
        let level = self.level[lane % LANES];
        let y = bound(emission.centre(last, level) + emission.s * widening * noise, shape.range.0, shape.range.1);
        self.last[lane % LANES] = y;
        self.level[lane % LANES] = level + shape.level_rate * (last - level);
        y
    }
}

/// Rounds by adding [`ROUND`], since `as i32` saturates and so does not vectorise. Exact up to 4,194 cores.
#[inline(always)]
pub(super) fn millicores(cores: f32) -> i32 {
    (cores * 1000.0 + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32
}
