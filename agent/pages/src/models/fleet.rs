//! The overview: the fleet's load, how the fits went, and a row for each VM.

use maud::{Markup, html};
use plimsoll_model::Outcome;

use super::day::Profile;
use super::{Fleet, by_spread, number};
use crate::{Axis, Chart, Ink, Row, Tile, fold, grid, section, table, tiles};

/// About one point for each pixel.
const MOST_POINTS: usize = 1000;

/// The rows that are shown before the table is unfolded.
const FIRST_ROWS: usize = 10;

pub(super) fn overview(fleet: Fleet, shown: &[usize]) -> Markup {
    let totals = totals(fleet);
    let note =
        "The sum over the VMs that were measured. It is left blank where over a tenth of the running VMs were not.";
    let charts = html! { (load_chart(fleet, &totals)) (grid([html! { (day_chart(fleet, &totals)) }, html! { (chains_chart(fleet)) }])) };
    html! { (headline(fleet, &totals)) (section("The fleet", note, &charts)) (vm_tables(fleet, shown)) }
}

fn totals(fleet: Fleet) -> Vec<f64> {
    let mut sums = vec![(0.0, 0_usize, 0_usize); fleet.moments.len()];
    for vm in fleet.trace.vms() {
        for index in vm.lifetime().unwrap_or_default() {
            let (sum, running, missing) = &mut sums[index];
            let load = vm.sample(index);
            *sum += load.map_or(0.0, |load| f64::from(load.get()));
            *running += 1;
            *missing += usize::from(load.is_none());
        }
    }
    sums.into_iter()
        .map(|(sum, running, missing)| if running > 0 && 10 * missing <= running { sum } else { f64::NAN })
        .collect()
}

fn mean(values: &[f64]) -> f64 {
    let known = || values.iter().filter(|value| !value.is_nan());
    known().sum::<f64>() / known().count() as f64
}

fn peak(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NAN, f64::max)
}

fn headline(fleet: Fleet, totals: &[f64]) -> Markup {
    let fits = || fleet.models.vms.values();
    let with = |outcomes: &[Outcome]| fits().filter(|fitted| outcomes.contains(&fitted.outcome)).count();
    let by_states = [1, 2, 3].map(|states| fits().filter(|fitted| fitted.model.parameters().states == states).count());
    let tile = |label: &str, value, note| Tile { label: label.into(), value, note };
    tiles(&[
        tile("VMs", fits().count().to_string(), format!("over {:.1} days", fleet.trace.grid().days())),
        tile(
            "Mean load",
            format!("{} cores", number(mean(totals), 1)),
            format!("{} at the peak", number(peak(totals), 1)),
        ),
        tile(
            "Converged",
            with(&[Outcome::Converged]).to_string(),
            format!(
                "{} did not, {} constant, {} cautious",
                with(&[Outcome::Unconverged]),
                with(&[Outcome::Constant]),
                with(&[Outcome::TooLittleData, Outcome::Failed])
            ),
        ),
        tile("States", by_states.map(|vms| vms.to_string()).join(" · "), "VMs with one, two and three".into()),
    ])
}

fn load_chart(fleet: Fleet, totals: &[f64]) -> Chart {
    let size = totals.len().div_ceil(MOST_POINTS);
    let parts = || totals.chunks(size).enumerate().map(|(part, loads)| (fleet.second(part * size), loads));
    Chart::new("Total load", Axis::time(fleet.models.timezone.clone()), Axis::linear("cores").starting_at(0.0))
        .band(
            if size > 1 { "up to the peak" } else { "" },
            Ink::Sky,
            parts().map(|(at, loads)| (at, mean(loads), peak(loads))),
        )
        .line(if size > 1 { "mean" } else { "" }, Ink::Blue, parts().map(|(at, loads)| (at, mean(loads))))
}

fn day_chart(fleet: Fleet, totals: &[f64]) -> Chart {
    let mut chart =
        Chart::new("The mean day, by the hour", Axis::hours(), Axis::linear("cores").starting_at(0.0)).small();
    for (name, ink, weekend) in [("weekend", Ink::Orange, true), ("weekday", Ink::Blue, false)] {
        let loads = fleet
            .moments
            .iter()
            .zip(totals)
            .map(|(at, &load)| if at.is_weekend() == weekend { load } else { f64::NAN });
        let profile = Profile::of(fleet.moments, loads);
        if profile.is_drawable() {
            chart = chart.line(name, ink, profile.points());
        }
    }
    chart
}

fn chains_chart(fleet: Fleet) -> Chart {
    let of = |outcome| {
        let fits = fleet.models.vms.values().filter(move |fitted| fitted.outcome == outcome);
        fits.filter_map(|fitted| fitted.convergence)
            .map(|chains| (chains.effective_size.into(), chains.r_hat.min(2.0).into()))
    };
    Chart::new("Each VM's worst parameter", Axis::log("effective sample size", 1.0), Axis::linear("R-hat, up to 2"))
        .small()
        .scatter("converged", Ink::Blue, of(Outcome::Converged))
        .scatter("did not converge", Ink::Red, of(Outcome::Unconverged))
}

fn vm_tables(fleet: Fleet, shown: &[usize]) -> Markup {
    let rows = by_spread(fleet.trace).into_iter().filter_map(|(at, load)| {
        let fitted = fleet.models.vms.get(&fleet.trace.vms()[at].id)?;
        let (r_hat, size) =
            fitted.convergence.map_or((f32::NAN, f32::NAN), |chains| (chains.r_hat, chains.effective_size));
        let cells = vec![
            fleet.trace.label(at).into(),
            fitted.samples.to_string(),
            number(load.mean, 2),
            number(load.spread, 2),
            number(load.peak, 2),
            fitted.model.parameters().states.to_string(),
            number(r_hat, 3),
            number(size, 0),
            fitted.outcome.name().replace('_', " "),
        ];
        Some(Row { cells, marked: shown.contains(&at) })
    });
    let header = ["VM", "Samples", "Mean", "Deviation", "Peak", "States", "R-hat", "Effective size", "Fit"];
    let mut first: Vec<_> = rows.collect();
    let rest = first.split_off(FIRST_ROWS.min(first.len()));
    let body = html! {
        (table(&header, first))
        @if !rest.is_empty() { (fold(&format!("The other {}", rest.len()), &table(&header, rest))) }
    };
    section(
        "The VMs",
        "Loads are in cores, and the VM that varies most comes first. The marked VMs are shown in full below.",
        &body,
    )
}
