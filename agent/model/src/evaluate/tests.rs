use jiff::tz::TimeZone;
use plimsoll_core::units::Slot;
use plimsoll_data::{Grid, Vm};

use super::*;
use crate::simulate::{office_worker, simulate_vm};

const NAN: f32 = f32::NAN;

/// Five-minute steps from the Thursday before the clocks go forward in Oslo.
fn moments(count: usize) -> Vec<Moment> {
    let grid = Grid::starting("2026-03-26T00:00:00Z".parse().unwrap(), 300, count).unwrap();
    grid.moments(&TimeZone::get("Europe/Oslo").unwrap())
}

fn trial(moments: &[Moment], from: usize, horizon: usize) -> Trial<'_> {
    Trial { moments, from, every: 1, horizon, stale_steps: 2, seed: 1 }
}

#[test]
fn the_last_value_has_the_losses_worked_out_by_hand() {
    // The past changes are 1, -1 and 2, whose 95th percentile is 1.9.
    let vm = Vm::new("vm", vec![0.0, 1.0, 0.0, 2.0, 1.0, 4.0, 3.0]);
    let moments = moments(7);
    let losses = Losses::of(&trial(&moments, 4, 1).forecasts(&vm, Method::LastValue)[0]);
    assert_eq!((losses.cases(), losses.error(), losses.coverage()), (2, 2.0, 0.5));
    assert!((losses.quantile_loss() - (0.95 * 1.1 + 0.05 * 2.9) / 2.0).abs() < 1e-6);
}

#[test]
fn every_method_skips_missing_samples_and_stale_vms() {
    let vm = Vm::new("vm", vec![1.0, 1.0, 1.0, NAN, 2.0, NAN, NAN, 3.0, 4.0]);
    let moments = moments(9);
    for method in [Method::LastValue, Method::Yesterday, Method::MedianOfThree, Method::Model(&office_worker())] {
        let cases = trial(&moments, 2, 1).forecasts(&vm, method).remove(0);
        assert_eq!(cases.iter().map(|case| case.measured).collect::<Vec<_>>(), [2.0, 4.0], "{method:?}");
    }
}

#[test]
fn yesterday_follows_local_time_across_a_change_of_clocks() {
    let moments = moments(5 * 288);
    let hours = moments.iter().map(|moment| moment.second_of_day() / 3600);
    let vm = Vm::new("vm", hours.map(|hour| if (8..17).contains(&hour) { 2.0 } else { 0.1 }).collect());
    let error = |method| Losses::of(&trial(&moments, 2 * 288, 3).forecasts(&vm, method)[2]).error();
    assert_eq!(error(Method::Yesterday), 0.0);
    assert!(error(Method::LastValue) > 0.03);
}

#[test]
fn the_median_of_three_is_whichever_part_lies_between_the_others() {
    let moments = moments(2 * 288);
    let said = |last: f32, hour: f32, yesterday: f32| {
        let mut loads = vec![hour; 2 * 288];
        loads[400] = last;
        loads[412 - 288] = yesterday;
        trial(&moments, 400, 12).forecasts(&Vm::new("vm", loads), Method::MedianOfThree)[11][0].p50
    };
    assert_eq!([said(2.0, 1.0, 3.0), said(1.0, 2.0, 3.0), said(3.0, 1.0, 2.0)], [2.0; 3]);
}

#[test]
fn the_true_model_covers_95_percent_and_no_method_sees_the_future() {
    let model = office_worker();
    let moments = moments(12 * 288);
    let vm = Vm::new("vm", simulate_vm(&model, &moments, 5));
    let trial = trial(&moments, 2 * 288, 3);
    for step in trial.forecasts(&vm, Method::Model(&model)) {
        assert!((Losses::of(&step).coverage() - 0.95).abs() < 0.02);
    }

    let mut changed = vm.clone();
    changed.usage[trial.from + 1..].fill(3.0);
    for method in [Method::LastValue, Method::Yesterday, Method::MedianOfThree, Method::Model(&model)] {
        let said = |vm, at: usize| {
            trial.forecasts(vm, method).iter().map(|step| (step[at].p50, step[at].p95)).collect::<Vec<_>>()
        };
        assert_eq!(said(&vm, 0), said(&changed, 0), "{method:?}");
        assert_ne!(said(&vm, 500), said(&changed, 500), "{method:?}");
    }
}

#[test]
fn the_risk_rules_have_the_values_worked_out_by_hand() {
    // Over two steps, the past peaks are 3, 5, 5 and 2, after rises of 2, 3, 2 and -3.
    let loads = vec![1.0, 2.0, 3.0, 5.0, 1.0, 2.0, 1.5, 2.5, 4.5, NAN, 1.0, 1.0];
    let host = HostLoad { cores: 4.0, loads };
    let moments = moments(12);
    let trial = trial(&moments, 6, 2);
    assert_eq!(host.overflows(&trial), [Some(true), None, None, Some(false)]);
    assert_eq!(host.risks(&trial, RiskRule::PastRises), [Some(0.25), Some(0.75), Some(0.75), None]);
    assert_eq!(host.risks(&trial, RiskRule::PastRate), [Some(0.5); 4]);
}

#[test]
fn the_corrected_rule_learns_from_the_past_alone() {
    // The host grows restless after the training days, so the past rises understate its risk.
    let load = |at: usize| if at > 500 && at.is_multiple_of(4) { 5.0 } else { 1.0 + (at % 3) as f32 };
    let host = HostLoad { cores: 4.0, loads: (0..3000).map(load).collect() };
    let moments = moments(3000);
    let trial = Trial { every: 3, ..trial(&moments, 500, 3) };
    let brier = |rule| {
        let cases = host.risks(&trial, rule).into_iter().flatten().zip(host.overflows(&trial).into_iter().flatten());
        cases.collect::<Calibration>().brier()
    };
    assert!(brier(RiskRule::CorrectedRises) < 0.7 * brier(RiskRule::PastRises));

    let mut changed = host.clone();
    changed.loads[531..].fill(0.0);
    let [before, after] = [host, changed].map(|host| host.risks(&trial, RiskRule::CorrectedRises));
    assert_eq!(before[..=10], after[..=10]);
    assert_ne!(before[11], after[11]);
}

#[test]
fn a_band_is_off_only_with_enough_overflows_to_tell() {
    let repeated = |risk, cases, overflows| (0..cases).map(move |case| (risk, case < overflows));
    let cases = repeated(0.0, 100, 10).chain(repeated(0.125, 800, 50)).chain(repeated(1.0, 100, 80));
    let calibration: Calibration = cases.collect();
    let bands: Vec<_> = calibration.bands().map(|band| (band.low, band.is_off())).collect();
    assert_eq!(bands, [(0.0, None), (0.05, Some(true)), (0.5, Some(false))]);
    assert_eq!(calibration.brier(), (10.0 + 50.0 * 0.875 * 0.875 + 750.0 * 0.125 * 0.125 + 20.0) / 1000.0);
}

#[test]
fn the_default_split_leaves_samples_on_both_sides() {
    let split = |samples| default_split(Grid::new(Slot(0), 300, samples).unwrap());
    assert_eq!([18 * 288, 3 * 288, 2 * 288, 200].map(split), [11 * 288, 2 * 288, 345, 120]);
}
