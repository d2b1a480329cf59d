//! A VM's signals at each transition of its history, as core's filter will see them, and the span that they are
//! measured by.

use nalgebra::{Matrix6, Vector6};
use plimsoll_core::model::{Cues, PERIODS, SIGNAL_SCALE, SIGNALS, Span, Standing, Trail};

use super::lanes::{Lanes, WIDTH};
use super::record::Record;
use crate::history::Transition;

/// The share of distances from the level that count in full toward the period, so that no single burst decides it.
const UNCLIPPED: f32 = 0.97;

/// A period must explain this much more for each step of its length, since a multiple of it does nearly as well.
const LENGTH_COST: f64 = 0.002;

/// The weight of the correlation at the period itself, which centres the three lags on it.
const CENTRING: f64 = 0.02;

pub(super) fn span(record: &Record) -> Span {
    Span {
        low: record.low(),
        top: record.quantile(1.0),
        unit: 0.25 * record.range() + 0.005,
        period: period(&record.all),
    }
}

/// The period whose three lags, with the three shortest, best predict the distance from the level (Yule-Walker).
fn period(transitions: &[Transition]) -> u8 {
    let mut sizes: Vec<f32> = transitions.iter().map(|step| (step.y - step.level).abs()).collect();
    let most = *sizes.select_nth_unstable_by((UNCLIPPED * transitions.len() as f32) as usize, f32::total_cmp).1 + 0.001;
    let mut distances = Vec::new();
    for step in transitions {
        distances.extend(std::iter::repeat_n(0.0, step.elapsed as usize - 1));
        distances.push((step.y - step.level).clamp(-most, most));
    }
    let length = distances.len().next_multiple_of(WIDTH);
    let longest_lag = usize::from(*PERIODS.end()) + 1;
    distances.resize(length + longest_lag, 0.0);
    let covariance = |lag: usize| {
        let pairs = distances[lag..].as_chunks().0.iter().zip(distances[..length].as_chunks().0);
        pairs.fold(Lanes::ZERO, |sum, (&later, &earlier)| sum + Lanes(later) * Lanes(earlier)).sum()
    };
    let covariances: Vec<f64> = (0..=longest_lag).map(covariance).collect();
    let merit = |period: usize| {
        let lags = [1, 2, 3, period - 1, period, period + 1];
        let toward = Vector6::from(lags.map(|lag| covariances[lag]));
        let among = Matrix6::from_fn(|row, column| covariances[lags[row].abs_diff(lags[column])]);
        let explained = among.cholesky().map_or(0.0, |root| root.solve(&toward).dot(&toward));
        explained * (1.0 - LENGTH_COST * period as f64) + CENTRING * covariances[period]
    };
    let merits = PERIODS.map(|period| (merit(period.into()), period));
    merits.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are periods").1
}

/// The signals before each of `transitions`.
pub(super) fn of(transitions: &[Transition], span: &Span) -> Vec<[f32; SIGNALS]> {
    let mut trail = Trail::new(transitions[0].last);
    let mut cues = Cues::NONE;
    let before = |&Transition { moment, seen, elapsed, y, last, level }: &Transition| {
        let precedent = trail.precedent(span, seen, moment.slot(), moment.into());
        let signals = precedent.signals(span, &trail.lately, Standing { last, level, unrest: cues.unrest });
        cues = cues.after(f32::MAX, last, y, elapsed as u16);
        trail.push(span, (seen, last), (moment.slot(), y), moment.into(), cues.unrest);
        signals.map(|signal| f32::from(signal) / SIGNAL_SCALE)
    };
    transitions.iter().map(before).collect()
}
