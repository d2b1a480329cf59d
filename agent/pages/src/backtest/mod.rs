//! The result of `backtest`, as figures and sentences for the terminal and as a page.

mod doubts;
pub mod figures;
mod page;

use plimsoll_data::{Cluster, Grid};
use plimsoll_plan::{Replay, Score};

use crate::wording::{self, counted, listed, percent, rough};

pub use self::doubts::doubts;

/// A sentence names at most this many hosts.
const NAMED: usize = 40;
/// Less than this many hosts, on average, are not worth moving VMs for every day.
const WORTHWHILE_HOSTS: f64 = 0.5;

/// All that a backtest found.
pub struct BacktestReport<'a> {
    /// The name of the history's file.
    pub source: &'a str,
    /// The cluster file.
    pub cluster: &'a Cluster,
    /// The times of the history.
    pub grid: Grid,
    /// What was replayed.
    pub replay: &'a Replay<'a>,
    /// The first is the subject. They begin with the `rows`; the rest are the same policies at other settings.
    pub scores: &'a [Score],
    /// How many policies were asked for.
    pub rows: usize,
    /// Whether the models were fitted again as the replay went on.
    pub refitted: bool,
    /// Where the result rests on less than the operator may think.
    pub doubts: &'a [String],
}

impl BacktestReport<'_> {
    /// How many hosts were on, which were never needed, what that saves and what it costs.
    fn answer(&self) -> Vec<String> {
        let subject = &self.scores[0];
        let hosts = self.replay.fleet.hosts.len();
        // The first day goes on packing, if the replay is long enough to tell it from the rest.
        let day = self.grid.steps_a_day();
        let (skipped, after) = if subject.hosts_on.len() >= 2 * day { (day, " after the first day") } else { (0, "") };
        let settled = &subject.hosts_on[skipped..];
        let most = settled.iter().copied().max().unwrap_or(0);
        let mean = settled.iter().copied().map(f64::from).sum::<f64>() / settled.len() as f64;
        let who = match subject.settings.policy.name() {
            "risk" => "The pilot".into(),
            name => format!("The policy “{name}”"),
        };
        let verdict = format!(
            "{who} would have kept {} of {} on, on average, and never more than {most}{after}.",
            rough(subject.hosts()),
            counted(hosts, "host")
        );
        let unused = self.unused_hosts(self.replay.scored.start + skipped);
        let unused = (!unused.is_empty()).then(|| {
            format!("No VM ran on {}{after}; “plimsoll size” says which hosts can be retired.", listed(&unused, NAMED))
        });
        let saving = self.saving();
        let cost = format!(
            "Of all demand, {} found no core. It took {} to pack, and {} a day otherwise.",
            percent(subject.unmet_percent()),
            counted(subject.first_packing_moves as usize, "move"),
            rough(subject.later_moves_per_day())
        );
        let is_steady = f64::from(most) - mean < WORTHWHILE_HOSTS;
        let steady = is_steady.then(|| {
            "Moving VMs daily saves next to no energy here: the number of hosts hardly changes once they are packed.".into()
        });
        [Some(verdict), unused, Some(saving), Some(cost), steady].into_iter().flatten().collect()
    }

    fn saving(&self) -> String {
        let subject = &self.scores[0];
        let costs = &self.cluster.costs;
        let kwh = subject.kwh_all_on - subject.kwh;
        if kwh < 0.01 {
            return "That saves no energy.".into();
        }
        let (kwh, span) = match subject.kwh_saved_a_year() {
            Some(yearly) => (yearly, "a year".into()),
            None => (
                kwh,
                format!("in these {}; a year's figure takes a whole week", wording::lasting(subject.days() * 86_400.0)),
            ),
        };
        let meter = costs.pue.map(|pue| format!(", with a PUE of {pue},")).unwrap_or_default();
        let energy = wording::energy(costs.energy(kwh), costs);
        format!("That saves {:.0} % of the hosts' energy, which{meter} is {energy} {span}.", subject.saved_percent())
    }

    /// The hosts that had no VM in any sample from the index `from` on.
    fn unused_hosts(&self, from: usize) -> Vec<&str> {
        let fleet = &self.replay.fleet;
        let arrivals = &self.scores[0].placements;
        let mut is_used = fleet.hosts.map(|_| false);
        let mut then = fleet.guests.map(|_| None);
        for arrival in arrivals {
            if arrival.after < from {
                then[arrival.guest] = Some(arrival.host);
            } else {
                is_used[arrival.host] = true;
            }
        }
        then.iter().flatten().for_each(|&host| is_used[host] = true);
        fleet.hosts.entries().filter(|(id, _)| !is_used[*id]).map(|(_, host)| host.name.as_str()).collect()
    }
}
