//! `contention select`: runs the paper's three steps, prints a table for each, and saves the linear choice.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll_core::contention::Regressor;
use plimsoll_data::{AtomicFile, printable};
use plimsoll_model::contention::Samples;
use plimsoll_model::contention::select::{
    Attempt, Choice, Correlation, Regression, Rule, Score, Search, SearchError, choose, correlate,
};

use super::ReadyTraceArgs;
use crate::cli::destination;
use crate::cli::output::{Cell, Format, FormatArg, progress};
use crate::cli::titled::{print, yes_or_no};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Save the best linear choice that the agent and firmware can measure, for --regressors
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Step 1: the least correlation with Ready, of either sign
    #[arg(long, value_name = "R", default_value_t = 0.4, value_parser = fraction)]
    min_correlation: f64,
    /// Step 1: candidates to leave out, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Step 2: the most pairs of 5-hour windows to train and test on
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1000))]
    folds: u16,
    /// Step 3: the R² that a regressor must add
    #[arg(long, value_name = "R2", default_value_t = 0.005, value_parser = fraction)]
    min_improvement: f64,
    /// Step 3: the R² to give up for a quicker or simpler model
    #[arg(long, value_name = "R2", default_value_t = 0.03, value_parser = fraction)]
    tolerance: f64,
    /// Print only this table [default: all but subsets; choice in CSV and JSON]
    #[arg(long, value_enum, value_name = "TABLE")]
    show: Option<Table>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    source: ReadyTraceArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Table {
    /// Step 1: each candidate against Ready
    Correlations,
    /// Step 2: every model on every subset
    Subsets,
    /// Step 2: each model on its best subset
    Models,
    /// Step 3: the choice, beside the built-in sets and the last sample
    Choice,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("expected a number between 0 and 1")
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let inputs = [Some(self.source.trace.trace.as_path()), self.source.cluster.cluster.as_deref()];
        let file = self.output.as_deref().map(|path| destination::create(path, &inputs)).transpose()?;
        let (trace, cluster) = self.source.load_placed()?;
        let samples = Samples::gather(&trace, cluster.as_ref());
        drop(trace);
        let tables = Tables { samples: &samples, format: self.format.format };

        let correlations = correlate(&samples);
        let survivors = self.survivors(&samples, &correlations)?;
        if self.shows(Table::Correlations) {
            tables.correlations(&correlations, &survivors)?;
        }
        if self.show == Some(Table::Correlations) && file.is_none() {
            return Ok(());
        }

        let search = Search::new(&samples, &survivors, self.folds.into()).map_err(|error| match error {
            SearchError::NoCandidates => anyhow!("{error}; lower --min-correlation, or give a longer trace"),
            SearchError::TooMany(_) => {
                anyhow!("{error}; raise --min-correlation or --exclude some: {}", tables.names(&survivors))
            }
            SearchError::TooShort => error.into(),
        })?;
        let attempts = run_with_progress(&search);
        let rule = Rule { least_improvement: self.min_improvement, tolerance: self.tolerance };
        let choice = choose(&attempts, &samples.candidates, rule).context("no model could be fitted")?;

        // Saved before the tables are printed, so that a reader who leaves early does not lose it.
        let saved = file.map(|file| save(file, &choice)).transpose();
        if self.show == Some(Table::Subsets) {
            tables.attempts("Step 2: every model on every subset", &attempts)?;
        }
        if self.shows(Table::Models) {
            tables.attempts("Step 2: each model on its best subset", choice.by_model.iter().copied())?;
        }
        if self.shows(Table::Choice) {
            tables.choice(&choice, &search)?;
        }
        saved?;
        match &self.output {
            Some(path) => tracing::info!("saved the linear choice; use it with --regressors {}", path.display()),
            None if choice.deployable.is_some() => tracing::info!("add -o FILE to save the linear choice"),
            None => {}
        }
        Ok(())
    }

    fn shows(&self, table: Table) -> bool {
        self.show.map_or(self.format.format == Format::Table || table == Table::Choice, |shown| shown == table)
    }

    fn survivors(&self, samples: &Samples, correlations: &[Option<Correlation>]) -> Result<Vec<usize>> {
        let names: Vec<_> = samples.candidates.iter().map(|candidate| candidate.name.as_str()).collect();
        let same = |given: &str, name: &str| given.trim().eq_ignore_ascii_case(name);
        for given in &self.exclude {
            let known = names.iter().any(|name| same(given, name));
            ensure!(known, "--exclude {given:?} is not a candidate; there are {}", printable(&names.join(", ")));
        }
        let kept = |at: usize| !self.exclude.iter().any(|given| same(given, names[at]));
        let passes = |at: usize| correlations[at].is_some_and(|found| found.passes(self.min_correlation));
        Ok((0..names.len()).filter(|&at| kept(at) && passes(at)).collect())
    }
}

