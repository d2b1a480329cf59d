//! The default model. Stochastic EM from several starts chooses the number of states, the mode and the factors on the
//! odds of switching; Gibbs chains then sample every other parameter within that mode.

mod lanes;
mod point;
mod sweep;
mod tables;

use plimsoll_core::model::{Factors, Noise, Parameters, Rhythm};

use self::point::Point;
use self::sweep::Sweep;
use self::tables::{Cells, Tables};
use crate::History;
use crate::fitting::Posterior;
use crate::history::Move;
use crate::mcmc::{Convergence, Draws, Random, mean};

/// Cores added before the logarithm. Below about this load, changes count by their size and not by their ratio.
const OFFSET: f32 = 0.5;
const LEVEL_RATE: f32 = 0.1;

/// The fit counts no error in `y` as smaller than this, so that it spends no state on the jitter of an idle VM. The
/// filter then narrows a quiet state's scale by itself.
const RESOLUTION: f32 = 0.01;

/// The sweeps of one search, and how many of its last are averaged.
const SEARCH_SWEEPS: usize = 30;
const SETTLED_SWEEPS: usize = 10;

/// Searches with the same number of states that end this far apart in log likelihood have found different modes.
const MODE_GAP: f64 = 20.0;

const CHAINS: usize = 4;
const WARM_UP_SWEEPS: usize = 40;
const THINNING: usize = 3;
/// The draws in each chain at which convergence is checked.
const CHECKS: [usize; 6] = [50, 100, 170, 260, 380, 550];

/// Where a search ended.
struct Mode {
    point: Point,
    sweep: Sweep,
    factors: [Factors; 2],
    log_likelihood: f64,
}

impl Mode {
    /// The log likelihood less the Bayesian information criterion's penalty.
    fn merit(&self, moves: usize) -> f64 {
        self.log_likelihood - 0.5 * self.point.values().count() as f64 * (moves as f64).ln()
    }
}

/// Searches from the path that changes state at each of the `cuts` in `y`.
fn search(moves: &[Move], cells: &Cells, cuts: &[f32], range: f32, random: &mut Random) -> Mode {
    let state = |y: f32| cuts.iter().filter(|&&cut| y > cut).count() as u8;
    let mut path: Vec<[u8; 2]> = moves.iter().map(|step| [state(step.last), state(step.y)]).collect();
    let (mut point, mut sweep) = (Point::new(cuts.len() + 1, range.into()), Sweep::new(moves));
    let (mut tables, mut estimates, mut heights) = (Tables::FLAT, Vec::new(), Vec::new());
    let mut products = tables.products(cells);
    sweep.set_path(&path);
    sweep.set_factors([&products[0], &products[1]]);
    for left in (0..SEARCH_SWEEPS).rev() {
        let tallies = sweep.tallies(&point);
        for to in 0..point.states {
            let (count, loads) =
                tallies.iter().fold((0.0, 0.0), |sum, row| (sum.0 + row[to].count, sum.1 + row[to].loads));
            point.centres[to] = if count > 0.0 { loads / count } else { point.centres[to.saturating_sub(1)] };
        }
        point.update(&sweep.tallies(&point), random);
        if point.states > 1 {
            tables.update(cells, &products, &path, &point);
            products = tables.products(cells);
            sweep.set_factors([&products[0], &products[1]]);
        }
        let height = sweep.draw(&point, random);
        path = sweep.path();
        if left < SETTLED_SWEEPS {
            heights.push(height);
            estimates.push(tables.clone());
        }
    }
    let (factors, tables) = Tables::mean(&estimates);
    products = tables.products(cells);
    sweep.set_factors([&products[0], &products[1]]);
    Mode { point, sweep, factors, log_likelihood: mean(&heights) }
}

/// Runs chains from `mode` until they agree, or the last check has passed.
fn sample(mode: &Mode, starts_disagree: bool, random: &mut Random) -> (Draws, Convergence, Vec<f64>) {
    let mut chains = vec![(mode.point, mode.sweep.clone(), 0.0); CHAINS];
    let mut run = |point: &mut Point, sweep: &mut Sweep, sweeps: usize| -> f64 {
        let one = |_| {
            let height = sweep.draw(point, random);
            point.update(&sweep.tallies(point), random);
            height
        };
        (0..sweeps).map(one).sum()
    };
    for (point, sweep, _) in &mut chains {
        run(point, sweep, WARM_UP_SWEEPS);
    }
    let (mut draws, mut drawn) = (Draws::new(mode.point.names(), CHAINS), 0);
    for check in CHECKS {
        for (chain, (point, sweep, height)) in chains.iter_mut().enumerate() {
            for _ in drawn..check {
                *height += run(point, sweep, THINNING);
                draws.push(chain, point.values());
            }
        }
        drawn = check;
        if Convergence::of(&draws, starts_disagree).is_reached() {
            break;
        }
    }
    let convergence = Convergence::of(&draws, starts_disagree);
    let best = (0..CHAINS).max_by(|&a, &b| chains[a].2.total_cmp(&chains[b].2));
    let means = draws.means(best.filter(|_| !convergence.is_reached()));
    (draws, convergence, means)
}

pub(crate) fn fit(history: &History, random: &mut Random) -> Posterior {
    let all = history.moves(OFFSET, LEVEL_RATE);
    // The sweep takes whole rows, so up to fifteen of the oldest moves only set the cues.
    let first = all.len() % lanes::WIDTH;
    let moves = &all[first..];
    let mut sorted: Vec<f32> = moves.iter().map(|step| step.y).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let quantile = |share: f32| sorted[(share * (sorted.len() - 1) as f32) as usize];
    let (low, range) = (quantile(0.05), quantile(0.995) - quantile(0.05));
    let threshold = low + 0.3 * range;
    let cells = Cells::new(&all, first, threshold);

    let starts: [&[f32]; 4] = [
        &[],
        &[threshold],
        &[low + 0.12 * range, low + 0.85 * range],
        &[quantile(0.5).min(threshold), quantile(0.8).max(threshold)],
    ];
    let tried = starts.iter().take(if quantile(1.0) - quantile(0.0) > 0.03 { starts.len() } else { 1 });
    let modes: Vec<Mode> = tried.map(|cuts| search(moves, &cells, cuts, range, random)).collect();
    let best =
        modes.iter().max_by(|a, b| a.merit(moves.len()).total_cmp(&b.merit(moves.len()))).expect("one start is tried");
    let elsewhere =
        |mode: &Mode| mode.point.states == best.point.states && mode.log_likelihood < best.log_likelihood - MODE_GAP;
    let (draws, convergence, means) = sample(best, modes.iter().any(elsewhere), random);

    let (emissions, odds) = best.point.for_core(&means);
    let [up, down] = best.factors;
    let parameters = Parameters {
        states: best.point.states as u8,
        offset: OFFSET,
        cap: history.cap(),
        level_rate: LEVEL_RATE,
        noise: Noise::Heavy,
        adaptive: true,
        emissions,
        rhythm: if best.point.states > 1 {
            Rhythm::Learned { odds, threshold, up, down }
        } else {
            Rhythm::Constant(odds)
        },
    };
    Posterior { parameters, draws, convergence }
}
