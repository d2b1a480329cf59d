//! Runs `size`: reads the files, finds the models, sizes each case, and writes the results.

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use plimsoll_model::{Kind, Models};
use plimsoll_pages::sizing::SizeReport;
use plimsoll_plan::Settings;
use plimsoll_plan::policy::{JointHistory, Risk};
use plimsoll_plan::sizing::{Case, Piloting, Request, Study};

use super::what_if::{WhatIfArgs, percentage};
use super::{CaseArgs, results, warn};
use crate::cli::destination;
use crate::cli::input::SeedArg;
use crate::cli::models::{ModelsFile, fit_before};
use crate::cli::output::{FormatArg, progress};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Policy {
    Risk,
    History,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Do not look for the pilot's figure, which can take a minute
    #[arg(long)]
    fixed: bool,
    /// Propose the hosts that are enough with the pilot moving VMs, and not those of a placement that never changes
    #[arg(long, conflicts_with = "fixed")]
    with_pilot: bool,
    /// The most CPU demand that may find no core
    #[arg(long, value_name = "PERCENT", default_value = "0.05%", value_parser = |text: &str| percentage(text, 50.0))]
    unmet: f64,
    /// A fixed placement must keep that limit with every VM this much busier
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = |text: &str| percentage(text, 100.0))]
    margin: f64,
    /// The pilot's policy; `history` needs no models
    #[arg(long, value_name = "NAME", default_value = "risk", value_enum, ignore_case = true)]
    policy: Policy,
    /// Models from `plimsoll fit` [default: fit them on the earlier days]
    #[arg(long, value_name = "FILE")]
    models: Option<PathBuf>,
    /// Write a page with the answer and its evidence, which prints on A4
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write a cluster file with the hosts that are needed, and each VM on one of them
    #[arg(long, value_name = "FILE")]
    write_cluster: Option<PathBuf>,
    /// Write the moves that get there, in order, as CSV: vm,id,from,to,stopped
    #[arg(long, value_name = "FILE")]
    moves: Option<PathBuf>,
    /// Size these clusters of the file as one, such as east,west
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    merge: Vec<String>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    input: CaseArgs,
    #[command(flatten)]
    what_ifs: WhatIfArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let outputs = [&self.report, &self.write_cluster, &self.moves].map(Option::as_deref);
        let create = |at: usize| {
            let inputs = [
                Some(&*self.input.trace.trace),
                Some(&*self.input.cluster.cluster),
                self.input.sight.survey.as_deref(),
                self.models.as_deref(),
            ];
            outputs[at].map(|path| destination::create(path, &[&inputs, &outputs[..at]].concat())).transpose()
        };
        let (page, cluster, moves) = (create(0)?, create(1)?, create(2)?);
        let today = self.input.load(&self.merge)?;
        let variants = self.what_ifs.variants()?;
        let given = self.given_models(&today)?;
        let fitted = LazyLock::new(|| given.or_else(|| self.fit(&today)));
        let models = || (*fitted).clone();
        let usual = if self.policy == Policy::Risk { Settings::under(Risk) } else { Settings::under(JointHistory) };
        let settings = Settings { seed: self.seed.seed as u32, ..usual };
        let bar = progress("Sizing", 0);
        let request = Request {
            limit_percent: self.unmet,
            margin: (self.margin / 100.0) as f32,
            pilot: (!self.fixed).then_some(Piloting {
                settings: &settings,
                models: &models,
                is_proposed: self.with_pilot,
            }),
            progress: &|stage| bar.set_prefix(format!("Sizing: {stage}")),
        };
        let study = Study::new(&today, &variants, request);
        bar.finish_and_clear();
        let study = study.inspect_err(|_| warn(&today.doubts))?;
        warn(study.doubts());

        let source = self.input.trace.title();
        let reports = SizeReport::all(&source, &study, request);
        if let Some(mut file) = page {
            file.write_all(plimsoll_pages::sizing::page(&reports).as_bytes())?;
            file.commit()?;
        }
        if let Some(mut file) = cluster {
            file.write_all(study.written().to_toml()?.as_bytes())?;
            file.commit()?;
        }
        if let Some(mut file) = moves {
            results::write_moves(&mut file, reports.iter().flat_map(|report| &report.proposal.moves))?;
            file.commit()?;
        }
        Ok(results::print(&reports, self.format.format)?)
    }

    fn given_models(&self, case: &Case) -> Result<Option<Models>> {
        let Some(path) = self.models.as_ref().filter(|_| !self.fixed && self.policy == Policy::Risk) else {
            return Ok(None);
        };
        let file = ModelsFile::open(path)?;
        file.check(case.grid.step_seconds(), &case.cluster.zone())?;
        file.warn_if_seen(case.grid.time(case.periods().0.end));
        Ok(Some(file.models))
    }

    /// On the earlier days, if the policy needs models.
    fn fit(&self, case: &Case) -> Option<Models> {
        let trace = case.trace().ok().filter(|_| self.policy == Policy::Risk)?;
        Some(fit_before(&trace, case.periods().0.end, &case.cluster.zone(), Kind::Default, self.seed.seed))
    }
}
