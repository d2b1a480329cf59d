//! The flags that `plan` and `pilot` share: the cluster, the risk to accept, and where forecasts come from.

use std::path::{self, PathBuf};

use anyhow::Result;
use plimsoll_act::{Files, Request};
use plimsoll_core::units::Probability;
use plimsoll_data::Cluster;
use plimsoll_model::Kind;
use plimsoll_pilot::Forecasts;
use plimsoll_plan::Settings;

use crate::cli::input::{ClusterArg, ReadArgs, SeedArg};
use crate::cli::models::{ModelsFile, fit_before};
use crate::cli::planning::ceiling;

#[derive(clap::Args)]
pub(super) struct RequestArgs {
    #[command(flatten)]
    pub(super) cluster: ClusterArg,
    #[command(flatten)]
    pub(super) basis: BasisArgs,
}

#[derive(clap::Args)]
pub(super) struct BasisArgs {
    /// The ceiling on each host's risk of overflowing before the next plan, usually 15 minutes ahead
    #[arg(long, value_name = "P", default_value_t = Settings::default().risk, value_parser = ceiling)]
    risk: f32,
    /// Recent history, to use in place of the agents' or the pilot's
    #[arg(long, value_name = "TRACE")]
    trace: Option<PathBuf>,
    /// Models from `plimsoll fit` [default: fit them to --trace]
    #[arg(long, value_name = "FILE", requires = "trace")]
    models: Option<PathBuf>,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    pub(super) read: ReadArgs,
}

impl BasisArgs {
    pub(super) fn has_files(&self) -> bool {
        self.trace.is_some()
    }

    pub(super) fn load(&self, cluster: &Cluster) -> Result<Option<Forecasts>> {
        let Some(trace) = &self.trace else { return Ok(None) };
        let files =
            Files { trace: path::absolute(trace)?, models: self.models.as_ref().map(path::absolute).transpose()? };
        let trace = self.read.load(trace, Some(cluster))?;
        let zone = self.read.zone(Some(cluster));
        let models = match self.models.as_deref().map(ModelsFile::open).transpose()? {
            Some(file) => file.check(trace.grid().step_seconds(), &zone).map(|()| file.models)?,
            None => fit_before(
                &trace.clone().into_demand(cluster),
                trace.grid().len(),
                &zone,
                Kind::Default,
                self.seed.seed,
            ),
        };
        Ok(Some(Forecasts { files, trace, models }))
    }

    /// A request to drain nothing, with every switch enabled.
    pub(super) fn request<'a>(&self, loaded: Option<&'a Forecasts>) -> Request<'a> {
        Request {
            risk: Probability::saturating(self.risk),
            seed: self.seed.seed as u32,
            recorded: loaded.map(Forecasts::recorded),
            ..Request::default()
        }
    }
}
