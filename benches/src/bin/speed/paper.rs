//! Fitting the paper's model to 11 simulated days, beside NumPyro's NUTS with the same priors. That the posterior means
//! agree is also the check of our likelihood and sampler against an independent implementation.

use anyhow::Result;
use jiff::tz::TimeZone;
use plimsoll_data::Grid;
use plimsoll_model::simulate::{office_worker, simulate_vm};
use plimsoll_model::{History, Kind, fit_vm};
use serde::Deserialize;

use crate::measure::{Targets, median, peer, timed};
use crate::{DAY, TRAINING_DAYS};

/// Our fit is short and its least effective size is noisy, so it runs with this many seeds.
const FITS: u64 = 9;
const LEAST_RATIO: f64 = 200.0;
/// In standard errors. By chance, one of 14 means passes this about once in a thousand runs.
const MOST_APART: f64 = 4.0;

#[derive(Deserialize)]
struct Peer {
    name: String,
    seconds: f64,
    peer: Posterior,
    ours: Vec<Posterior>,
}

/// By parameter.
#[derive(Deserialize)]
struct Posterior {
    means: Vec<f64>,
    /// The Monte Carlo standard errors of the means.
    errors: Vec<f64>,
    sizes: Vec<f64>,
}

impl Posterior {
    fn least_size(&self) -> f64 {
        self.sizes.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

pub(crate) fn run(targets: &mut Targets) -> Result<()> {
    println!("\nThe paper's model on {TRAINING_DAYS} simulated days; warm-up counts, and compiling does not");
    let moments = Grid::starting("2026-03-02T00:00:00Z".parse()?, 300, TRAINING_DAYS * DAY)?.moments(&TimeZone::UTC);
    let samples = simulate_vm(&office_worker(), &moments, 1);
    let history = History { samples: &samples, moments: &moments, vcpus: Some(4) };
    let fits: Vec<_> = (0..FITS).map(|seed| timed(|| fit_vm("worker", &history, Kind::Paper, seed).draws)).collect();
    let draws: Vec<Vec<_>> =
        fits.iter().map(|(draws, _)| draws.parameters().map(|(_, chains)| chains).collect()).collect();
    let days: Vec<_> = samples.chunks(DAY).collect();
    let Peer { name, seconds, peer, ours } = peer("paper.py", &serde_json::json!({ "days": days, "fits": draws }))?;

    println!("  {:10} {:>9} {:>9} {:>16}", "mean of", "Plimsoll", "NumPyro", "standard errors");
    let mut furthest: f64 = 0.0;
    for (at, (parameter, _)) in fits[0].0.parameters().enumerate() {
        let mean = ours.iter().map(|fit| fit.means[at]).sum::<f64>() / FITS as f64;
        let error = ours.iter().map(|fit| fit.errors[at].powi(2)).sum::<f64>().sqrt() / FITS as f64;
        let apart = (mean - peer.means[at]).abs() / error.hypot(peer.errors[at]);
        println!("  {parameter:10} {mean:9.4} {:9.4} {apart:16.1}", peer.means[at]);
        furthest = furthest.max(if apart.is_nan() { f64::INFINITY } else { apart });
    }
    let rate = median(ours.iter().zip(&fits).map(|(fit, (_, seconds))| fit.least_size() / seconds));
    let typical = (median(fits.iter().map(|fit| fit.1)), median(ours.iter().map(Posterior::least_size)), rate);
    let theirs = (seconds, peer.least_size(), peer.least_size() / seconds);
    for (name, (seconds, size, rate)) in [(format!("Plimsoll, median of {FITS}"), typical), (name, theirs)] {
        println!("  {name:24} {seconds:7.3} s, least effective size {size:5.0}, {rate:7.1} a second");
    }
    let ratio = rate / theirs.2;
    targets.check(
        ratio >= LEAST_RATIO,
        format!("the fit gives {LEAST_RATIO} times NumPyro's effective draws a second: {ratio:.0}"),
    );
    targets.check(furthest < MOST_APART, format!("the means are within {MOST_APART} standard errors: {furthest:.1}"));
    Ok(())
}
