//! Gibbs chains over the coefficients, scales and base odds, given the tables and the weights.

use super::odds;
use super::point::Point;
use super::sweep::Sweep;
use crate::mcmc::{Convergence, Draws, Random};

const CHAINS: usize = 4;
const WARM_UP_DRAWS: usize = 12;

/// See [`relax`](super::relax). Nearer 1, a chain's mean settles no sooner and its spread later.
const RELAXATION: f64 = 0.85;

/// The sweeps for each Metropolis-Hastings step on the odds.
const ODDS_EVERY: usize = 4;

/// Convergence is checked after this many draws in each chain, and then whenever they have grown by this fraction.
const FIRST_CHECK: usize = 40;
const CHECK_FRACTION: usize = 6;
const MOST_DRAWS: usize = 1000;

/// Chains whose R-hat is this high after this many draws are in different modes, and more draws would not mend that.
const HOPELESS_R_HAT: f32 = 1.2;
const HOPELESS_DRAWS: usize = 250;

pub(super) struct Sampled {
    pub(super) draws: Draws,
    pub(super) convergence: Convergence,
    /// Of all chains if they agree, and otherwise of the most probable.
    pub(super) means: Vec<f64>,
}

struct Chain {
    point: Point,
    sweep: Sweep,
    /// The sum of the log likelihoods so far.
    height: f64,
    sweeps: usize,
}

impl Chain {
    fn draw(&mut self, random: &mut Random) {
        let Self { point, sweep, height, sweeps } = self;
        *height += sweep.draw(point, random);
        let tallies = sweep.tallies(point);
        point.update(&tallies, RELAXATION, random);
        if sweeps.is_multiple_of(ODDS_EVERY) {
            odds::step(point, sweep, &tallies, random);
        }
        *sweeps += 1;
    }
}

/// Runs chains from `point` and `sweep` until they agree or will not, and leaves those where the most probable ended.
pub(super) fn sample(point: &mut Point, sweep: &mut Sweep, random: &mut Random) -> Sampled {
    let mut chains = [(); CHAINS].map(|()| Chain { point: *point, sweep: sweep.clone(), height: 0.0, sweeps: 0 });
    for chain in &mut chains {
        (0..WARM_UP_DRAWS).for_each(|_| chain.draw(random));
    }
    let mut draws = Draws::new(point.names(), CHAINS);
    let mut drawn = 0;
    let convergence = loop {
        let more = if drawn == 0 { FIRST_CHECK } else { drawn / CHECK_FRACTION };
        for (at, chain) in chains.iter_mut().enumerate() {
            for _ in 0..more {
                chain.draw(random);
                draws.push(at, chain.point.values());
            }
        }
        drawn += more;
        let so_far = Convergence::of(&draws, false);
        if so_far.is_reached() || drawn >= MOST_DRAWS || (so_far.r_hat > HOPELESS_R_HAT && drawn >= HOPELESS_DRAWS) {
            break so_far;
        }
    };
    let by_height = chains.into_iter().enumerate().max_by(|(_, a), (_, b)| a.height.total_cmp(&b.height));
    let (best, chain) = by_height.expect("there are chains");
    *point = chain.point;
    *sweep = chain.sweep;
    let means = draws.means((!convergence.is_reached()).then_some(best));
    Sampled { draws, convergence, means }
}
