//! Gradient boosting for squared error: each small tree is fitted to what the earlier ones left unexplained.

use super::folds::Problem;

const TREES: usize = 30;
const DEPTH: u32 = 3;
const RATE: f64 = 0.2;
const BINS: usize = 64;
/// A leaf counts as having this many more rows with no error, which keeps a small one modest.
const PRIOR_ROWS: f64 = 1.0;

/// Trees are not kept: the test rows go down each one as it is grown.
struct Booster {
    /// Per column, the bin of each training row and then of each test row.
    bins: Vec<Vec<u8>>,
    /// Of the training rows.
    residuals: Vec<f64>,
    /// Of the test rows.
    predictions: Vec<f64>,
}

pub(super) fn predict(Problem { training, target, test }: &Problem) -> Vec<f64> {
    let binned = |(training, test): (&Vec<f64>, &Vec<f64>)| {
        let mut sorted = training.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let edges: Vec<_> = (1..BINS).map(|bin| sorted[bin * sorted.len() / BINS]).collect();
        training.iter().chain(test).map(|value| edges.partition_point(|edge| edge <= value) as u8).collect()
    };
    let bins = training.iter().zip(test).map(binned).collect();
    let mut booster = Booster { bins, residuals: target.clone(), predictions: vec![0.0; test[0].len()] };
    let rows: Vec<_> = (0..booster.bins[0].len()).collect();
    (0..TREES).for_each(|_| booster.grow(&rows, DEPTH));
    booster.predictions
}

impl Booster {
    /// Grows the part of a tree that these ascending `rows` reach.
    fn grow(&mut self, rows: &[usize], depth: u32) {
        let (training, test) = rows.split_at(rows.partition_point(|&row| row < self.residuals.len()));
        let sum: f64 = training.iter().map(|&row| self.residuals[row]).sum();
        if depth > 0
            && let Some((column, last_bin)) = self.best_split(training, sum)
        {
            let (low, high): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| self.bins[column][row] <= last_bin);
            self.grow(&low, depth - 1);
            self.grow(&high, depth - 1);
        } else {
            let leaf = RATE * sum / (training.len() as f64 + PRIOR_ROWS);
            training.iter().for_each(|&row| self.residuals[row] -= leaf);
            test.iter().for_each(|&row| self.predictions[row - self.residuals.len()] += leaf);
        }
    }

    /// The column, and the last bin of the lower side, that explain the most, if any explain more than no split.
    fn best_split(&self, rows: &[usize], sum: f64) -> Option<(usize, u8)> {
        let explained = |sum: f64, rows: usize| sum * sum / (rows as f64 + PRIOR_ROWS);
        let mut most = explained(sum, rows.len());
        let mut best = None;
        for (column, bins) in self.bins.iter().enumerate() {
            let mut sums = [0.0; BINS];
            let mut counts = [0; BINS];
            for &row in rows {
                sums[usize::from(bins[row])] += self.residuals[row];
                counts[usize::from(bins[row])] += 1;
            }
            let mut low_sum = 0.0;
            let mut low_rows = 0;
            for bin in (0..BINS).filter(|&bin| counts[bin] > 0) {
                low_sum += sums[bin];
                low_rows += counts[bin];
                let both = explained(low_sum, low_rows) + explained(sum - low_sum, rows.len() - low_rows);
                if low_rows < rows.len() && both > most {
                    most = both;
                    best = Some((column, bin as u8));
                }
            }
        }
        best
    }
}
