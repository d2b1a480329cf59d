//! Adaptive Metropolis-Hastings. Dispersed starts climb one coordinate at a time; chains in the best mode then learn
//! its shape, and mix random-walk proposals with independent ones from a Student's t of that shape. Adaptation stops
//! before any draw is kept.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::ChiSquared;

use super::{Convergence, Draws, Random, normal};

const CHAINS: usize = 4;
const CLIMB_SWEEPS: usize = 100;
/// A start whose log density ends this far below the best has found another mode.
const MODE_GAP: f64 = 20.0;
/// Degrees of freedom of the independent proposal; its tails must be heavier than the posterior's.
const FREEDOM: f64 = 8.0;
/// Rounds of sampling, as draws per chain and steps per draw. One that fails becomes warm-up for the next.
const ROUNDS: [(usize, usize); 3] = [(2000, 2), (2000, 2), (2000, 4)];
/// The same for the rounds that only learn the shape.
const WARM_UP: [(usize, usize); 2] = [(200, 3), (400, 2)];
/// Where this share of independent proposals is accepted, the shape fits, and random walks would only waste steps.
const GOOD_FIT: f64 = 0.25;

/// A posterior over unbounded coordinates.
pub(crate) trait Target {
    fn log_density(&self, point: &[f64]) -> f64;
    /// The same point with its states in order, for a posterior that is symmetric in them.
    fn relabel(&self, _point: &mut [f64]) {}
    /// The names of the parameters that users know.
    fn names(&self) -> &[&str];
    /// Those parameters at a point.
    fn parameters(&self, point: &[f64]) -> Vec<f64>;
}

pub(crate) struct Sampled {
    pub(crate) draws: Draws,
    pub(crate) convergence: Convergence,
    /// Posterior means; those of the most probable chain, if the chains disagree.
    pub(crate) means: Vec<f64>,
}

#[derive(Clone)]
struct Chain {
    point: DVector<f64>,
    density: f64,
    /// The proposal's scale along each coordinate.
    scales: Vec<f64>,
}

impl Chain {
    /// `correction` is the log ratio of the proposal densities. A NaN density is never accepted.
    fn offer(&mut self, target: &impl Target, point: DVector<f64>, correction: f64, random: &mut Random) -> bool {
        let density = target.log_density(point.as_slice());
        let accept = random.random::<f64>().ln() < density - self.density + correction;
        if accept {
            self.point = point;
            self.density = density;
        }
        accept
    }

    fn nudge(&mut self, target: &impl Target, coordinate: usize, random: &mut Random) -> bool {
        let mut point = self.point.clone();
        point[coordinate] += self.scales[coordinate] * normal(random);
        self.offer(target, point, 0.0, random)
    }

    /// Updates every coordinate in turn, steering its scale toward an acceptance rate of 0.44.
    fn sweep(&mut self, target: &impl Target, gain: f64, random: &mut Random) {
        for coordinate in 0..self.point.len() {
            let accepted = self.nudge(target, coordinate, random);
            self.scales[coordinate] *= (gain * (f64::from(accepted) - 0.44)).exp();
        }
    }

    /// Makes one proposal, a random walk with probability `walks`. Of an independent one, says whether it was accepted.
    fn step(&mut self, target: &impl Target, shape: &Shape, walks: f64, random: &mut Random) -> Option<bool> {
        let size = self.point.len();
        let choice = random.random::<f64>() / walks;
        if choice < 0.375 {
            self.nudge(target, random.random_range(0..size), random);
            return None;
        }
        let direction = &shape.root * DVector::from_fn(size, |_, _| normal(random));
        if choice < 1.0 {
            self.offer(target, &self.point + direction * (2.2 / (size as f64).sqrt()), 0.0, random);
            None
        } else {
            let point = &shape.centre + direction * (FREEDOM / random.sample(shape.chi_squared)).sqrt();
            let correction = shape.log_density(&self.point) - shape.log_density(&point);
            Some(self.offer(target, point, correction, random))
        }
    }
}

/// The mean and covariance of earlier draws.
struct Shape {
    centre: DVector<f64>,
    root: DMatrix<f64>,
    chi_squared: ChiSquared<f64>,
}

impl Shape {
    fn of(points: &[DVector<f64>]) -> Self {
        let size = points[0].len();
        let count = points.len() as f64;
        let centre = points.iter().sum::<DVector<f64>>() / count;
        let mut covariance = DMatrix::from_diagonal_element(size, size, 1e-12);
        for away in points.iter().map(|point| point - &centre) {
            covariance.ger(1.0 / count, &away, &away, 1.0);
        }
        let root = covariance.cholesky().map_or_else(|| DMatrix::identity(size, size), |factor| factor.unpack());
        Self { centre, root, chi_squared: ChiSquared::new(FREEDOM).expect("the degrees of freedom are positive") }
    }

