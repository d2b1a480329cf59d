//! Sampling one host's risk, beside vectorised NumPy. Both use the paper's model, which NumPy can state in a few lines;
//! our kernel does the same work for every model.

use anyhow::{Context, Result, bail};
use jiff::tz::TimeZone;
use multiversion::multiversion;
use plimsoll_core::model::{Emission, Rhythm};
use plimsoll_core::sampler::{Estimate, Event, Guest, Overflow, Query};
use plimsoll_core::units::Cores;
use plimsoll_data::Grid;
use plimsoll_model::simulate::{office_worker, simulate_vm};
use plimsoll_model::vector::Unit;
use plimsoll_model::{History, Tracker, vector};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::DAY;
use crate::measure::{Targets, median, peer, timed};

const VMS: usize = 64;
const PATHS: u16 = 1024;
const STEPS: u8 = 3;
const REPEATS: u32 = 100;
/// A shared machine changes speed from second to second, so all take turns, this many times.
const ROUNDS: u32 = 15;
const ESTIMATES: u32 = ROUNDS * REPEATS;
/// How many times as fast as NumPy each vector unit must be.
const LEAST_WITH_AVX2: f64 = 15.0;
const LEAST_WITH_AVX_512: f64 = 25.0;

#[derive(Default, Deserialize)]
struct Peer {
    name: String,
    seconds: Vec<f64>,
    risks: Vec<f64>,
}

pub(crate) fn run(targets: &mut Targets) -> Result<()> {
    println!("\nThe risk of a host with {VMS} simulated VMs, from {PATHS} paths of {STEPS} steps");
    // At 09:00 some VMs are active and others about to be, and a little above the present load the risk is middling.
    let moments = Grid::starting("2026-03-02T09:00:00Z".parse()?, 300, DAY + 1)?.moments(&TimeZone::UTC);
    let model = office_worker();
    let now = moments[DAY];
    let loads: Vec<_> = (0..VMS as u64).map(|seed| simulate_vm(&model, &moments, seed)).collect();
    let track = |(samples, id): (&Vec<f32>, u32)| {
        let mut tracker = Tracker::new(&id.to_string(), &model);
        tracker.follow(&History { samples, moments: &moments, vcpus: None });
        tracker
    };
    let trackers: Vec<_> = loads.iter().zip(0..).map(track).collect();
    let guests: Vec<_> = trackers.iter().map(Tracker::guest).collect();
    let capacity = Cores::saturating(1.15 * loads.iter().map(|load| load[DAY]).sum::<f32>());
    let query = |seed| Query { seed, now, steps: STEPS, paths: PATHS, capacity, event: Event::AnyStep };

    let mut ours = Vec::new();
    let mut narrow = Vec::new();
    let mut plain = Vec::new();
    let mut numpy = Peer::default();
    for round in 0..ROUNDS {
        let queries = || (round * REPEATS..).take(REPEATS as usize).map(query);
        ours.extend(queries().map(|query| timed(|| vector::overflow(&query, &guests))));
        narrow.extend(queries().map(|query| timed(|| without_avx_512(&query, &guests))));
        plain.extend(queries().map(|query| timed(|| as_firmware(&query, &guests))));
        let Peer { name, seconds, risks } = peer("overflow.py", &job(&query(round), &guests)?)?;
        numpy = Peer { name, seconds: [numpy.seconds, seconds].concat(), risks: [numpy.risks, risks].concat() };
    }

    let summary = |runs: &[(Estimate, f64)]| {
        let risks = runs.iter().map(|(estimate, _)| f64::from(estimate.risk().get()));
        (median(runs.iter().map(|run| run.1)), risks.sum::<f64>() / f64::from(ESTIMATES))
    };
    let fast = summary(&narrow);
    let theirs = (median(numpy.seconds), numpy.risks.iter().sum::<f64>() / f64::from(ESTIMATES));
    for (name, (seconds, risk)) in [
        ("Plimsoll", summary(&ours)),
        ("Plimsoll, with AVX2 alone", fast),
        ("Plimsoll, the firmware's form", summary(&plain)),
        (&numpy.name, theirs),
    ] {
        println!("  {name:32} {:8.0} µs, mean risk {risk:.4}", seconds * 1e6);
    }
    for (unit, seconds, least) in
        [(Unit::Avx2, fast.0, LEAST_WITH_AVX2), (Unit::Avx512, summary(&ours).0, LEAST_WITH_AVX_512)]
    {
        if unit > Unit::widest() {
            println!("  This processor lacks {unit:?}.");
            continue;
        }
        let ratio = theirs.0 / seconds;
        targets.check(ratio >= least, format!("sampling with {unit:?} is {least} times as fast as NumPy: {ratio:.1}"));
    }
    let error = (2.0 * theirs.1 * (1.0 - theirs.1) / f64::from(ESTIMATES * u32::from(PATHS))).sqrt();
    let apart = (fast.1 - theirs.1).abs() / error;
    targets.check(apart < 4.0, format!("the risks are within 4 standard errors: {apart:.1}"));
    let is_same = [ours, narrow].iter().flat_map(|runs| runs.iter().zip(&plain)).all(|(fast, plain)| fast.0 == plain.0);
    targets.check(is_same, format!("all {ESTIMATES} estimates have the bits of the firmware's form"));
    Ok(())
}

/// As on the many hosts that have no AVX-512. NumPy keeps it.
#[multiversion(targets("x86_64+avx2"))]
fn without_avx_512(query: &Query, guests: &[Guest]) -> Estimate {
    vector::overflow_on(Unit::Avx2, query, guests)
}

/// The form of the kernel that the firmware runs, in slices as there.
fn as_firmware(query: &Query, guests: &[Guest]) -> Estimate {
    let mut job = Overflow::new();
    loop {
        if let Some(estimate) = job.advance::<false>(query, |at| guests.get(at).copied(), 48) {
            return estimate;
        }
    }
}

/// Each VM's parameters and what its filter knows.
fn job(query: &Query, guests: &[Guest]) -> Result<Value> {
    let times: Vec<_> =
        (1..=STEPS).map(|step| f64::from(query.now.ahead(step.into()).second_of_day()) / 43_200.0 - 1.0).collect();
    let mut vms = Vec::new();
    for Guest { model, filter, .. } in guests {
        let parameters = model.parameters();
        let known = serde_json::to_value(filter)?;
        let Rhythm::Quadratic(gamma) = parameters.rhythm else { bail!("the peer knows only the paper's model") };
        let transitions = |of: fn(&Emission) -> f32| [0, 1, 2, 3].map(|at| of(&parameters.emissions[at / 2][at % 2]));
        let (last, active) =
            known.get("last").zip(known["weights"].get(1)).context("a filter's snapshot has changed")?;
        let c = transitions(|emission| emission.c);
        let a = transitions(|emission| emission.a);
        let s = transitions(|emission| emission.s);
        vms.push(
            json!({ "c": c, "a": a, "s": s, "gamma": gamma, "cap": parameters.cap, "last": last, "active": active }),
        );
    }
    let offset = guests[0].model.parameters().offset;
    Ok(
        json!({ "vms": vms, "times": times, "offset": offset, "capacity": query.capacity, "paths": PATHS, "repeats": REPEATS, "seed": query.seed }),
    )
}
