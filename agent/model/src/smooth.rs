//! Looks back over a VM's history, so that later samples also speak about earlier hidden states (Hammer et al.,
//! section 3.2). It is for inspection: a forecast must never use it.

use plimsoll_core::filter::Filter;
use plimsoll_core::model::{DRIFT, Model, PerState};
use rand::{RngExt, SeedableRng};

use crate::History;
use crate::mcmc::Random;

type Weights = PerState<f64>;

/// The posterior of a VM's hidden states, given its model and all of its history.
///
/// Each answer has one entry per sample of the history, which is `None` where the sample is missing.
#[derive(Clone, Debug)]
pub struct Smoother {
    /// Whether each sample of the history was measured.
    measured: Vec<bool>,
    /// For each measured sample, the state probabilities given the samples up to it.
    filtered: Vec<Weights>,
    /// The weight of each transition from one measured sample to the next.
    transitions: Vec<PerState<Weights>>,
}

impl Smoother {
    /// Runs core's filter over the history, and keeps the weight that it gave to every transition.
    pub fn new(model: &Model, history: &History) -> Self {
        let mut filter = Filter::new();
        let mut filtered = Vec::<Weights>::new();
        let mut transitions = Vec::new();
        for (moment, load) in history.present() {
            let forward = filtered.last().map(|before| {
                let weights = filter.transition_weights(model, moment, load).map(|row| row.map(f64::from));
                transitions.push(weights);
                normalised(per_state(|to| arrivals(before, &weights, to).iter().sum()))
            });
            filter.step(model, moment, Some(load));
            filtered.push(forward.unwrap_or_else(|| normalised(filter.state_probabilities().map(f64::from))));
        }
        Self { measured: history.samples.iter().map(|load| !load.is_nan()).collect(), filtered, transitions }
    }

    /// The probability of each state.
    pub fn probabilities(&self) -> Vec<Option<PerState<f64>>> {
        self.backwards(self.filtered.last().copied(), |at, next| {
            let origins = per_state(|to| normalised(arrivals(&self.filtered[at], &self.transitions[at], to)));
            per_state(|from| (0..=DRIFT).map(|to| next[to] * origins[to][from]).sum())
        })
    }

    /// The single most probable sequence of states, by Viterbi's algorithm.
    pub fn most_likely_path(&self) -> Vec<Option<usize>> {
        let mut best: Vec<Weights> = self.filtered.first().copied().into_iter().collect();
        for (at, weights) in self.transitions.iter().enumerate() {
            best.push(normalised(per_state(|to| arrivals(&best[at], weights, to).into_iter().fold(0.0, f64::max))));
        }
        self.backwards(best.last().map(likeliest), |at, &next| {
            likeliest(&arrivals(&best[at], &self.transitions[at], next))
        })
    }

    /// A sequence of states drawn from the posterior, by backward sampling.
    pub fn sampled_path(&self, seed: u64) -> Vec<Option<usize>> {
        let random = &mut Random::seed_from_u64(seed);
        let last = self.filtered.last().map(|weights| draw(weights, random));
        self.backwards(last, |at, &next| draw(&arrivals(&self.filtered[at], &self.transitions[at], next), random))
    }

    /// Starts from the value at the last measured sample, and derives each earlier one from that after it.
    fn backwards<T>(&self, last: Option<T>, mut before: impl FnMut(usize, &T) -> T) -> Vec<Option<T>> {
        let mut values: Vec<T> = last.into_iter().collect();
        for (done, at) in (0..self.transitions.len()).rev().enumerate() {
            values.push(before(at, &values[done]));
        }
        self.measured.iter().map(|&measured| if measured { values.pop() } else { None }).collect()
    }
}

fn per_state<T>(of: impl FnMut(usize) -> T) -> PerState<T> {
    std::array::from_fn(of)
}

/// For each state, the weight of being in it and then of the transition to `to`.
fn arrivals(before: &Weights, transitions: &PerState<Weights>, to: usize) -> Weights {
    per_state(|from| before[from] * transitions[from][to])
}

/// Scaled to sum to one. The weights of reaching a state that the model lacks stay zero.
fn normalised(weights: Weights) -> Weights {
    let sum = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.map(|weight| weight / sum)
}

/// The lowest state wins a tie.
fn likeliest(weights: &Weights) -> usize {
    (1..=DRIFT).fold(0, |best, state| if weights[state] > weights[best] { state } else { best })
}

fn draw(weights: &Weights, random: &mut Random) -> usize {
    let mut left = random.random::<f64>() * weights.iter().sum::<f64>();
    let reached = weights.iter().position(|weight| {
        left -= weight;
        left < 0.0
    });
    reached.unwrap_or_else(|| likeliest(weights))
}

