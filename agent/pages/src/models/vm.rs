//! One VM: its load with its hidden states (the paper's figure 1), its transition curves (figure 6) and simulated days
//! (figure 9).

use std::ops::Range;

use maud::{Markup, html};
use plimsoll_core::filter::Filter;
use plimsoll_core::model::{DRIFT, Model, PerState, STATES};
use plimsoll_core::units::Moment;
use plimsoll_model::simulate::simulate_vm;
use plimsoll_model::smooth::{Smoother, state_name};
use plimsoll_model::{History, fit_vm};

use super::day::Profile;
use super::{Fleet, posterior};
use crate::{Axis, Chart, Ink, grid, section};

const STATE_INKS: PerState<Ink> = [Ink::Sky, Ink::Orange, Ink::Red, Ink::Purple];

/// A week and a day, at five-minute steps.
const LOAD_SAMPLES: usize = 2016;
const STATE_SAMPLES: usize = 288;

const SAMPLED_PATHS: u64 = 3;

/// As many as the paper averages.
const SIMULATED_DAYS: usize = 15;
const DAYS_SHOWN: usize = 3;

/// Keeps a transition curve whole through the hours in which the VM was never in that state.
const LEAST_WEIGHT: f64 = 1e-3;

pub(super) fn sections(fleet: Fleet, at: usize, seed: u64) -> Markup {
    let vm = &fleet.trace.vms()[at];
    let history = History::of(vm, fleet.moments, 0..fleet.moments.len());
    let fit = fit_vm(&vm.id, &history, fleet.models.kind, seed);
    let model = &fit.fitted.model;
    let smoother = Smoother::new(model, &history);
    let subject = Subject {
        fleet,
        history,
        model,
        lifetime: vm.lifetime().unwrap_or_default(),
        probabilities: smoother.probabilities(),
        path: smoother.most_likely_path(),
    };
    let states = subject.states().count();
    let [mean_day, simulated_days] = subject.simulation_charts(seed);
    let curves = if states > 1 { subject.transition_charts() } else { Vec::new() };
    let body = html! {
        (subject.load_chart(if states > 1 { "Load, shaded by its most likely state" } else { "Load" }, LOAD_SAMPLES))
        @if states > 1 {
            (subject.load_chart("The end of it, close up", STATE_SAMPLES).low())
            (subject.probability_chart())
            (subject.path_chart(&smoother, seed))
        }
        (grid(curves.into_iter().chain([mean_day]).map(|chart| html! { (chart) })))
        (simulated_days)
        @if fit.fitted.convergence.is_some() { (posterior::figures(&fit)) }
    };
    let mut note = format!("{} samples; {}.", fit.fitted.samples, fit.fitted.outcome.name().replace('_', " "));
    if fit.fitted.convergence.is_some_and(|chains| chains.starts_disagree) {
        note += " The starts ended in different modes, and the chains sample the most probable one.";
    }
    if states > 1 {
        note += " The states are inferred with hindsight, from earlier and later samples alike.";
    }
    section(fleet.trace.label(at), &note, &body)
}

struct Subject<'a> {
    fleet: Fleet<'a>,
    history: History<'a>,
    model: &'a Model,
    lifetime: Range<usize>,
    probabilities: Vec<Option<PerState<f64>>>,
    path: Vec<Option<usize>>,
}

