//! CloudSim's policies (Beloglazov and Buyya, 2012), which move the guest with the least memory first. With `u` a
//! host's recent loads as shares of its cores, it is overloaded when:
//!
//! ```text
//! MAD  u_now + 2.5 × median absolute deviation of the last 30 > 1
//! IQR  u_now + 1.5 × their interquartile range > 1
//! LR   1.2 × the next value by local regression on the last 10 > 1
//! ```

use super::{Algorithm, Builder, Fit, Order, Policy, Scenarios, Scorer};

/// CloudSim, by its way to detect an overload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloudSim {
    /// The median absolute deviation.
    Mad,
    /// The interquartile range.
    Iqr,
    /// Local regression.
    Lr,
}

impl Policy for CloudSim {
    fn name(&self) -> &'static str {
        match self {
            Self::Mad => "CloudSim MAD",
            Self::Iqr => "CloudSim IQR",
            Self::Lr => "CloudSim LR",
        }
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Recent]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        builder.statistic(|loads| self.level(loads))
    }

    fn algorithm(&self) -> Algorithm {
        Algorithm::Classic { order: Order::LeastMemory, fit: Fit::Best, merges_all: true }
    }
}

impl CloudSim {
    /// `loads` are at least 30, oldest first.
    fn level(self, loads: &[f32]) -> f32 {
        let mut latest: Vec<f32> = loads.iter().rev().take(30).copied().collect();
        let present = latest[0];
        match self {
            Self::Mad => {
                let middle = median(&mut latest);
                latest.iter_mut().for_each(|load| *load = (*load - middle).abs());
                present + 2.5 * median(&mut latest)
            }
            Self::Iqr => {
                latest.sort_unstable_by(f32::total_cmp);
                let quartile = |share: f32| latest[(share * (latest.len() + 1) as f32).round() as usize - 1];
                present + 1.5 * (quartile(0.75) - quartile(0.25))
            }
            Self::Lr => 1.2 * local_regression(&latest[..10]).max(0.0),
        }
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
    let mean_age = mean(&|age, _| age);
    let mean_load = mean(&|_, load| load);
    let slope = mean(&|age, load| (age - mean_age) * load) / mean(&|age, _| (age - mean_age).powi(2));
    mean_load + slope * (-1.0 - mean_age)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::NSigma;

    #[test]
    fn each_statistic_of_a_ramp_matches_its_closed_form() {
        let ramp: Vec<f32> = (1..=30).map(|step| step as f32 / 100.0).collect();
        for (level, expected) in [
            (NSigma(3.0).level(&ramp), 0.155 + 3.0 * (899.0f32 / 12.0).sqrt() / 100.0),
            (CloudSim::Mad.level(&ramp), 0.3 + 2.5 * 0.075),
            (CloudSim::Iqr.level(&ramp), 0.3 + 1.5 * 0.15),
            (CloudSim::Lr.level(&ramp), 1.2 * 0.31),
        ] {
            assert!((level - expected).abs() < 1e-5, "{level} for {expected}");
        }
    }
}
