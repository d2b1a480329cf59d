//! Steps 1 and 2 against SciPy 1.17 and scikit-learn 1.9, on series made by formula.

use plimsoll_model::contention::select::{Regression, Search, SearchError, correlate};
use plimsoll_model::contention::{Candidate, Samples, Series};

fn series(vm: usize, len: usize) -> Series {
    let a: Vec<_> = (0..len).map(|t| ((t * (7 + 3 * vm) + 5 * vm) % 17) as f32).collect();
    let b: Vec<_> = (0..len).map(|t| ((t * t * 5 + vm) % 101) as f32 / 8.0).collect();
    let ready = (0..len).map(|t| ((t * 11 + vm * 3) % 13) as f32 / 4.0 + a[t] / 2.0 + a[t] * b[t] / 32.0).collect();
    Series { indices: (0..len).collect(), ready, columns: vec![a, b] }
}

fn samples(hosts: Vec<Vec<Series>>) -> Samples {
    let candidates = vec![Candidate { name: String::new(), regressor: None }; hosts[0][0].columns.len()];
    Samples { candidates, hosts, window_steps: 60 }
}

#[test]
fn correlations_are_averaged_per_host_and_then_overall() {
    let found = correlate(&samples(vec![(0..3).map(|vm| series(vm, 40)).collect(), vec![series(3, 40)]]));
    let expected = [
        [(0.917_655_897, 2.267_078e-20), (0.917_694_098, 5.055_449e-17)],
        [(0.298_616_546, 0.156_723_598), (0.286_140_697, 0.233_863_872)],
    ];
    for (found, expected) in found.iter().flatten().zip(expected) {
        for (found, (value, p)) in [found.pearson, found.spearman].into_iter().zip(expected) {
            assert!((found.value - value).abs() < 1e-8 && (found.p / p - 1.0).abs() < 1e-6, "{found:?}");
        }
    }
    // The second is large enough for 0.2, but not significant.
    assert_eq!(found.iter().map(|found| found.unwrap().passes(0.2)).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn what_is_fixed_per_vm_is_compared_across_vms() {
    let vm = |size: usize| {
        let ready = series(0, 40).ready.iter().map(|ready| ready + size as f32).collect();
        Series { ready, columns: vec![vec![size as f32; 40], vec![1.0; 40]], ..series(0, 40) }
    };
    let found = correlate(&samples(vec![(1..7).map(vm).collect()]));
    assert_eq!((found[0].unwrap().passes(0.99), found[1]), (true, None));
}

#[test]
fn cross_validated_scores_match_scikit_learn() {
    let search = Search::new(&samples(vec![vec![series(0, 180)]]), &[0, 1], 8).unwrap();
    let attempts = search.run(|| ());
    assert_eq!((search.folds(), attempts.len()), (2, 3 * 8));
    let r2 =
        |model| attempts.iter().find(|attempt| attempt.model == model && attempt.subset == [0, 1]).unwrap().score.r2;
    for (model, expected) in [
        (Regression::Linear, 0.906_233),
        (Regression::Ridge, 0.905_601),
        (Regression::Lasso, 0.904_650),
        (Regression::ElasticNet, 0.905_142),
        (Regression::Lars, 0.906_233),
        (Regression::Polynomial, 0.933_584),
        (Regression::Knn, 0.905_581),
    ] {
        // Four test rows have two equally near fifth neighbours, and either may be taken.
        let tolerance = if model == Regression::Knn { 1e-4 } else { 2e-5 };
        assert!((r2(model) - expected).abs() < tolerance, "{model:?} has {}", r2(model));
    }
}

#[test]
fn only_the_flexible_models_learn_a_threshold() {
    let mut vm = series(0, 180);
    vm.ready = vm.columns[0].iter().map(|a| if (5.0..12.0).contains(a) { 20.0 } else { 1.0 }).collect();
    let attempts = Search::new(&samples(vec![vec![vm]]), &[0], 8).unwrap().run(|| ());
    let exact: Vec<_> = attempts.iter().filter(|attempt| attempt.score.r2 > 0.9).map(|attempt| attempt.model).collect();
    assert!(exact.contains(&Regression::GradientBoosting) && !exact.contains(&Regression::Linear), "{attempts:?}");
}

#[test]
fn copied_and_constant_columns_change_no_score() {
    let mut vm = series(0, 180);
    vm.columns = vec![vm.columns[0].clone(), vm.columns[0].iter().map(|a| 3.0 - 2.0 * a).collect(), vec![7.0; 180]];
    let attempts = Search::new(&samples(vec![vec![vm]]), &[0, 1, 2], 8).unwrap().run(|| ());
    let scores = |subset: &[usize]| attempts.iter().filter(|t| t.subset == subset).map(|t| t.score).collect::<Vec<_>>();
    assert_eq!((attempts.len(), scores(&[0, 1, 2])), (7 * 8, scores(&[0])));
}

#[test]
fn a_short_trace_is_refused() {
    assert_eq!(Search::new(&samples(vec![vec![series(0, 40)]]), &[0], 8).unwrap_err(), SearchError::TooShort);
}
