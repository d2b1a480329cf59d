//! Episodes of contention: runs of consecutive samples with Ready above a threshold (the paper's section II-B).

use std::ops::Range;

/// One run of high Ready.
#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    /// Its samples.
    pub indices: Range<usize>,
    /// Its highest Ready.
    pub peak: f32,
    /// Whether a measured sample lies on both sides. If not, the episode may have been longer.
    pub complete: bool,
}

/// The runs strictly above `threshold` in one VM's Ready. A missing sample, which is NaN, ends a run.
pub fn episodes(ready: &[f32], threshold: f32) -> Vec<Episode> {
    let measured = |index: Option<usize>| index.and_then(|index| ready.get(index)).is_some_and(|ready| !ready.is_nan());
    let mut found = Vec::new();
    let mut start = 0;
    for run in ready.chunk_by(|&a, &b| (a > threshold) == (b > threshold)) {
        let end = start + run.len();
        if run[0] > threshold {
            let complete = measured(start.checked_sub(1)) && measured(Some(end));
            found.push(Episode { indices: start..end, peak: run.iter().copied().fold(0.0, f32::max), complete });
        }
        start = end;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_the_threshold_a_gap_or_the_edge() {
        let ready = [11.0, 10.0, 12.0, 30.0, 2.0, 15.0, f32::NAN, 16.0, 1.0, 20.0];
        let found: Vec<_> =
            episodes(&ready, 10.0).into_iter().map(|run| (run.indices, run.peak, run.complete)).collect();
        let expected =
            [(0..1, 11.0, false), (2..4, 30.0, true), (5..6, 15.0, false), (7..8, 16.0, false), (9..10, 20.0, false)];
        assert_eq!(found, expected);
    }
}
