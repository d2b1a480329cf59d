//! Runs a backtest: finds the start and the models, replays the policies, and writes the results.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use plimsoll_data::{AtomicFile, Cluster, Grid, Trace, printable, some_of};
use plimsoll_model::{Kind, Models};
use plimsoll_pages::backtest::figures::{blockers, energy, problems};
use plimsoll_pages::backtest::{BacktestReport, doubts};
use plimsoll_plan::{Replay, Score, Settings};

use super::policies::PolicyArgs;
use super::{between, figures};
use crate::cli::destination;
use crate::cli::input::{ClusterArg, Period, SeedArg, Time, TraceArgs};
use crate::cli::models::{ModelsFile, fit_before};
use crate::cli::output::{Format, FormatArg, progress};

/// Unless told otherwise, the replay starts after this many days.
const TRAINING_DAYS: usize = 11;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArg,
    /// Models from `plimsoll fit --until` [default: fit them on the samples before --from]
    #[arg(long, value_name = "FILE")]
    models: Option<PathBuf>,
    /// The first plan [default: where the models end, else after 11 days or two thirds of the history]
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Fit the models again this often, such as 7d
    #[arg(long, value_name = "DURATION")]
    refit: Option<Period>,
    /// How long a host takes to boot [default: each host's boot_minutes, else 10]
    #[arg(long, value_name = "N", value_parser = between(0.0, 1440.0))]
    boot_minutes: Option<f32>,
    /// How long a move takes; moves run one after another [default: what its memory needs at rules.migration_gbit]
    #[arg(long, value_name = "N", value_parser = between(0.0, 1440.0))]
    move_minutes: Option<f32>,
    /// Write each VM's first host and every move, as CSV: time,vm,host
    #[arg(long, value_name = "FILE")]
    placements: Option<PathBuf>,
    /// Write a page with charts, which also tries each policy at other settings
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    policies: PolicyArgs,
}

impl Args {
    pub(super) fn run(mut self) -> Result<()> {
        let create = |path: &Option<PathBuf>, other: &Option<PathBuf>| {
            let others =
                [Some(&*self.trace.trace), Some(&*self.cluster.cluster), self.models.as_deref(), other.as_deref()];
            path.as_deref().map(|path| destination::create(path, &others)).transpose()
        };
        let placements = create(&self.placements, &self.report)?;
        let page = create(&self.report, &None)?;
        let mut cluster = self.cluster.load()?;
        let zone = self.trace.zone(Some(&cluster));
        cluster.timezone = Some(zone.clone());
        if let Some(minutes) = self.boot_minutes {
            cluster.hosts.iter_mut().for_each(|host| host.boot_minutes = Some(minutes.into()));
        }
        let trace = self.trace.load_fine(Some(&cluster))?;
        let grid = trace.grid();
        let models = self.models.as_deref().map(ModelsFile::open).transpose()?;
        models.iter().try_for_each(|file| file.check(grid.step_seconds(), &zone))?;
        let models = models.map(|file| file.models);
        let from = self.from.map(|from| from.first_index(grid, &zone)).transpose()?;
        let from = start(grid, from, models.as_ref())?;
        if self.placements.is_some() {
            self.policies.policy.get_or_insert_with(|| Settings::default().policy.to_string());
        }
        let base = Settings {
            move_minutes: self.move_minutes.map(f64::from),
            seed: self.seed.seed as u32,
            ..Settings::default()
        };
        let job = Job {
            trace: &trace,
            cluster: &cluster,
            from,
            refit_steps: self.refit.map(|refit| refit.seconds().div_ceil(grid.step_seconds()) as usize),
            rows: self.policies.rows(&base, page.is_some()),
            seed: self.seed.seed,
            source: self.trace.title(),
        };
        job.run(models, self.format.format, placements, page)
    }
}

