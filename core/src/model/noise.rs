//! The two noise distributions: densities for the filter, and quantile tables for the sampler and forecasts.

use serde::{Deserialize, Serialize};

use crate::math::exp;

/// The distribution of the noise, before scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Noise {
    /// The standard normal.
    Normal,
    /// Student's t with 3 degrees of freedom.
    Heavy,
}

/// Heavy-tailed noise counts no error in `y` as smaller than this. Without it, a state that only ever repeats one value
/// would shrink its scale without end.
const RESOLUTION: f32 = 0.001;

/// Entry `i` of a table is the quantile at `(i + ½) / QUANTILES`.
pub(crate) const QUANTILES: usize = 1024;

static NORMAL: [f32; QUANTILES] = Noise::Normal.tabulate();
static HEAVY: [f32; QUANTILES] = Noise::Heavy.tabulate();

impl Noise {
    /// The square of `error` in units of the scale, whose inverse is `precision`.
    pub(crate) fn square(self, error: f32, precision: f32) -> f32 {
        let least = if self == Self::Heavy { RESOLUTION } else { 0.0 };
        (error * error + least * least) * precision * precision
    }

    /// The density at the point whose square is `square`.
    pub(crate) const fn density(self, square: f32) -> f32 {
        match self {
            Self::Normal => 0.398_942_3 * exp(-0.5 * square),
            Self::Heavy => {
                let base = 3.0 / (3.0 + square);
                0.367_552_6 * base * base
            }
        }
    }

    pub(crate) fn quantiles(self) -> &'static [f32; QUANTILES] {
        match self {
            Self::Normal => &NORMAL,
            Self::Heavy => &HEAVY,
        }
    }

    /// The probability of a draw below `z`, interpolated in the table.
    pub(crate) fn below(self, z: f32) -> f32 {
        let table = self.quantiles();
        let next = table.partition_point(|&quantile| quantile < z);
        match (table.get(next.wrapping_sub(1)), table.get(next)) {
            (Some(low), Some(high)) => (next as f32 - 0.5 + (z - low) / (high - low)) / QUANTILES as f32,
            (None, _) => 0.0,
            (_, None) => 1.0,
        }
    }

    const fn slope(self, z: f64) -> f64 {
        1.0 / self.density((z * z) as f32) as f64
    }

    /// Solves `dz/dp = 1 / density(z)` outward from the median by Runge-Kutta, at compile time.
    const fn tabulate(self) -> [f32; QUANTILES] {
        let mut table = [0.0; QUANTILES];
        let mut z = 0.0_f64;
        let mut i = QUANTILES / 2;
        while i < QUANTILES {
            let mut parts = if i + 16 < QUANTILES { 1 } else { 32 };
            let h = if i == QUANTILES / 2 { 0.5 } else { 1.0 } / (QUANTILES * parts) as f64;
            while parts > 0 {
                let k1 = h * self.slope(z);
                let k2 = h * self.slope(z + k1 / 2.0);
                let k3 = h * self.slope(z + k2 / 2.0);
                let k4 = h * self.slope(z + k3);
                z += (k1 + 2.0 * k2 + 2.0 * k3 + k4) / 6.0;
                parts -= 1;
            }
            table[i] = z as f32;
            table[QUANTILES - 1 - i] = -z as f32;
            i += 1;
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_invert_the_closed_form_distributions() {
        for i in 0..QUANTILES {
            let wanted = (i as f64 + 0.5) / QUANTILES as f64;
            let normal = 0.5 * libm::erfc(-f64::from(NORMAL[i]) / 2.0_f64.sqrt());
            let t = f64::from(HEAVY[i]) / 3.0_f64.sqrt();
            let heavy = 0.5 + (t / (1.0 + t * t) + t.atan()) / core::f64::consts::PI;
            assert!((normal - wanted).abs() < 1e-6 && (heavy - wanted).abs() < 1e-6, "entry {i}");
        }
    }

    #[test]
    fn below_matches_printed_tables() {
        assert!((Noise::Normal.below(1.644_854) - 0.95).abs() < 1e-4);
        assert!((Noise::Heavy.below(2.353_363) - 0.95).abs() < 1e-4);
        assert_eq!((Noise::Normal.below(-9.0), Noise::Normal.below(9.0)), (0.0, 1.0));
    }
}