    fn log_density(&self, point: &DVector<f64>) -> f64 {
        let mut away = point - &self.centre;
        self.root.solve_lower_triangular_unchecked_mut(&mut away);
        -0.5 * (FREEDOM + point.len() as f64) * (away.norm_squared() / FREEDOM).ln_1p()
    }
}

/// Climbs from every start, and returns the chains that reached the best mode, and whether any did not.
fn climb(target: &impl Target, starts: Vec<Vec<f64>>, random: &mut Random) -> (Vec<Chain>, bool) {
    let climb = |start: Vec<f64>| {
        let density = target.log_density(&start);
        let mut chain = Chain { density, scales: vec![0.2; start.len()], point: start.into() };
        (0..CLIMB_SWEEPS).for_each(|_| chain.sweep(target, 0.5, random));
        target.relabel(chain.point.as_mut_slice());
        chain.density = target.log_density(chain.point.as_slice());
        chain
    };
    let mut ends: Vec<Chain> = starts.into_iter().map(climb).collect();
    ends.sort_by(|a, b| b.density.total_cmp(&a.density));
    let best = ends[0].clone();
    // Equal height is not enough: another mode lies many proposal scales away.
    let near = |chain: &Chain| (&chain.point - &best.point).iter().zip(&best.scales).all(|(d, s)| d.abs() < 8.0 * s);
    let agreeing: Vec<&Chain> =
        ends.iter().filter(|chain| chain.density > best.density - MODE_GAP && near(chain)).collect();
    let chains = (0..CHAINS).map(|at| agreeing.get(at).map_or(&best, |chain| chain).clone()).collect();
    (chains, agreeing.len() < ends.len())
}

pub(crate) fn sample(target: &impl Target, starts: Vec<Vec<f64>>, random: &mut Random) -> Sampled {
    let (mut chains, starts_disagree) = climb(target, starts, random);
    let mut points = Vec::new();
    for chain in &mut chains {
        for sweep in 0..70 {
            chain.sweep(target, 0.15, random);
            points.extend((sweep >= 20).then(|| chain.point.clone()));
        }
    }
    let mut walks = 0.4;
    let mut run = |points: &mut Vec<DVector<f64>>, (draws, thinning): (usize, usize)| {
        let shape = Shape::of(points);
        let mut accepted = 0.0;
        let mut offered = 0.0;
        points.clear();
        let sample = |chain: &mut Chain| {
            let draw = |_| {
                for was_accepted in (0..thinning).filter_map(|_| chain.step(target, &shape, walks, random)) {
                    accepted += f64::from(was_accepted);
                    offered += 1.0;
                }
                points.push(chain.point.clone());
                chain.density
            };
            (0..draws).map(draw).sum::<f64>()
        };
        let densities: Vec<f64> = chains.iter_mut().map(sample).collect();
        walks = if accepted > GOOD_FIT * offered { 0.05 } else { 0.4 };
        densities
    };
    for round in WARM_UP {
        run(&mut points, round);
    }
    let mut rounds = ROUNDS.into_iter().peekable();
    loop {
        let round = rounds.next().expect("the last round returns");
        let densities = run(&mut points, round);
        let mut draws = Draws::new(target.names(), CHAINS);
        points.iter().enumerate().for_each(|(at, point)| draws.push(at / round.0, target.parameters(point.as_slice())));
        let convergence = Convergence::of(&draws, starts_disagree);
        if convergence.is_reached() || rounds.peek().is_none() {
            let best = (0..CHAINS).max_by(|&a, &b| densities[a].total_cmp(&densities[b]));
            return Sampled { means: draws.means(best.filter(|_| !convergence.is_reached())), draws, convergence };
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    /// `exp(x)` is Gamma(3, 1), and `y` is normal around `2x`: skewed and correlated.
    struct Skewed;

    impl Target for Skewed {
        fn log_density(&self, point: &[f64]) -> f64 {
            3.0 * point[0] - point[0].exp() - 0.5 * ((point[1] - 2.0 * point[0]) / 0.5).powi(2)
        }

        fn names(&self) -> &[&str] {
            &["gamma"]
        }

        fn parameters(&self, point: &[f64]) -> Vec<f64> {
            vec![point[0].exp()]
        }
    }

    #[test]
    fn draws_match_a_known_distribution() {
        let starts = vec![vec![-3.0, 4.0], vec![3.0, -4.0]];
        let sampled = sample(&Skewed, starts, &mut Random::seed_from_u64(1));
        let found = &sampled.draws.intervals()[0];
        assert!(sampled.convergence.is_reached());
        let exact = [(found.low, 0.8177), (found.mean, 3.0), (found.high, 6.2958)];
        assert!(exact.iter().all(|(found, exact)| (found / exact - 1.0).abs() < 0.08), "{found:?}");
    }
}
