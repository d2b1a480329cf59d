//! The consolidation experiment of Hammer et al. (section 5.2), run on the product's planner and printed beside their
//! Table 2. The paper gives neither its users' parameters nor its function from load to cores: `office` states ours,
//! and a VM needs its load rounded up to whole cores.

mod office;
mod published;

use clap::Parser;
use jiff::tz::TimeZone;
use plimsoll_core::filter::Filter;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Grid, Trace, Vm};
use plimsoll_model::{Fitted, Kind, Models, Outcome};
use plimsoll_plan::policy::{Fit, Order, Paper, PresentLoad};
use plimsoll_plan::{Fleet, Observer, Outlook, Picture, PowerState, Settings, Snapshot, Status, plan};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use rayon::prelude::*;

const VMS: usize = 60;
const CORES: f32 = 10.0;
const UPDATES: usize = 96;
/// The samples from one update to the next.
const EVERY: usize = 3;
const EXCEEDANCE: f64 = 0.1;
/// The halvings in the search for each limit.
const HALVINGS: usize = 8;

#[derive(Parser)]
struct Args {
    /// The days to simulate
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(2..=200))]
    runs: u32,
    /// Place by best fit in place of first fit, in strategies 2 to 5
    #[arg(long)]
    best_fit: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// One simulated day.
struct Day {
    trace: Trace,
    /// The hidden state, by VM and sample.
    active: Vec<Vec<bool>>,
}

struct Experiment {
    fleet: Fleet,
    start: Status,
    models: Models,
    days: Vec<Day>,
}

/// A day's mean hosts, moves and active moves for each update, and share of host samples above capacity.
type Figures = [f64; 4];

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let experiment = Experiment::new(&args)?;
    let mut rows = Vec::new();
    for (name, rounded) in [("1", false), ("1, in whole cores", true)] {
        let at = |share| Settings::under(PresentLoad(share));
        let tuned = experiment.tune(&experiment.outlooks(&at(1.0), rounded)?, 2.0, at);
        rows.push(row(name.to_owned(), 0, tuned, (!rounded).then_some(published::STRATEGY_1)));
    }
    let fit = if args.best_fit { Fit::Best } else { Fit::First };
    for k in 1..=6 {
        let at = |order, risk| Settings { risk, horizon_minutes: 5 * k, ..Settings::under(Paper(order, fit)) };
        let outlooks = experiment.outlooks(&at(Order::Largest, 1.0), false)?;
        let orders = [Order::Largest, Order::Smallest, Order::MostActive, Order::LeastActive];
        for ((strategy, order), theirs) in (2..).zip(orders).zip(published::STRATEGIES) {
            let tuned = experiment.tune(&outlooks, 1.0, |risk| at(order, risk));
            rows.push(row(strategy.to_string(), 5 * k, tuned, Some(theirs[k as usize - 1])));
        }
    }
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    println!("| Strategy | Minutes | Limit | Hosts | Paper | Moves | Paper | Active moves | Paper | P(exceed) |");
    println!("|{}", "---|".repeat(10));
    rows.iter().for_each(|row| println!("| {} |", row.join(" | ")));
    Ok(())
}

/// Each mean with its 95 % interval, beside the paper's.
fn row(strategy: String, minutes: u32, (limit, days): (f32, Vec<Figures>), theirs: Option<[f64; 3]>) -> Vec<String> {
    let mut cells = vec![strategy, minutes.to_string(), format!("{limit:.3}")];
    for (figure, decimals) in [2, 2, 2, 3].into_iter().enumerate() {
        let count = days.len() as f64;
        let mean = mean(&days, figure);
        let variance = days.iter().map(|day| (day[figure] - mean).powi(2)).sum::<f64>() / (count - 1.0);
        cells.push(format!("{mean:.decimals$} ± {:.decimals$}", 1.96 * (variance / count).sqrt()));
        cells.extend((figure < 3).then(|| theirs.map_or_else(String::new, |theirs| theirs[figure].to_string())));
    }
    cells
}

fn mean(days: &[Figures], figure: usize) -> f64 {
    days.iter().map(|day| day[figure]).sum::<f64>() / days.len() as f64
}

