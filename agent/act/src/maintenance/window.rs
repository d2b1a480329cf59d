//! The hour of the week at which a roll would be felt least: the history, replayed through its waves from each hour.

use std::collections::BTreeMap;

use plimsoll_data::{Cluster, Trace};
use plimsoll_site::Survey;
use serde::Serialize;

use super::Wave;

const HOURS_A_WEEK: usize = 7 * 24;

/// The best time to begin. Each figure is that of the worst week.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Window {
    /// Such as `Sun 02:00`, in the cluster's time zone.
    pub start: String,
    /// The demand that would have gone unmet.
    pub unmet_core_hours: f64,
    /// The highest demand on any host, as a share of its cores.
    pub busiest_share: f64,
    /// For comparison, the worst time to begin.
    pub worst_start: String,
    /// What would have gone unmet then.
    pub worst_unmet_core_hours: f64,
    /// How much history this rests on.
    pub days: f64,
    /// The running guests that have no history, and are left out.
    pub unknown_guests: usize,
}

/// The cores that went unmet, and the busiest host's share.
type Strain = (f64, f64);

/// `None` unless the history has every hour of the week.
pub(super) fn quietest(demand: &Trace, cluster: &Cluster, survey: &Survey, waves: &[Wave]) -> Option<Window> {
    let grid = demand.grid();
    let zone = cluster.zone();
    let loads = loads(demand, survey);
    let step_minutes = f64::from(grid.step_seconds()) / 60.0;
    let strains: Vec<Vec<Strain>> =
        waves.iter().map(|wave| strains(cluster, survey, &loads, wave, grid.len())).collect();
    let lasting =
        |(wave, strains): (&Wave, _)| std::iter::repeat_n(strains, (wave.minutes / step_minutes).ceil() as usize);
    let course: Vec<&Vec<Strain>> = waves.iter().zip(&strains).flat_map(lasting).collect();
    let mut by_hour = BTreeMap::<String, Strain>::new();
    for first in 0..(grid.len() + 1).saturating_sub(course.len().max(1)) {
        // A sample is stamped at its end.
        let start = zone.to_datetime(grid.time(first) - jiff::SignedDuration::from_secs(grid.step_seconds().into()));
        if f64::from(start.minute()) < step_minutes {
            let met = course.iter().zip(first..).map(|(strains, index)| strains[index]);
            let (unmet, busiest) = met.fold((0.0, 0.0), |sum: Strain, it| (sum.0 + it.0, sum.1.max(it.1)));
            let worst = by_hour.entry(start.strftime("%a %H:00").to_string()).or_default();
            *worst = (worst.0.max(unmet * step_minutes / 60.0), worst.1.max(busiest));
        }
    }
    let order = |a: &(&String, &Strain), b: &(&String, &Strain)| a.1.0.total_cmp(&b.1.0).then(a.1.1.total_cmp(&b.1.1));
    let (best, worst) = (by_hour.iter().min_by(order)?, by_hour.iter().max_by(order)?);
    // The clocks may have skipped an hour.
    (by_hour.len() + 1 >= HOURS_A_WEEK && !loads.is_empty()).then(|| Window {
        start: best.0.clone(),
        unmet_core_hours: best.1.0,
        busiest_share: best.1.1,
        worst_start: worst.0.clone(),
        worst_unmet_core_hours: worst.1.0,
        days: grid.days(),
        unknown_guests: survey.guests.iter().filter(|guest| !loads.contains_key(&*guest.id)).count(),
    })
}

/// By id, each running guest's demand. Where a sample is missing, its highest stands in, so that no gap looks quiet.
fn loads<'a>(demand: &Trace, survey: &'a Survey) -> BTreeMap<&'a str, Vec<f32>> {
    let positions = demand.directory().pair(survey.guests.iter().map(|guest| (&*guest.id, &*guest.name)));
    let filled = |position: usize| {
        let usage = &demand.vms()[position].usage;
        let highest = usage.iter().copied().filter(|cores| !cores.is_nan()).reduce(f32::max)?;
        Some(usage.iter().map(|&cores| if cores.is_nan() { highest } else { cores }).collect())
    };
    survey.guests.iter().zip(positions).filter_map(|(guest, at)| Some((&*guest.id, filled(at?)?))).collect()
}

/// The strain at each time, with the guests where a wave puts them.
fn strains(
    cluster: &Cluster,
    survey: &Survey,
    loads: &BTreeMap<&str, Vec<f32>>,
    wave: &Wave,
    len: usize,
) -> Vec<Strain> {
    let moved: BTreeMap<&String, &String> = wave.moves.iter().map(|route| (&route.vm, &route.to)).collect();
    let mut sums = BTreeMap::<&String, Vec<f32>>::new();
    for guest in &survey.guests {
        let host = moved.get(&guest.id).copied().unwrap_or(&guest.host);
        let sum = sums.entry(host).or_insert_with(|| vec![0.0; len]);
        sum.iter_mut().zip(loads.get(&*guest.id).into_iter().flatten()).for_each(|(sum, cores)| *sum += cores);
    }
    let mut strains = vec![(0.0, 0.0); len];
    for host in cluster.hosts.iter().filter(|host| !wave.hosts.contains(&host.name)) {
        for (strain, &cores) in strains.iter_mut().zip(sums.get(&host.name).into_iter().flatten()) {
            let cores = f64::from(cores);
            *strain = (strain.0 + (cores - host.cores).max(0.0), f64::max(strain.1, cores / host.cores));
        }
    }
    strains
}

#[cfg(test)]
mod tests {
    use plimsoll_data::{Grid, Vm};
    use plimsoll_site::{Guest, Route};

    use super::*;

    #[test]
    fn the_quietest_hours_are_found_and_a_gap_is_not_taken_for_them() {
        let cluster: Cluster = "[[host]]\nname = 'a'\ncores = 4\n[[host]]\nname = 'b'\ncores = 4".parse().unwrap();
        let guest = |name: &str| Guest { id: name.into(), name: name.into(), host: name.into(), ..Guest::default() };
        let survey = Survey { guests: vec![guest("a"), guest("b")], ..Survey::default() };
        let moves = vec![Route { vm: "a".into(), name: "a".into(), from: "a".into(), to: "b".into() }];
        let waves =
            [Wave { hosts: vec!["a".into()], moves, restarts: Vec::new(), staying: Vec::new(), minutes: 120.0 }];
        let window = |hours: usize| {
            // The first hour begins on a Monday at midnight.
            let grid = Grid::starting("2026-03-02T01:00:00Z".parse().unwrap(), 3600, hours).unwrap();
            let cores = |hour| match hour % HOURS_A_WEEK {
                50 | 51 => 2.25,
                10..20 => f32::NAN,
                _ => 3.0,
            };
            let vms = ["a", "b"].map(|name| Vm::new(name, (0..hours).map(cores).collect()));
            quietest(&Trace::new(grid, vms.into()).unwrap(), &cluster, &survey, &waves)
        };
        let found = window(2 * HOURS_A_WEEK).unwrap();
        assert_eq!((&*found.start, found.unmet_core_hours, found.worst_unmet_core_hours), ("Wed 02:00", 1.0, 4.0));
        assert_eq!(window(100), None);
    }
}
