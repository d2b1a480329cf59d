//! The sampling kernel: 64 possible futures of one VM, advanced one step at a time.

use core::array;

use super::stream::{Keys, Streams};
use super::{Guest, LANES, MAX_STEPS};
use crate::filter::{Ahead, EMISSIONS, emission_index};
use crate::math::{bound, exp_of_bounded};
use crate::model::{Emission, Noise, Parameters, PerState, QUANTILES, STATES};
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

const NO_EMISSION: Emission = Emission { c: 0.0, a: 0.0, b: 0.0, s: 0.0 };

/// All that the paths of one VM from one moment have in common, worked out once.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    keys: Keys,
    start: Edges,
    last: f32,
    level: f32,
    widening: f32,
    shape: Shape,
    /// By [`emission_index`], with the last step's intercepts.
    emissions: [Emission; EMISSIONS],
    /// By step and [`emission_index`].
    intercepts: [[f32; EMISSIONS]; MAX_STEPS],
    /// By step and present state.
    edges: [PerState<Edges>; MAX_STEPS],
}

impl Launch {
    pub(super) const ZERO: Self = Self {
        keys: Keys::ZERO,
        start: [0; STATES],
        last: 0.0,
        level: 0.0,
        widening: 0.0,
        shape: Shape { level_rate: 0.0, offset: 0.0, range: (0.0, 0.0), noise: Noise::Normal },
        emissions: [NO_EMISSION; EMISSIONS],
        intercepts: [[0.0; EMISSIONS]; MAX_STEPS],
        edges: [[[0; STATES]; STATES + 1]; MAX_STEPS],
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
        let Parameters { level_rate, offset, noise, .. } = *model.parameters();
        let (mut ahead, widening) = (Ahead::new(model, filter, now), filter.widening(now.ahead(1).slot()));
        self.keys = Keys::new(seed, now.slot(), id, cohort);
        self.start = edges(filter.memory.weights);
        (self.last, self.level, self.widening) = (filter.memory.last, filter.memory.level, widening);
        self.shape = Shape { level_rate, offset, range: ahead.range, noise };
        for (table, intercepts) in self.edges.iter_mut().zip(&mut self.intercepts).take(steps) {
            let law = ahead.step(filter);
            *table = law.transitions.map(edges);
            *intercepts = law.emissions.0.map(|emission| emission.c);
            self.emissions = law.emissions.0;
        }
    }

    /// The emissions of one step.
    #[inline(always)]
    fn emissions(&self, step: usize) -> [Emission; EMISSIONS] {
        array::from_fn(|at| Emission { c: self.intercepts[step % MAX_STEPS][at], ..self.emissions[at] })
    }
}

/// What is the same for every move of a VM.
#[derive(Clone, Copy, Debug)]
struct Shape {
    level_rate: f32,
    offset: f32,
    range: (f32, f32),
    noise: Noise,
}

impl Shape {
    /// The load at `y`, in millicores.
    #[inline(always)]
    fn load(&self, y: f32) -> i32 {
        millicores(exp_of_bounded(y) - self.offset)
    }

    #[inline(always)]
    fn noise(&self, draw: u32) -> f32 {
        self.noise.quantiles()[draw as usize % QUANTILES]
    }
}

/// The `c`, `a`, `b` and `s` of an emission, each with so many values.
pub type Coefficients<const N: usize> = [[f32; N]; 4];

/// Copies to each lane the coefficients at its index. No compiler turns that into the one instruction that a vector
/// unit has for it, so a host may bring its own.
pub type LookUp = fn(&Coefficients<16>, &[u32; LANES], &mut Coefficients<LANES>);