/// The index of the first plan, which the models must not have seen past.
fn start(grid: Grid, from: Option<usize>, models: Option<&Models>) -> Result<usize> {
    let training = (TRAINING_DAYS * grid.steps_a_day()).min(grid.len() * 2 / 3);
    let Some(until) = models.and_then(|models| models.until) else { return Ok(from.unwrap_or(training)) };
    let seen = grid.count_before(until);
    let from = from.unwrap_or(if seen == 0 || seen == grid.len() { training } else { seen });
    ensure!(
        seen <= from + 1,
        "the models were fitted on samples up to {until}, so they have seen what follows {0}; \
         run `plimsoll fit --until {0}`, or leave out --models",
        grid.time(from)
    );
    Ok(from)
}

/// What to replay.
struct Job<'a> {
    trace: &'a Trace,
    cluster: &'a Cluster,
    from: usize,
    refit_steps: Option<usize>,
    rows: Vec<Settings>,
    seed: u64,
    source: String,
}

impl Job<'_> {
    fn run(
        &self,
        models: Option<Models>,
        format: Format,
        placements: Option<AtomicFile>,
        page: Option<AtomicFile>,
    ) -> Result<()> {
        let replay = Replay::under(
            plimsoll_drivers::abilities(self.cluster),
            self.trace,
            self.cluster,
            self.from,
            self.rows[0].horizon_minutes,
        )?;
        // CSV and JSON hold only rows, so the sentences around them go to stderr.
        let say = |text: &str| match format {
            Format::Table => writeln!(crate::cli::output::stdout(), "{text}"),
            Format::Csv | Format::Json => writeln!(io::stderr(), "{}", text.trim()),
        };
        say(&format!("{}\n", replay.needs))?;
        let doubts = doubts(&replay, self.trace, self.cluster);
        doubts.iter().for_each(|doubt| tracing::warn!("{}", printable(doubt)));

        let mut settings = self.rows.clone();
        settings.extend(self.rows.iter().filter(|_| page.is_some()).flat_map(Settings::variations));
        let scores = self.replay(&replay, &settings, models)?;
        if let Some(mut file) = placements {
            figures::write_placements(&mut file, &scores[0], &replay.fleet, self.trace.grid())?;
            file.commit()?;
        }
        if let Some(mut file) = page {
            let report = BacktestReport {
                source: &self.source,
                cluster: self.cluster,
                grid: self.trace.grid(),
                replay: &replay,
                scores: &scores,
                rows: self.rows.len(),
                refitted: self.refit_steps.is_some(),
                doubts: &doubts,
            };
            file.write_all(report.page().as_bytes())?;
            file.commit()?;
        }
        figures::print(&scores[..self.rows.len()], format)?;
        say(&format!("\n{}", energy(&scores[0], self.cluster)))?;
        for sentence in blockers(&scores[0]).into_iter().chain(problems(&scores[0])) {
            say(&printable(&sentence))?;
        }
        Ok(())
    }

    fn replay(&self, replay: &Replay, settings: &[Settings], mut given: Option<Models>) -> Result<Vec<Score>> {
        let needs_models = settings.iter().any(|settings| settings.policy.needs_models());
        let kind = given.as_ref().map_or(Kind::Default, |models| models.kind);
        let trace = replay.demand_trace();
        if let Some(models) = given.as_ref().filter(|_| needs_models) {
            let missing = trace.vms().iter().filter(|vm| !models.vms.contains_key(&vm.id));
            let missing = missing.filter(|vm| vm.last_sample_by(self.from).is_some()).map(|vm| vm.name.as_str());
            if let Some(names) = some_of(missing) {
                tracing::warn!("with no model, these VMs are judged by their history alone: {}", printable(&names));
            }
        }
        let (mut bar, mut next_fit) = (None, Some(self.from));
        let scores = replay.run(settings, |at| {
            let is_due = needs_models && next_fit.is_some_and(|next| at >= next);
            let models = is_due.then(|| {
                (bar, next_fit) = (None, self.refit_steps.map(|steps| at + steps));
                given.take().unwrap_or_else(|| fit_before(trace, at, &self.cluster.zone(), kind, self.seed))
            });
            let bar = bar.get_or_insert_with(|| progress("Replaying", replay.scored.len()));
            bar.set_position((at - self.from) as u64);
            models
        });
        Ok(scores?)
    }
}