/// What a state is called, if the model has it.
pub fn state_name(model: &Model, state: usize) -> Option<&'static str> {
    let names: &[&str] = match model.parameters().states {
        1 => &["steady"],
        2 => &["low", "high"],
        _ => &["low", "middle", "high"],
    };
    if state == DRIFT { model.parameters().adaptive.then_some("drift") } else { names.get(state).copied() }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use plimsoll_core::model::Parameters;
    use plimsoll_core::units::{Cores, Moment};
    use plimsoll_data::Grid;

    use super::*;
    use crate::simulate::{OFFICE_WORKER, office_worker, simulate_vm};

    fn moments(count: usize) -> Vec<Moment> {
        Grid::starting("2026-03-02T08:00:00Z".parse().unwrap(), 300, count).unwrap().moments(&TimeZone::UTC)
    }

    /// Every path with its posterior probability. `weight` takes a transition's number and its two states.
    fn enumerate(
        states: usize,
        first: Weights,
        transitions: usize,
        weight: impl Fn(usize, usize, usize) -> f64,
    ) -> Vec<(Vec<usize>, f64)> {
        let weighed = |number: usize| {
            let path: Vec<_> = (0..=transitions as u32).map(|at| number / states.pow(at) % states).collect();
            let joint = first[path[0]] * (0..transitions).map(|at| weight(at, path[at], path[at + 1])).product::<f64>();
            (path, joint)
        };
        let paths: Vec<_> = (0..states.pow(transitions as u32 + 1)).map(weighed).collect();
        let total: f64 = paths.iter().map(|(_, joint)| joint).sum();
        paths.into_iter().map(|(path, joint)| (path, joint / total)).collect()
    }

    fn assert_agrees(smoother: &Smoother, paths: &[(Vec<usize>, f64)], tolerance: f64) {
        let measured = |path: Vec<Option<usize>>| path.into_iter().flatten().collect::<Vec<_>>();
        for (at, found) in smoother.probabilities().into_iter().flatten().enumerate() {
            let exact =
                per_state(|state| paths.iter().filter(|(path, _)| path[at] == state).map(|(_, p)| p).sum::<f64>());
            assert!(found.iter().zip(exact).all(|(a, b)| (a - b).abs() < tolerance), "{found:?} against {exact:?}");
        }
        let best = paths.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        assert!(best.1 < 0.8, "the samples must leave the path in doubt: {best:?}");
        assert_eq!(measured(smoother.most_likely_path()), best.0);

        let drawn: Vec<_> = (0..20_000).map(|seed| measured(smoother.sampled_path(seed))).collect();
        for (path, probability) in paths.iter().filter(|(_, probability)| *probability > 0.01) {
            let share = drawn.iter().filter(|&drawn| drawn == path).count() as f64 / drawn.len() as f64;
            assert!((share - probability).abs() < 0.012, "{path:?}: {share} against {probability}");
        }
    }

    #[test]
    fn the_papers_model_agrees_with_every_path_weighed_by_its_equations() {
        let samples = [0.07, 0.3, 0.2, 0.05, 0.12, 0.08, 0.1, 0.06];
        let moments = moments(8);
        let y = samples.map(|load: f32| f64::from(load + 0.01).ln());
        let weight = |at: usize, from: usize, to: usize| {
            let t = f64::from(moments[at + 1].second_of_day()) / 43_200.0 - 1.0;
            let [g0, g1, g2] = OFFICE_WORKER[from].gamma.map(f64::from);
            let stay = 1.0 / (1.0 + (-g0 - g1 * t - g2 * t * t).exp());
            let state = OFFICE_WORKER[to];
            let [m, a, sigma0, sigma1] = [state.m, state.a, state.stay, state.enter].map(f64::from);
            let (chance, mean, sigma) =
                if from == to { (stay, m + a * (y[at] - m), sigma0) } else { (1.0 - stay, m, sigma1) };
            chance * (-0.5 * ((y[at + 1] - mean) / sigma).powi(2)).exp() / sigma
        };
        let smoother = Smoother::new(&office_worker(), &History { samples: &samples, moments: &moments, vcpus: None });
        assert_agrees(&smoother, &enumerate(2, [0.5, 0.5, 0.0, 0.0], 7, weight), 1e-3);
    }

    #[test]
    fn an_adaptive_model_agrees_with_every_path_across_a_gap() {
        let cautious = *Model::cautious(Cores::saturating(1.0)).parameters();
        let model = Model::try_from(Parameters { adaptive: true, ..cautious }).unwrap();
        let samples = [f32::NAN, 0.8, 0.95, f32::NAN, 0.85, 1.0, 0.7, 0.72];
        let moments = moments(8);
        let history = History { samples: &samples, moments: &moments, vcpus: None };
        let mut filter = Filter::new();
        let mut transitions = Vec::new();
        for (moment, load) in history.present() {
            transitions.push(filter.transition_weights(&model, moment, load));
            filter.step(&model, moment, Some(load));
        }
        let smoother = Smoother::new(&model, &history);
        let paths = enumerate(DRIFT + 1, [0.5, 0.5, 0.0, 0.0], 5, |at, from, to| transitions[at + 1][from][to].into());
        assert_agrees(&smoother, &paths, 1e-9);

        let probabilities = smoother.probabilities();
        assert_eq!(probabilities.iter().map(Option::is_none).collect::<Vec<_>>(), samples.map(f32::is_nan));
        let last = probabilities[7].unwrap().into_iter().zip(filter.state_probabilities());
        assert!(last.into_iter().all(|(smoothed, filtered)| (smoothed - f64::from(filtered)).abs() < 1e-5));
    }

    #[test]
    fn a_long_history_with_a_wild_sample_does_not_underflow() {
        let model = office_worker();
        let moments = moments(20_000);
        let mut samples = simulate_vm(&model, &moments, 1);
        samples[9000] = 4000.0;
        let smoother = Smoother::new(&model, &History { samples: &samples, moments: &moments, vcpus: None });
        assert!(
            smoother.probabilities().into_iter().all(|each| (each.unwrap().iter().sum::<f64>() - 1.0).abs() < 1e-9)
        );
        let path = smoother.most_likely_path();
        let right = path.iter().zip(&samples).filter(|&(&state, &load)| state == Some(usize::from(load > 0.15)));
        assert!(right.count() > 19_900);
    }

    #[test]
    fn a_history_with_no_sample_has_no_states() {
        let smoother =
            Smoother::new(&office_worker(), &History { samples: &[f32::NAN], moments: &moments(1), vcpus: None });
        assert_eq!(
            (smoother.probabilities(), smoother.most_likely_path(), smoother.sampled_path(1)),
            (vec![None], vec![None], vec![None])
        );
    }
}
