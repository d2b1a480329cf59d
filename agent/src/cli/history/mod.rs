//! `plimsoll import`: from the history that operators have to a trace. `prometheus` holds the flags for a server,
//! `live` reads a cluster, and `summary` is what is printed at the end.

mod import;
mod live;
mod prometheus;
mod summary;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Turn the history that you have, in files or in Prometheus, into a trace
    Import(Box<import::Args>),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Import(args) => args.run(),
        }
    }
}
