//! A Metropolis-Hastings step on the base odds out of each state, given the path alone.
//!
//! The Gibbs draw of the odds rests on latent exposures, which pin them far more tightly than the path does wherever a
//! switch is nearly certain, as in a periodic VM. Its chain then creeps. This step sums the exposures out, and proposes
//! from the normal distribution that a step of Newton's method suggests.

use nalgebra::{Matrix2, Vector2};
use plimsoll_core::model::PerPair;
use rand::RngExt;

use super::point::{ODDS, PRIOR_SWITCHES, Point, Tally};
use super::sweep::{Sweep, others};
use crate::mcmc::{Random, normal};

/// Added to the curvature, so that a proposal from a flat tail stays near.
const LEAST_CURVATURE: f64 = 0.2;

/// The posterior around one value of the logarithms of the odds.
struct Neighbourhood {
    height: f64,
    /// Where Newton's method would go next.
    goal: Vector2<f64>,
    /// The lower Cholesky factor of the curvature.
    root: Matrix2<f64>,
}

impl Neighbourhood {
    /// The log density of proposing `logs` from here, up to a constant.
    fn proposing(&self, logs: Vector2<f64>) -> f64 {
        (self.root.m11 * self.root.m22).ln() - 0.5 * self.root.tr_mul(&(logs - self.goal)).norm_squared()
    }
}

pub(super) fn step(point: &mut Point, sweep: &Sweep, tallies: &PerPair<Tally>, random: &mut Random) {
    for from in (0..point.states).filter(|_| point.states > 1) {
        let others = others(from);
        // A state that the model lacks counts for nothing, and its place never moves.
        let each =
            |of: &dyn Fn(usize) -> f64| Vector2::from(others.map(|to| if to < point.states { of(to) } else { 0.0 }));
        let used = each(&|_| 1.0);
        let switches = each(&|to| PRIOR_SWITCHES + tallies[from][to].count);
        let prior_steps = each(&|to| point.pairs[from][to].prior_steps);
        let around = |logs: Vector2<f64>| {
            let odds = logs.map(f64::exp).component_mul(&used);
            let chances = sweep.chances(from, odds.cast().into());
            let prior = prior_steps.component_mul(&odds);
            let expected = chances.sums + prior;
            let curvature = Matrix2::from_diagonal(&expected.add_scalar(LEAST_CURVATURE)) - chances.products;
            let root = curvature.cholesky()?;
            let height = switches.dot(&logs) - prior.sum() - chances.log_totals;
            Some(Neighbourhood { height, goal: logs + root.solve(&(switches - expected)), root: root.l() })
        };

        let logs = each(&|to| point.pairs[from][to].odds.ln());
        let Some(here) = around(logs) else { continue };
        let noise = Vector2::from_fn(|_, _| normal(random)).component_mul(&used);
        let proposal = here.goal + here.root.tr_solve_lower_triangular_unchecked(&noise);
        let allowed = proposal.iter().all(|log| ODDS.contains(&log.exp()));
        let Some(there) = allowed.then(|| around(proposal)).flatten() else { continue };
        let gain = there.height - here.height + there.proposing(logs) - here.proposing(proposal);
        if random.random::<f64>().ln() < gain {
            others.into_iter().zip(&proposal).for_each(|(to, log)| point.pairs[from][to].odds = log.exp());
        }
    }
}