fn save(mut file: AtomicFile, choice: &Choice) -> Result<()> {
    let (_, selection) = choice
        .deployable
        .as_ref()
        .context("nothing was saved: no regressor that the agent can measure passed step 1")?;
    selection.write(&mut file)?;
    Ok(file.commit()?)
}

/// A bar on a terminal, and a line per quarter in a log.
fn run_with_progress(search: &Search) -> Vec<Attempt> {
    let total = search.subsets();
    tracing::info!("trying {total} subsets with {} models on {} folds", Regression::ALL.len(), search.folds());
    let bar = progress("subsets", total);
    let done = AtomicUsize::new(0);
    search.run(|| {
        bar.inc(1);
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        if bar.is_hidden() && done.is_multiple_of(total.div_ceil(4)) {
            tracing::info!("{done} of {total} subsets");
        }
    })
}

struct Tables<'a> {
    samples: &'a Samples,
    format: Format,
}

impl Tables<'_> {
    fn names(&self, subset: &[usize]) -> String {
        let names: Vec<_> = subset.iter().map(|&at| self.samples.candidates[at].name.as_str()).collect();
        printable(&names.join(" + ")).to_string()
    }

    fn correlations(&self, correlations: &[Option<Correlation>], survivors: &[usize]) -> io::Result<()> {
        let rows = self.samples.candidates.iter().zip(correlations).enumerate().map(|(at, (candidate, found))| {
            let numbers =
                found.map(|found| [found.pearson.value, found.pearson.p, found.spearman.value, found.spearman.p]);
            let [r, r_p, rho, rho_p] = numbers.unwrap_or([f64::NAN; 4]).map(|number| Cell::number(number, 4));
            [(&candidate.name).into(), r, r_p, rho, rho_p, yes_or_no(survivors.contains(&at))]
        });
        let headers = ["candidate", "pearson", "pearson_p", "spearman", "spearman_p", "kept"];
        print(self.format, "Step 1: correlation with Ready", headers, rows)
    }

    fn attempts<'t>(&self, title: &str, attempts: impl IntoIterator<Item = &'t Attempt>) -> io::Result<()> {
        let rows = attempts.into_iter().map(|attempt| {
            let [r2, spread] = scores(attempt.score);
            let time = Cell::number(attempt.run_time.as_secs_f64() * 1e3, 3);
            [attempt.model.name().into(), r2, spread, time, self.names(&attempt.subset).into()]
        });
        print(self.format, title, ["model", "r2", "r2_sd", "run_ms", "regressors"], rows)
    }

    fn choice(&self, choice: &Choice, search: &Search) -> io::Result<()> {
        let (default, paper) = (search.linear(Regressor::DEFAULT), search.linear(Regressor::PAPER));
        let attempts = [
            ("chosen", Some(choice.overall)),
            ("chosen for the agent", choice.deployable.as_ref().map(|(attempt, _)| *attempt)),
            ("default", default.as_ref()),
            ("paper", paper.as_ref()),
        ];
        let row = |role: &'static str, model: &'static str, score, subset: &[usize]| {
            let [r2, spread] = scores(score);
            [role.into(), model.into(), r2, spread, self.names(subset).into()]
        };
        let rows = attempts.into_iter().filter_map(|(role, attempt)| {
            attempt.map(|attempt| row(role, attempt.model.name(), attempt.score, &attempt.subset))
        });
        let baseline = row("last sample", "none", search.last_sample(), &[Regressor::ReadyLag1 as usize]);
        let headers = ["predictor", "model", "r2", "r2_sd", "regressors"];
        print(self.format, "Step 3: the choice", headers, rows.chain([baseline]))
    }
}

fn scores(score: Score) -> [Cell<'static>; 2] {
    [score.r2, score.spread].map(|number| Cell::number(number, 3))
}
