//! A backtest's scores as columns and sentences, the same in the terminal and in the report.

use plimsoll_data::Cluster;
use plimsoll_plan::{ASSUMED_WATTS, Rule, Score};

/// One figure of a score.
pub struct Column {
    /// Its header in CSV and JSON.
    pub key: &'static str,
    pub(super) title: &'static str,
    /// The digits after the point.
    pub decimals: usize,
    value: fn(&Score) -> Option<f64>,
}

impl Column {
    const fn new(key: &'static str, title: &'static str, decimals: usize, value: fn(&Score) -> Option<f64>) -> Self {
        Self { key, title, decimals, value }
    }

    /// A score's figure; none if it is not known.
    #[must_use]
    pub fn of(&self, score: &Score) -> Option<f64> {
        (self.value)(score).filter(|value| value.is_finite())
    }
}

static COLUMNS: [Column; 13] = [
    Column::new("hosts", "Hosts on", 2, |score| Some(score.hosts())),
    Column::new("kwh", "Hosts' own kWh", 1, |score| Some(score.kwh)),
    Column::new("saved_percent", "Energy saved, %", 1, |score| Some(score.saved_percent())),
    Column::new("unmet_percent", "Unmet demand, %", 4, |score| Some(score.unmet_percent())),
    Column::new("overflow_percent", "Overflow, %", 2, |score| Some(score.overflow_percent())),
    Column::new("moves_per_day", "All moves, by the day", 1, |score| Some(score.moves_per_day())),
    Column::new("active_moves_per_day", "Of active VMs", 1, |score| Some(score.active_moves_per_day())),
    Column::new("ready_percent", "Worst Ready, %", 2, Score::ready_percent),
    Column::new("ready_unavailable_percent", "Ready unavailable, %", 1, Score::ready_unavailable_percent),
    Column::new("first_packing_moves", "Moves of the first packing", 0, |score| Some(score.first_packing_moves as f64)),
    Column::new("later_moves_per_day", "Moves a day after that", 1, |score| Some(score.later_moves_per_day())),
    Column::new("samples_short_of_memory", "Samples short of memory", 0, |score| {
        score.samples_short_of_memory.map(|count| count as f64)
    }),
    Column::new("unmeasured_percent", "Unmeasured, %", 1, |score| {
        Some(score.unmeasured_percent()).filter(|&share| share > 0.0)
    }),
];

/// The columns of a table of `scores`. Those of Ready, memory and outages are left out if the history has none.
pub fn columns(scores: &[Score]) -> Vec<&'static Column> {
    let has = |column: &Column| scores.iter().any(|score| (column.value)(score).is_some());
    let has_ready = scores.iter().any(|score| score.ready_unavailable_percent().is_some());
    COLUMNS.iter().filter(|column| has(column) || has_ready && column.key == "ready_percent").collect()
}

/// A policy with its setting, such as `threshold 0.8`.
pub fn label(score: &Score) -> String {
    let policy = &score.settings.policy;
    score.settings.setting().map_or_else(|| policy.to_string(), |value| format!("{policy} {value}"))
}

/// What the policy could not do: rules that it could not meet, and hosts that it could not relieve.
pub fn problems(score: &Score) -> Vec<String> {
    let plans = |count: u64| format!("{count} of {} plans", score.plans);
    let unmet = |(rule, (count, first)): (&Rule, &(u64, String))| {
        format!("The rule on {rule} was not met in {}. The first time: {first}.", plans(*count))
    };
    let mut problems: Vec<String> = score.unmet_rules.iter().map(unmet).collect();
    problems.extend(
        score.overloaded.iter().map(|(count, first)| {
            format!("A host stayed above the limit in {}. The first time: {first}.", plans(*count))
        }),
    );
    problems
}

/// What kept hosts from being emptied, the most frequent first.
pub fn blockers(score: &Score) -> Option<String> {
    let total: u64 = score.blockers.values().sum();
    let mut shares: Vec<(u64, Rule)> = score.blockers.iter().map(|(&rule, &count)| (count, rule)).collect();
    shares.sort_by(|a, b| b.cmp(a));
    let shares = shares.into_iter().map(|(count, rule)| ((100 * count + total / 2) / total, rule));
    let named: Vec<String> =
        shares.filter(|share| share.0 > 0).map(|(share, rule)| format!("{rule} {share} %")).collect();
    (total > 0).then(|| format!("What kept hosts on under `{}`: {}.", score.settings.policy, named.join("; ")))
}

/// What the energy figures are measured against, and rest on.
pub fn energy(score: &Score, cluster: &Cluster) -> String {
    let baseline = format!(
        "With every host on, the hosts themselves take {1:.1} kWh in these {0:.1} days.",
        score.days(),
        score.kwh_all_on
    );
    assumed_watts(cluster).map_or(baseline.clone(), |assumed| format!("{baseline} {assumed}"))
}

/// What hosts are taken to draw, if the cluster file leaves that open for any.
pub fn assumed_watts(cluster: &Cluster) -> Option<String> {
    let (idle, full) = (ASSUMED_WATTS.idle, ASSUMED_WATTS.full);
    let is_assumed = cluster.rules.watts.is_none() && cluster.hosts.iter().any(|host| host.watts.is_none());
    is_assumed.then(|| format!("A host with no `watts` is taken to draw {idle} W idle and {full} W full."))
}
