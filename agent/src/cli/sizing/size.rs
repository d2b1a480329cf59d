//! Runs `size`: reads the files, finds the models, sizes each case, and writes the results.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Error, Result};
use plimsoll_model::{Kind, Models};
use plimsoll_pages::sizing::{Scenario, SizeReport};
use plimsoll_pages::wording::listed;
use plimsoll_plan::Settings;
use plimsoll_plan::policy::{JointHistory, Risk};
use plimsoll_plan::sizing::{Case, Proposal, Request, WhatIf, size};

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
    /// Size only for a placement that never changes, with no pilot; this is quick
    #[arg(long)]
    fixed: bool,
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
        let cases = self.what_ifs.cases();
        let (changes, others) = cases.split_last().expect("the last case is all what-ifs together, if only none");
        let case = today.with(changes)?;
        warn(&case.doubts);

        let models = self.models(&today)?;
        let usual = if self.policy == Policy::Risk { Settings::under(Risk) } else { Settings::under(JointHistory) };
        let settings = Settings { seed: self.seed.seed as u32, ..usual };
        let bar = progress("Sizing", 0);
        let request = Request {
            limit_percent: self.unmet,
            margin: (self.margin / 100.0) as f32,
            pilot: (!self.fixed).then_some(&settings),
            models: models.as_ref(),
            progress: &|stage| bar.set_prefix(format!("Sizing: {stage}")),
        };
        let mut parts = Vec::new();
        for case in case.clusters() {
            let within = |error| {
                Error::msg(case.name().iter().fold(format!("{error}"), |why, name| format!("in {name}, {why}")))
            };
            let sizing = size(&case, request).map_err(within)?;
            let proposal = Proposal::new(&case, &sizing, request).map_err(within)?;
            parts.push((case, sizing, proposal, Vec::new()));
        }
        for changes in others {
            for (case, (.., scenarios)) in today.with(changes)?.clusters().iter().zip(&mut parts) {
                let result = size(case, request).map(|sizing| (sizing.clone(), sizing.saving(case)));
                scenarios.push(Scenario { name: name(changes), vms: case.cluster.vms.len(), result });
            }
        }
        for (case, sizing, proposal, scenarios) in &mut parts {
            let result = Ok((sizing.clone(), proposal.saving));
            scenarios.push(Scenario { name: name(changes), vms: case.cluster.vms.len(), result });
        }
        bar.finish_and_clear();

        let source = &self.input.trace.trace;
        let source = &source.file_name().unwrap_or(source.as_os_str()).to_string_lossy();
        let assuming = || (!changes.is_empty()).then(|| name(changes));
        let reports = Vec::from_iter(parts.iter().map(|(case, sizing, proposal, scenarios)| SizeReport {
            source,
            assuming: assuming(),
            case,
            request,
            sizing,
            proposal,
            scenarios,
        }));
        let proposals = reports.iter().map(|report| report.proposal);
        if let Some(mut file) = page {
            file.write_all(plimsoll_pages::sizing::page(&reports).as_bytes())?;
            file.commit()?;
        }
        if let Some(mut file) = cluster {
            file.write_all(case.written(proposals.clone()).to_toml()?.as_bytes())?;
            file.commit()?;
        }
        if let Some(mut file) = moves {
            results::write_moves(&mut file, proposals.flat_map(|proposal| &proposal.moves))?;
            file.commit()?;
        }
        Ok(results::print(&reports, self.format.format)?)
    }

    fn models(&self, case: &Case) -> Result<Option<Models>> {
        if self.fixed || self.policy == Policy::History {
            return Ok(None);
        }
        let (zone, earlier) = (case.cluster.zone(), case.periods().0);
        if let Some(path) = &self.models {
            let file = ModelsFile::open(path)?;
            file.check(case.grid.step_seconds(), &zone)?;
            file.warn_if_seen(case.grid.time(earlier.end));
            return Ok(Some(file.models));
        }
        Ok(Some(fit_before(&case.trace()?, earlier.end, &zone, Kind::Default, self.seed.seed)))
    }
}

fn name(changes: &[WhatIf]) -> String {
    let names: Vec<String> = changes.iter().map(ToString::to_string).collect();
    if names.is_empty() { "as it is".into() } else { listed(&names, usize::MAX) }
}
