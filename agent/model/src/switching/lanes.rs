//! Sixteen numbers that are worked on at once. The compiler turns each operation into vector instructions, and the
//! result does not depend on which.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

pub(super) const WIDTH: usize = 16;

/// Cuts `items` into [`WIDTH`] stretches, and lists the first item of each, then the second of each, and so on.
pub(super) fn interleave<T: Copy>(items: &[T]) -> Vec<T> {
    let length = items.len() / WIDTH;
    (0..length * WIDTH).map(|at| items[at % WIDTH * length + at / WIDTH]).collect()
}

/// The places at which `flags` are true. It has no branch, since a CPU cannot foresee a path.
pub(super) fn positions(flags: impl ExactSizeIterator<Item = bool>) -> Vec<usize> {
    let mut positions = vec![0; flags.len() + 1];
    let mut count = 0;
    for (at, flag) in flags.enumerate() {
        positions[count] = at;
        count += usize::from(flag);
    }
    positions.truncate(count);
    positions
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(super) struct Lanes(pub(super) [f32; WIDTH]);

impl From<f32> for Lanes {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self([value; WIDTH])
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Lanes>> $name<T> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.zip(other, f32::$method)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Lanes {
    pub(super) const ZERO: Self = Self([0.0; WIDTH]);

    #[inline(always)]
    fn zip(mut self, other: impl Into<Self>, operation: impl Fn(f32, f32) -> f32) -> Self {
        let other = other.into();
        for lane in 0..WIDTH {
            self.0[lane] = operation(self.0[lane], other.0[lane]);
        }
        self
    }

    /// 1 in the lanes that are above `other`, else 0.
    #[inline(always)]
    pub(super) fn above(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { 1.0 } else { 0.0 })
    }

    /// `value` in the lanes that hold `state`, else 0.
    #[inline(always)]
    pub(super) fn only(self, state: usize, value: Self) -> Self {
        self.zip(value, |lane, value| if lane == state as f32 { value } else { 0.0 })
    }

    /// In each lane, which holds one of `K` states, the value of that state.
    #[inline(always)]
    pub(super) fn pick<const K: usize>(self, of: impl Fn(usize) -> Self) -> Self {
        let mut picked = of(0);
        for state in 1..K {
            let other = of(state);
            for lane in 0..WIDTH {
                picked.0[lane] = if self.0[lane] == state as f32 { other.0[lane] } else { picked.0[lane] };
            }
        }
        picked
    }

    /// Lanes that hold small whole numbers, as integers. Adding 2²³ leaves each in the low bits, where `as` would not
    /// vectorise.
    #[inline(always)]
    pub(super) fn whole(self) -> [u32; WIDTH] {
        let mut numbers = [0; WIDTH];
        for (number, lane) in numbers.iter_mut().zip(self.0) {
            *number = (lane + 8_388_608.0).to_bits() & 0xFF;
        }
        numbers
    }

    /// The logarithm of positive normal numbers, within 0.00001.
    #[inline(always)]
    pub(super) fn ln(self) -> Self {
        self.zip(0.0, |x, _| {
            // x = m × 2^e with m between √½ and √2, and ln m = 2 atanh((m − 1) / (m + 1)).
            let e = (x.to_bits() as i32 - 0x3F35_04F3) >> 23;
            let m = f32::from_bits((x.to_bits() as i32 - (e << 23)) as u32);
            let t = (m - 1.0) / (m + 1.0);
            e as f32 * std::f32::consts::LN_2 + t * (2.0 + t * t * (2.0 / 3.0 + t * t * 0.4))
        })
    }

    /// Two uniform numbers for each word, strictly between 0 and 1.
    #[inline(always)]
    pub(super) fn uniforms(words: &[u32; WIDTH]) -> [Self; 2] {
        let mut low = Self::ZERO;
        let mut high = Self::ZERO;
        for (lane, word) in words.iter().enumerate() {
            low.0[lane] = (word & 0xFFFF) as i32 as f32;
            high.0[lane] = (word >> 16) as i32 as f32;
        }
        [(low + 0.5) * (1.0 / 65_536.0), (high + 0.5) * (1.0 / 65_536.0)]
    }

    /// `e` to the power of each lane, which is first held within `bound` of 0.
    #[inline(always)]
    pub(super) fn exp(self, bound: f32) -> Self {
        let held = self.zip(bound, |x, most| if x < most { x } else { most });
        held.zip(-bound, |x, least| plimsoll_core::math::exp(if x > least { x } else { least }))
    }

    pub(super) fn sum(&self) -> f64 {
        let quarter = |at: usize| (self.0[at] + self.0[at + 4]) + (self.0[at + 8] + self.0[at + 12]);
        (f64::from(quarter(0)) + f64::from(quarter(2))) + (f64::from(quarter(1)) + f64::from(quarter(3)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ln_agrees_with_the_standard_library() {
        for x in (-7000..7000).map(|i| (i as f32 / 100.0).exp()) {
            assert!((Lanes::from(x).ln().0[0] - x.ln()).abs() < 2e-5, "{x}");
        }
    }
}
