//! Gibbs chains over the coefficients, scales and base odds, given the tables and the weights.

use super::odds;
use super::point::Point;
use super::sweep::Sweep;
use crate::mcmc::{Convergence, Draws, Random};

const CHAINS: usize = 4;
const WARM_UP_DRAWS: usize = 10;

/// The sweeps for each draw that is kept.
const THINNING: usize = 2;

/// The draws in each chain at which convergence is checked.
const CHECKS: [usize; 8] = [50, 80, 120, 180, 260, 380, 550, 800];

/// Chains whose R-hat is this high after this many draws are in different modes, and more draws would not mend that.
const HOPELESS: (f32, usize) = (1.2, 260);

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
}

impl Chain {
    fn draw(&mut self, random: &mut Random) {
        let Self { point, sweep, height } = self;
        for left in (0..THINNING).rev() {
            *height += sweep.draw(point, random);
            let tallies = sweep.tallies(point);
            point.update(&tallies, random);
            if left == 0 {
                odds::step(point, sweep, &tallies, random);
            }
        }
    }
}

/// Runs chains from `point` and `sweep` until they agree or will not, and leaves those where the most probable ended.
pub(super) fn sample(point: &mut Point, sweep: &mut Sweep, random: &mut Random) -> Sampled {
    let mut chains = [(); CHAINS].map(|()| Chain { point: *point, sweep: sweep.clone(), height: 0.0 });
    for chain in &mut chains {
        (0..WARM_UP_DRAWS).for_each(|_| chain.draw(random));
    }
    let mut draws = Draws::new(point.names(), CHAINS);
    let mut drawn = 0;
    for check in CHECKS {
        for (at, chain) in chains.iter_mut().enumerate() {
            for _ in drawn..check {
                chain.draw(random);
                draws.push(at, chain.point.values());
            }
        }
        drawn = check;
        let so_far = Convergence::of(&draws, false);
        if so_far.is_reached() || (so_far.r_hat > HOPELESS.0 && drawn >= HOPELESS.1) {
            break;
        }
    }
    let convergence = Convergence::of(&draws, false);
    let by_height = chains.into_iter().enumerate().max_by(|(_, a), (_, b)| a.height.total_cmp(&b.height));
    let (best, chain) = by_height.expect("there are chains");
    *point = chain.point;
    *sweep = chain.sweep;
    let means = draws.means((!convergence.is_reached()).then_some(best));
    Sampled { draws, convergence, means }
}