impl Experiment {
    fn new(args: &Args) -> anyhow::Result<Self> {
        let random = &mut Random::seed_from_u64(args.seed);
        let mut models = Models::new(Kind::Paper, 300, &TimeZone::UTC);
        for vm in 0..VMS {
            let model = office::user(random)?;
            let fitted =
                Fitted { outcome: Outcome::Converged, samples: 0, convergence: None, intervals: Vec::new(), model };
            models.vms.insert(format!("vm{vm:02}"), fitted);
        }
        let first: jiff::Timestamp = "2026-03-02T00:00:00Z".parse()?;
        let mut days = Vec::new();
        for run in 0..args.runs {
            let grid = Grid::starting(
                first + jiff::SignedDuration::from_hours(24 * i64::from(run)),
                300,
                UPDATES * EVERY + 1,
            )?;
            let moments = grid.moments(&TimeZone::UTC);
            let simulate = |(name, fitted): (&String, &Fitted)| {
                let (active, usage) = office::day(&fitted.model, &moments, random);
                (active, Vm::new(name, usage))
            };
            let (active, vms) = models.vms.iter().map(simulate).unzip();
            days.push(Day { trace: Trace::new(grid, vms)?, active });
        }
        let host = |host| HostSpec { boot_minutes: Some(0.0), ..HostSpec::new(format!("h{host}"), CORES.into()) };
        let hosts = (0..VMS).map(host).collect();
        let vms = models.vms.keys().map(|name| VmSpec::new(name, 4)).collect();
        let mut cluster = Cluster { hosts, vms, spare_hosts: 0, ..Cluster::default() };
        (cluster.rules.cooldown_minutes, cluster.rules.packing_pause_minutes) = (0.0, 0.0);
        let Picture { fleet, status: start, .. } = Picture::of_file(&cluster, first);
        Ok(Self { fleet, start, models, days })
    }

    /// Each day's outlook at each update. If `rounded`, the planner sees loads in whole cores.
    fn outlooks(&self, settings: &Settings, rounded: bool) -> anyhow::Result<Vec<Vec<Outlook>>> {
        let of_day = |day: &Day| {
            let grid = day.trace.grid();
            let ahead = settings.horizon_minutes as usize / 5;
            let seen = |vm: &Vm| {
                Vm::new(&vm.name, vm.usage.iter().map(|&load| if rounded { load.ceil() } else { load }).collect())
            };
            let trace = Trace::new(grid, day.trace.vms().iter().map(seen).collect())?;
            let mut observer = Observer::new(&trace, &self.fleet, std::slice::from_ref(settings));
            observer.use_models(Some(&self.models))?;
            let mut filters = vec![Filter::new(); VMS];
            let mut outlooks = Vec::new();
            let moment = |index| grid.moment(index, &TimeZone::UTC);
            for at in 0..UPDATES * EVERY {
                let users = filters.iter_mut().zip(self.models.vms.values()).zip(trace.vms());
                let step = |((filter, Fitted { model, .. }), vm): ((&mut Filter, &Fitted), &Vm)| {
                    filter.step(model, moment(at), vm.sample(at));
                    office::activity(model, filter.state_probabilities()[1], (at + 1..=at + ahead).map(moment))
                };
                let activity = users.map(step).collect();
                if at % EVERY == 0 {
                    outlooks.push(
                        observer.outlook(&Status { now: grid.time(at), ..self.start.clone() })?.with_activity(activity),
                    );
                }
            }
            Ok(outlooks)
        };
        self.days.par_iter().map(of_day).collect()
    }

    /// The limit below `most` whose exceedance is closest to the paper's, and each day's figures under it.
    fn tune(&self, outlooks: &[Vec<Outlook>], most: f32, at: impl Fn(f32) -> Settings) -> (f32, Vec<Figures>) {
        let (mut low, mut high) = (0.0, most);
        let attempt = |_| {
            let limit = f32::midpoint(low, high);
            let settings = at(f32::midpoint(low, high));
            let live = |(day, outlooks): (_, &Vec<_>)| self.live_through(day, outlooks, &settings);
            let days: Vec<Figures> = self.days.par_iter().zip(outlooks).map(live).collect();
            *if mean(&days, 3) > EXCEEDANCE { &mut high } else { &mut low } = limit;
            (limit, days)
        };
        let miss = |days: &[Figures]| (mean(days, 3) - EXCEEDANCE).abs();
        (0..HALVINGS).map(attempt).min_by(|a, b| miss(&a.1).total_cmp(&miss(&b.1))).expect("there is an attempt")
    }

    fn live_through(&self, day: &Day, outlooks: &[Outlook], settings: &Settings) -> Figures {
        let mut status = self.start.clone();
        let (mut hosts, mut moves, mut active_moves, mut exceeded) = (0, 0, 0, 0);
        for (at, outlook) in (0..).step_by(EVERY).zip(outlooks) {
            let plan = plan(&Snapshot::new(&self.fleet, &status, outlook, settings));
            moves += plan.moves().count();
            active_moves += plan.moves().filter(|moved| day.active[moved.guest.0][at]).count();
            plan.steps.iter().for_each(|step| status.apply(step));
            hosts += status.hosts.iter().filter(|host| host.power == PowerState::On).count();
            for index in at + 1..=at + EVERY {
                let mut needed = [0.0; VMS];
                for (vm, history) in status.guests.iter().zip(day.trace.vms()) {
                    needed[vm.location.host().expect("there is a host for each VM").0] += history.usage[index].ceil();
                }
                exceeded += needed.iter().filter(|&&cores| cores > CORES).count();
            }
        }
        let [mean_hosts, moves, active_moves] = [hosts, moves, active_moves].map(|count| count as f64 / UPDATES as f64);
        [mean_hosts, moves, active_moves, exceeded as f64 / (hosts * EVERY) as f64]
    }
}