/// The plain [`LookUp`].
pub fn look_up(tables: &Coefficients<16>, indices: &[u32; LANES], found: &mut Coefficients<LANES>) {
    for (table, found) in tables.iter().zip(found) {
        found.iter_mut().zip(indices).for_each(|(place, &index)| *place = table[index as usize % table.len()]);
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
    look_up: Option<LookUp>,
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
        let (last, level) = ([0.0; LANES], [0.0; LANES]);
        Self { streams: Streams::ZERO, state: [0; LANES], last, level, steps_taken: 0, look_up: None }
    }

    /// Makes the wide kernel use `look_up` in place of the plain one.
    pub const fn use_look_up(&mut self, look_up: LookUp) {
        self.look_up = Some(look_up);
    }

    /// Puts the paths numbered from `block × LANES` at the launch's last sample.
    #[inline(always)]
    pub fn start(&mut self, launch: &Launch, block: u32) {
        // Copies, which the compiler knows that no lane overwrites. Otherwise the loop may stay scalar.
        let Launch { keys, start, last, level, .. } = *launch;
        for lane in 0..LANES {
            self.streams.seed(lane, keys, block);
            self.state[lane] = state_of(self.streams.draw(lane), start);
            (self.last[lane], self.level[lane]) = (last, level);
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
        let edges = &launch.edges[self.steps_taken % MAX_STEPS];
        let widening = if self.steps_taken == 0 { launch.widening } else { 1.0 };
        if WIDE {
            self.step_by_stage(launch, edges, widening, sums)
        } else {
            self.step_by_lane(launch, edges, widening, sums)
        }
        self.steps_taken = self.steps_taken.wrapping_add(1);
    }

    // Not inlined, for the reason that `start_apart` gives.
    #[inline(never)]
    fn step_by_lane(&mut self, launch: &Launch, edges: &PerState<Edges>, widening: f32, sums: &mut [i32; LANES]) {
        let (emissions, shape) = (launch.emissions(self.steps_taken), &launch.shape);
        for (lane, sum) in sums.iter_mut().enumerate() {
            let (draw, from) = (self.streams.draw(lane), self.state[lane]);
            let to = state_of(draw, edges[from as usize % edges.len()]);
            self.state[lane] = to;
            let emission = *emissions.get(emission_index(from, to) as usize).unwrap_or(&emissions[0]);
            *sum = sum.wrapping_add(shape.load(self.emit(lane, shape, emission, widening, shape.noise(draw))));
        }
    }

    /// The same in short loops, which the compiler vectorises and whose rounds the CPU overlaps.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "one index runs over several arrays")]
    fn step_by_stage(&mut self, launch: &Launch, edges: &PerState<Edges>, widening: f32, sums: &mut [i32; LANES]) {
        let (mut draws, mut moves, [lowest, higher @ ..]) = ([0; LANES], [0; LANES], *edges);
        for lane in 0..LANES {
            let (draw, from, mut edges) = (self.streams.draw(lane), self.state[lane], lowest);
            // By masks, since the compiler turns a choice among the edges into a scalar load.
            for (state, others) in (1..).zip(higher) {
                let mask = u32::from(from == state).wrapping_neg();
                edges = array::from_fn(|edge| edges[edge] ^ mask & (others[edge] ^ lowest[edge]));
            }
            self.state[lane] = state_of(draw, edges);
            (draws[lane], moves[lane]) = (draw, emission_index(from, self.state[lane]));
        }
        let (mut tables, mut found, shape) = ([[0.0; 16]; 4], [[0.0; LANES]; _], launch.shape);
        for (at, Emission { a, b, s, .. }) in launch.emissions.iter().enumerate() {
            (tables[1][at], tables[2][at], tables[3][at]) = (*a, *b, *s);
        }
        tables[0][..EMISSIONS].copy_from_slice(&launch.intercepts[self.steps_taken % MAX_STEPS]);
        self.look_up.unwrap_or(look_up)(&tables, &moves, &mut found);
        let ([c, a, b, s], mut noises) = (&found, [0.0; LANES]);
        for lane in 0..LANES {
            noises[lane] = shape.noise(draws[lane]);
        }
        for lane in 0..LANES {
            let emission = Emission { c: c[lane], a: a[lane], b: b[lane], s: s[lane] };
            self.emit(lane, &shape, emission, widening, noises[lane]);
        }
        for lane in 0..LANES {
            sums[lane] = sums[lane].wrapping_add(shape.load(self.last[lane]));
        }
    }

    /// Moves one path's load and level on, and returns its `y`.
    #[inline(always)]
    fn emit(&mut self, lane: usize, shape: &Shape, emission: Emission, widening: f32, noise: f32) -> f32 {
        let (last, level) = (self.last[lane % LANES], self.level[lane % LANES]);
        let y = bound(emission.centre(last, level) + emission.s * widening * noise, shape.range.0, shape.range.1);
        (self.last[lane % LANES], self.level[lane % LANES]) = (y, level + shape.level_rate * (last - level));
        y
    }
}

/// Rounds by adding 1.5 × 2²³, since `as i32` saturates and so does not vectorise. Exact up to 4,194 cores.
#[inline(always)]
fn millicores(cores: f32) -> i32 {
    const ROUND: f32 = 12_582_912.0;
    (cores * 1000.0 + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32
}