impl Subject<'_> {
    /// The states that the model has, each with its name and ink.
    fn states(&self) -> impl Iterator<Item = (usize, &'static str, Ink)> + Clone {
        (0..=DRIFT).filter_map(|state| Some((state, state_name(self.model, state)?, STATE_INKS[state])))
    }

    /// The VM's last `samples`, each with its place on the axis of time.
    fn latest(&self, samples: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let first = self.lifetime.end.saturating_sub(samples).max(self.lifetime.start);
        (first..self.lifetime.end).map(|index| (index, self.fleet.second(index)))
    }

    fn over_time(&self, caption: &str, y: Axis) -> Chart {
        Chart::new(caption, Axis::time(self.fleet.models.timezone.clone()), y)
    }

    /// The periods of the last `samples` in which `path` is in `state`. A sample stands for the step that it ends.
    fn periods(&self, path: &[Option<usize>], state: usize, samples: usize) -> Vec<(f64, f64)> {
        let step = f64::from(self.fleet.trace.grid().step_seconds());
        let window = self.latest(samples).collect::<Vec<_>>();
        let runs = window.chunk_by(|a, b| path[a.0] == path[b.0]).filter(|run| path[run[0].0] == Some(state));
        runs.map(|run| (run[0].1 - step, run[run.len() - 1].1)).collect()
    }

    fn load_chart(&self, caption: &str, samples: usize) -> Chart {
        let loads = self.latest(samples).map(|(index, at)| (at, f64::from(self.history.samples[index])));
        let top = 1.05 * loads.clone().fold(0.01, |top, (_, load)| load.max(top));
        let mut chart = self.over_time(caption, Axis::linear("cores").starting_at(0.0).ending_at(top));
        for (state, name, ink) in self.states().skip(1) {
            chart = chart.spans(name, ink, self.periods(&self.path, state, samples), 0.0..top);
        }
        chart.line("", Ink::Blue, loads)
    }

    fn probability_chart(&self) -> Chart {
        let y = Axis::linear("probability").starting_at(0.0).ending_at(1.0);
        let mut chart = self.over_time("The probability of each state", y).low();
        for (state, name, ink) in self.states() {
            let stacked = self.latest(STATE_SAMPLES).map(|(index, at)| {
                let each = self.probabilities[index].unwrap_or([f64::NAN; DRIFT + 1]);
                (at, each[..state].iter().sum(), each[..=state].iter().sum())
            });
            chart = chart.band(name, ink, stacked);
        }
        chart
    }

    fn path_chart(&self, smoother: &Smoother, seed: u64) -> Chart {
        let sampled = (0..SAMPLED_PATHS).map(|path| smoother.sampled_path(seed.wrapping_add(path)));
        let caption = format!("The most likely path (top), and {SAMPLED_PATHS} paths sampled from the posterior");
        let mut chart =
            self.over_time(&caption, Axis::unlabelled().starting_at(0.0).ending_at(SAMPLED_PATHS as f64 + 1.0)).low();
        for (row, path) in sampled.chain([self.path.clone()]).enumerate() {
            for (state, _, ink) in self.states() {
                chart =
                    chart.spans("", ink, self.periods(&path, state, STATE_SAMPLES), row as f64 + 0.1..row as f64 + 0.9);
            }
        }
        chart
    }

    /// The odds may depend on the recent load, so each point is a mean over the history, weighted by being in the state.
    fn transition_charts(&self) -> Vec<Chart> {
        let [mut weekdays, mut weekends, mut hour]: [[Profile; STATES]; 3] = Default::default();
        let mut filter = Filter::new();
        let mut before = None::<PerState<f64>>;
        for (index, &moment) in self.history.moments.iter().enumerate() {
            let rows = filter.transitions(self.model, moment);
            let day = if moment.is_weekend() { &mut weekends } else { &mut weekdays };
            for (state, presence) in before.iter().flatten().enumerate().take(STATES) {
                let staying = rows[state][state].into();
                let weight = presence + LEAST_WEIGHT;
                day[state].add_by_hour(moment, staying, weight);
                hour[state].add_by_minute(moment, staying, weight);
            }
            filter.step(self.model, moment, self.history.samples[index].try_into().ok());
            before = self.probabilities[index];
        }
        let chart = |(when, x, per_hour, profiles): (&str, Axis, f64, [Profile; STATES])| {
            let y = Axis::linear("probability").starting_at(0.0).ending_at(1.0);
            let chart = Chart::new(&format!("Staying in a state for another step, {when}"), x, y).small();
            let curve = |chart: Chart, ((_, name, ink), profile): (_, &Profile)| {
                chart.line(name, ink, profile.points().map(|(hours, staying)| (hours * per_hour, staying)))
            };
            profiles[0]
                .is_drawable()
                .then(|| self.states().filter(|&(state, ..)| state != DRIFT).zip(&profiles).fold(chart, curve))
        };
        let charts = [
            ("on weekdays", Axis::hours(), 1.0, weekdays),
            ("on weekends", Axis::hours(), 1.0, weekends),
            ("within the hour", Axis::linear("minute"), 60.0, hour),
        ];
        charts.into_iter().filter_map(chart).collect()
    }

    /// The mean day of a simulation beside the measured one, and some days in full. It covers the trace's first days.
    fn simulation_charts(&self, seed: u64) -> [Chart; 2] {
        let grid = self.fleet.trace.grid();
        let day = 86_400_usize.div_ceil(grid.step_seconds() as usize);
        let moments: Vec<Moment> =
            (0..(1 + SIMULATED_DAYS) * day).map(|index| grid.moment(index, &self.fleet.models.timezone)).collect();
        let loads = simulate_vm(self.model, &moments, seed);
        let cores = || Axis::linear("cores").starting_at(0.0);
        // The first day is left out, so that the simulation has forgotten its start.
        let means = Chart::new("The mean day, by the hour", Axis::hours(), cores())
            .small()
            .line(
                "measured",
                Ink::Black,
                Profile::of(self.history.moments, self.history.samples.iter().copied()).points(),
            )
            .line(
                &format!("{SIMULATED_DAYS} simulated days"),
                Ink::Green,
                Profile::of(&moments[day..], loads[day..].iter().copied()).points(),
            );
        let shown = (day..(1 + DAYS_SHOWN) * day)
            .take(LOAD_SAMPLES)
            .map(|index| (self.fleet.second(index), loads[index].into()));
        [means, self.over_time("Days simulated from the model", cores()).line("", Ink::Green, shown)]
    }
}
