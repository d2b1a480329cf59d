//! The commands that make and use load models: `demo`, `fit`, `evaluate`, `forecast`, `states` and `simulate`.

mod demo;
mod evaluate;
mod file;
mod fit;
mod forecast;
mod recent;
mod report;
mod simulate;
mod states;

pub(crate) use file::ModelsFile;
pub(crate) use recent::fit_before;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Try Plimsoll on a simulated office fleet
    Demo(demo::Args),
    /// Learn each VM's model from its history
    Fit(fit::Args),
    /// Score the models against simple rules, on the later part of a history
    Evaluate(evaluate::Args),
    /// Forecast each VM's load up to two hours ahead
    Forecast(forecast::Args),
    /// Show the hidden states behind one VM's load
    States(states::Args),
    /// Draw a trace from models, or from the built-in office fleet
    Simulate(simulate::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Fit(args) => args.run(),
            Self::Evaluate(args) => args.run(),
            Self::Forecast(args) => args.run(),
            Self::States(args) => args.run(),
            Self::Simulate(args) => args.run(),
        }
    }
}
