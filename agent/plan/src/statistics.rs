//! How full the rival policies take a host to be, from its summed load in recent samples. 1 is all its cores.

use crate::{Detector, Policy};

/// `loads` are shares of the host's cores, oldest first. CloudSim's detectors need 30 of them.
pub(crate) fn level(policy: Policy, loads: impl DoubleEndedIterator<Item = f32> + Clone) -> f32 {
    let present = loads.clone().next_back().unwrap_or(0.0);
    let latest = |count| loads.clone().rev().take(count).collect::<Vec<f32>>();
    match policy {
        Policy::NSigma(sigmas) => {
            let (count, sum, squares) =
                loads.fold((0.0, 0.0, 0.0), |(n, s, q), load: f32| (n + 1.0, s + load, q + load * load));
            let mean = sum / count;
            // A host that overflows right now is overloaded, however calm its last hours were.
            present.max(mean + sigmas * f32::max(squares / count - mean * mean, 0.0).sqrt())
        }
        Policy::CloudSim(Detector::Mad) => {
            let mut loads = latest(30);
            let middle = median(&mut loads);
            loads.iter_mut().for_each(|load| *load = (*load - middle).abs());
            present + 2.5 * median(&mut loads)
        }
        Policy::CloudSim(Detector::Iqr) => {
            let mut loads = latest(30);
            loads.sort_unstable_by(f32::total_cmp);
            let quartile = |share: f32| loads[(share * (loads.len() + 1) as f32).round() as usize - 1];
            present + 1.5 * (quartile(0.75) - quartile(0.25))
        }
        Policy::CloudSim(Detector::Lr) => 1.2 * local_regression(&latest(10)).max(0.0),
        _ => present,
    }
}

fn median(values: &mut [f32]) -> f32 {
    values.sort_unstable_by(f32::total_cmp);
    f32::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// The next value on a line through `loads`, latest first, with tricube weights that fall with age.
fn local_regression(loads: &[f32]) -> f32 {
    let weight = |age: f32| (1.0 - (age / loads.len() as f32).powi(3)).powi(3);
    let mean = |of: &dyn Fn(f32, f32) -> f32| {
        let ages = (0..loads.len()).map(|age| age as f32);
        ages.clone().zip(loads).map(|(age, &load)| weight(age) * of(age, load)).sum::<f32>()
            / ages.map(weight).sum::<f32>()
    };
    let (mean_age, mean_load) = (mean(&|age, _| age), mean(&|_, load| load));
    let slope = mean(&|age, load| (age - mean_age) * load) / mean(&|age, _| (age - mean_age).powi(2));
    mean_load + slope * (-1.0 - mean_age)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statistic_of_a_ramp_matches_its_closed_form() {
        let ramp = (1..=30).map(|step| step as f32 / 100.0);
        let expected = [
            (Policy::Threshold(0.8), 0.3),
            (Policy::NSigma(3.0), 0.155 + 3.0 * (899.0f32 / 12.0).sqrt() / 100.0),
            (Policy::CloudSim(Detector::Mad), 0.3 + 2.5 * 0.075),
            (Policy::CloudSim(Detector::Iqr), 0.3 + 1.5 * 0.15),
            (Policy::CloudSim(Detector::Lr), 1.2 * 0.31),
        ];
        for (policy, expected) in expected {
            assert!((level(policy, ramp.clone()) - expected).abs() < 1e-5, "{policy}");
        }
    }
}
