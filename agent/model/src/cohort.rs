//! Finds VMs that burst together, from the samples at which their loads rose.

use std::cmp::Reverse;

use plimsoll_core::sampler::Cohort;

/// A rise is at least this many cores, and at least [`RISE_SHARE`] of the VM's largest.
const RISE_CORES: f32 = 0.1;
const RISE_SHARE: f32 = 0.25;
/// Fewer joint rises than this may be chance.
const LEAST_JOINT: u32 = 3;
const LEAST_CORRELATION: f32 = 0.2;
/// Bounds the work on a large fleet. VMs with the largest rises are tried first, and matter most.
const MOST_LEADERS: usize = 400;

struct Rises {
    at: Vec<u64>,
    count: f32,
    millicores: u64,
}

impl Rises {
    fn new(loads: &[f32]) -> Self {
        let changes = || loads.windows(2).map(|pair| pair[1] - pair[0]);
        let least = RISE_CORES.max(RISE_SHARE * changes().fold(0.0, f32::max));
        let mut rises = Self { at: vec![0; loads.len().div_ceil(64)], count: 0.0, millicores: 0 };
        for (index, change) in changes().enumerate().filter(|(_, change)| *change >= least) {
            rises.at[index / 64] |= 1 << (index % 64);
            rises.count += 1.0;
            rises.millicores += (change * 1000.0) as u64;
        }
        rises
    }

    /// The correlation of the two series of rises. It estimates the share of paths to draw in common.
    fn correlation(&self, other: &Self, samples: f32) -> f32 {
        let joint: u32 = self.at.iter().zip(&other.at).map(|(a, b)| (a & b).count_ones()).sum();
        let spread = |count: f32| count * (1.0 - count / samples);
        let excess = joint as f32 - self.count * other.count / samples;
        if joint < LEAST_JOINT { 0.0 } else { excess / (spread(self.count) * spread(other.count)).sqrt() }
    }
}

/// The cohort of each VM, given their loads over the same samples (NaN where missing).
///
/// The VM with the largest rises leads a cohort of those that rise with it; then the next that is still alone does.
pub fn cohorts(loads: &[&[f32]]) -> Vec<Cohort> {
    let samples = loads.iter().map(|loads| loads.len()).max().unwrap_or(0) as f32;
    let rises: Vec<Rises> = loads.iter().map(|loads| Rises::new(loads)).collect();
    let mut alone: Vec<usize> = (0..loads.len()).filter(|&vm| rises[vm].count >= LEAST_JOINT as f32).collect();
    alone.sort_by_key(|&vm| Reverse(rises[vm].millicores));
    let mut cohorts = vec![Cohort::NONE; loads.len()];
    for id in 1..=MOST_LEADERS as u32 {
        if alone.is_empty() {
            break;
        }
        let leader = alone.remove(0);
        alone.retain(|&vm| {
            let strength = rises[leader].correlation(&rises[vm], samples);
            if strength >= LEAST_CORRELATION {
                cohorts[vm] = Cohort::new(id, strength);
                cohorts[leader] = Cohort::new(id, strength.max(cohorts[leader].strength()));
            }
            cohorts[vm] == Cohort::NONE
        });
    }
    cohorts
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::mcmc::Random;

    #[test]
    fn only_vms_that_rise_together_share_a_cohort() {
        let random = &mut Random::seed_from_u64(1);
        let mut bursts = || (0..3000).map(|_| if random.random_bool(0.02) { 2.0 } else { 0.1 }).collect::<Vec<f32>>();
        let job = bursts();
        let other = bursts();
        let third = bursts();
        let halved: Vec<f32> = job.iter().map(|load| load / 2.0).collect();
        let found = cohorts(&[&other, &job, &[f32::NAN; 3000], &halved, &third]);
        assert_eq!([found[0], found[2], found[4]], [Cohort::NONE; 3]);
        assert_eq!(found[1], found[3]);
        assert!(found[1].strength() > 0.99);
    }
}
