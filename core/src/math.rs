//! The exponential that every part of core uses. It needs only `+`, `-` and `*`, which IEEE 754 fixes exactly, so a
//! Cortex-M4F and a vector unit give the same bits.

/// `e` to the power `x`, within 3 parts in 10 million. `x` is held within ±80, so the result is finite and positive.
#[inline(always)]
#[must_use]
pub const fn exp(x: f32) -> f32 {
    HalfExp::of(bound(x, -80.0, 80.0)).finish()
}

/// Adding 1.5 × 2²³ rounds to a whole number, and leaves that number in the low bits.
pub const ROUND: f32 = 12_582_912.0;

/// ln 2 in two parts, the first short enough that its product with a small whole number is exact.
pub const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);

/// The coefficients of the exponential's series, from the power 0.
pub const SERIES: [f32; 7] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0];

/// [`exp`] of an `x` that is already bounded, halfway through. A CPU overlaps the rounds of two short loops better than
/// those of a long one.
pub(crate) struct HalfExp {
    /// `x` less the nearest multiple of ln 2.
    pub(crate) rest: f32,
    /// The series from its fourth term on, over the cube of `rest`.
    pub(crate) tail: f32,
    /// That multiple, in the place of a float's exponent.
    pub(crate) power: u32,
}

impl HalfExp {
    #[inline(always)]
    pub(crate) const fn of(x: f32) -> Self {
        let shifted = x * core::f32::consts::LOG2_E + ROUND;
        let n = shifted - ROUND;
        let rest = x - n * LN_2.0 - n * LN_2.1;
        let tail = SERIES[3] + rest * (SERIES[4] + rest * (SERIES[5] + rest * SERIES[6]));
        Self { rest, tail, power: shifted.to_bits() << 23 }
    }

    #[inline(always)]
    pub(crate) const fn finish(self) -> f32 {
        let Self { rest, tail, power } = self;
        let series = SERIES[0] + rest * (SERIES[1] + rest * (SERIES[2] + rest * tail));
        f32::from_bits(series.to_bits().wrapping_add(power))
    }
}

/// `x` held between `low` and `high`. Unlike `f32::clamp` it cannot panic, and NaN becomes `high`.
#[inline(always)]
pub(crate) const fn bound(x: f32, low: f32, high: f32) -> f32 {
    let x = if x < high { x } else { high };
    if x > low { x } else { low }
}

pub(crate) fn logistic(logit: f32) -> f32 {
    1.0 / (1.0 + exp(-logit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_agrees_with_the_standard_library() {
        for x in (-80_000..=80_000).map(|i| i as f32 / 1000.0) {
            let error = f64::from(exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 3e-7, "exp({x}) is off by {error}");
        }
    }

    #[test]
    fn exp_is_finite_and_positive_for_any_input() {
        for x in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e30, -1e30] {
            assert!(exp(x).is_normal() && exp(x) > 0.0);
        }
    }
}
