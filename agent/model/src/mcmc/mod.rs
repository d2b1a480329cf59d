//! What the fitters share: their draws, the diagnostics on them, and adaptive Metropolis-Hastings.

mod diagnostics;
pub(crate) mod metropolis;

use serde::{Deserialize, Serialize};

pub use self::diagnostics::Convergence;

pub(crate) type Random = rand_xoshiro::Xoshiro256PlusPlus;

pub(crate) fn normal(random: &mut Random) -> f64 {
    rand::RngExt::sample(random, rand_distr::StandardNormal)
}

/// The log density of a normal prior, up to a constant.
pub(crate) fn normal_prior(x: f64, mean: f64, sd: f64) -> f64 {
    -0.5 * ((x - mean) / sd).powi(2)
}

/// A parameter's posterior mean and central 90 % credible interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The parameter.
    pub name: String,
    /// The 5th percentile.
    pub low: f32,
    /// The mean.
    pub mean: f32,
    /// The 95th percentile.
    pub high: f32,
}

/// Posterior draws of named parameters, from several chains of equal length.
#[derive(Clone, Debug, Default)]
pub struct Draws {
    names: Vec<String>,
    /// By parameter, chain and draw.
    values: Vec<Vec<Vec<f64>>>,
}

impl Draws {
    pub(crate) fn new(names: impl IntoIterator<Item = impl ToString>, chains: usize) -> Self {
        let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
        Self { values: vec![vec![Vec::new(); chains]; names.len()], names }
    }

    pub(crate) fn push(&mut self, chain: usize, draw: impl IntoIterator<Item = f64>) {
        self.values.iter_mut().zip(draw).for_each(|(chains, value)| chains[chain].push(value));
    }

    /// Each parameter's name and chains.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, &[Vec<f64>])> {
        self.names.iter().map(String::as_str).zip(self.values.iter().map(Vec::as_slice))
    }

    /// Each parameter's effective sample size.
    pub fn effective_sizes(&self) -> Vec<f64> {
        self.values.iter().map(|chains| diagnostics::diagnose(chains).1).collect()
    }

    /// Each parameter's mean over all chains, or over just one.
    pub(crate) fn means(&self, only: Option<usize>) -> Vec<f64> {
        let of = |chains: &Vec<Vec<f64>>| mean(&only.map_or_else(|| chains.concat(), |chain| chains[chain].clone()));
        self.values.iter().map(of).collect()
    }

    pub(crate) fn intervals(&self) -> Vec<Interval> {
        let interval = |(name, chains): (&str, &[Vec<f64>])| {
            let mut all = chains.concat();
            let mean = mean(&all) as f32;
            let count = all.len() as f64;
            let mut at = |share: f64| *all.select_nth_unstable_by((share * count) as usize, f64::total_cmp).1 as f32;
            Interval { name: name.into(), low: at(0.05), mean, high: at(0.95) }
        };
        self.parameters().map(interval).collect()
    }
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
