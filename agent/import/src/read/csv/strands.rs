//! Notices when rows that would be taken as one VM's are several series side by side, told apart by a column that we
//! give no meaning to: two metrics, or two VMs of one name. Their average would be nobody's load.

use crate::read::{Part, quoted};

/// The first values of a column that are followed for each VM, and the first rows of each.
const STRANDS: usize = 16;
const ROWS: usize = 256;

/// One VM's rows that have the same text in the column.
struct Strand {
    text: Box<str>,
    times: Vec<u32>,
    sum: f64,
}

/// One column's strands, for each VM.
pub(super) struct Strands {
    header: String,
    vms: Vec<Vec<Strand>>,
}

impl Strands {
    pub(super) fn new(header: &str) -> Self {
        Self { header: header.into(), vms: Vec::new() }
    }

    pub(super) fn see(&mut self, vm: usize, text: &str, time: u32, usage: f64) {
        if usage.is_nan() || text.is_empty() {
            return;
        }
        self.vms.resize_with(self.vms.len().max(vm + 1), Vec::new);
        let strands = &mut self.vms[vm];
        let at = strands.iter().position(|strand| *strand.text == *text).unwrap_or(strands.len());
        if at == strands.len() && at < STRANDS {
            strands.push(Strand { text: text.into(), times: Vec::new(), sum: 0.0 });
        }
        if let Some(strand) = strands.get_mut(at).filter(|strand| strand.times.len() < ROWS) {
            strand.times.push(time);
            strand.sum += usage;
        }
    }

    /// Refuses two strands of a VM that run side by side, unless they tell the same story, as two scrapers do.
    pub(super) fn check(self, parts: &[Part]) -> Result<(), String> {
        for (mut strands, part) in self.vms.into_iter().zip(parts).filter(|(strands, _)| strands.len() > 1) {
            let means: Vec<f64> = strands.iter().map(|strand| strand.sum / strand.times.len() as f64).collect();
            for strand in &mut strands {
                strand.times.sort_unstable();
                strand.times.dedup();
            }
            let tolerance = if part.named_by_guess { 1e-6 } else { 0.05 };
            let mut pairs = (0..strands.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let differ = |a: usize, b: usize| (means[a] - means[b]).abs() > tolerance * means[a].max(means[b]);
            if let Some((a, b)) = pairs.find(|&(a, b)| differ(a, b) && are_side_by_side(&strands[a], &strands[b])) {
                return Err(format!(
                    "the rows of {} hold several series, told apart by the column {}, such as {} and {}; if these \
                     are VMs, name them in a column `vm` or give each an `id`, and otherwise keep only the rows of \
                     average CPU usage",
                    quoted(&part.name),
                    quoted(&self.header),
                    quoted(&strands[a].text),
                    quoted(&strands[b].text)
                ));
            }
        }
        Ok(())
    }
}

/// Whether each has nearly every sample of the time that they share. Strands that take turns, as a VM's hosts do, cannot.
fn are_side_by_side(a: &Strand, b: &Strand) -> bool {
    let both = [&a.times, &b.times];
    let mut distances: Vec<u32> =
        both.iter().flat_map(|times| times.windows(2)).map(|pair| pair[1] - pair[0]).collect();
    distances.sort_unstable();
    let Some(&step) = distances.get(distances.len() / 4) else { return false };
    let shared = a.times[0].max(b.times[0])..=a.times[a.times.len() - 1].min(b.times[b.times.len() - 1]);
    let steps = (shared.end().saturating_sub(*shared.start()) / step) as usize + 1;
    let least = (steps * 3).div_ceil(4).max(3).max(a.times.len().min(b.times.len()) / 2);
    both.iter().all(|times| times.iter().filter(|time| shared.contains(time)).count() >= least)
}
