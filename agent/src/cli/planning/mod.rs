//! `backtest`: what each policy would have done with a cluster's history.

mod backtest;
mod figures;
mod policies;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Replay a history, to see what consolidation would have saved and what it would have cost
    Backtest(Box<backtest::Args>),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Backtest(args) => args.run(),
        }
    }
}

/// Parses `--risk`.
pub(super) fn ceiling(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&risk| 0.0 < risk && risk < 1.0).ok_or("expected a number between 0 and 1, such as 0.05")
}

/// A parser of numbers from `least` to `most`.
fn between(least: f32, most: f32) -> impl Fn(&str) -> Result<f32, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| format!("expected a number from {least} to {most}"))
    }
}
