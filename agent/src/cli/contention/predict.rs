//! `contention predict`: a row for each sample, then its accuracy beside that of "the same as the last sample".

use anyhow::Result;
use plimsoll_model::contention::{Replay, reading};

use super::{ReadyTraceArgs, RegressorsArg, ready_cell};
use crate::cli::output::{FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    regressors: RegressorsArg,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    source: ReadyTraceArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (trace, cluster) = self.source.load_placed()?;
        let mut replay = Replay::new(&trace, cluster.as_ref(), &self.regressors.selection);
        let mut rows = Rows::stdout(self.output.format, &["time", "vm", "ready"])?;
        let mut score = Score::default();
        let mut last = vec![None; trace.vms().len()];
        for index in 0..trace.grid().len() {
            let time = trace.grid().time(index);
            for (position, (vm, &predicted)) in trace.vms().iter().zip(replay.predict(index)).enumerate() {
                let sample = reading(vm, index);
                if sample.usage().is_some() || sample.ready().is_some() {
                    let cell = ready_cell(predicted, self.output.format);
                    rows.push(&[time.into(), trace.label(position).into(), cell])?;
                }
                if let (Some(measured), Some(predicted), Some(last)) = (sample.ready(), predicted, last[position]) {
                    score.add([measured, predicted, last].map(|ready| ready.get().into()));
                }
                last[position] = sample.ready().or(last[position]);
            }
        }
        rows.finish()?;
        score.report();
        Ok(())
    }
}

#[derive(Default)]
struct Score {
    samples: u64,
    mean: f64,
    spread: f64,
    error: f64,
    last_sample_error: f64,
}

impl Score {
    fn add(&mut self, [measured, predicted, last]: [f64; 3]) {
        self.samples += 1;
        let gap = measured - self.mean;
        self.mean += gap / self.samples as f64;
        self.spread += gap * (measured - self.mean);
        self.error += (measured - predicted).powi(2);
        self.last_sample_error += (measured - last).powi(2);
    }

    fn report(&self) {
        if self.samples == 0 {
            tracing::warn!("CPU Ready is unavailable throughout: no host has enough consecutive samples of it");
        } else if self.spread > 0.0 {
            let [ours, simple] = [self.error, self.last_sample_error].map(|error| 1.0 - error / self.spread);
            tracing::info!(
                "R² is {ours:.3} over {} samples; repeating the last sample gives {simple:.3}",
                self.samples
            );
        }
    }
}
