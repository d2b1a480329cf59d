//! What a result rests on: its input, its prices and its method.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::rules::Watts;
use plimsoll_plan::ASSUMED_WATTS;
use plimsoll_plan::sizing::{Doubt, Piloting};

use super::SizeReport;
use crate::wording::{listed, rough, whole};

const NAMED: usize = 5;

/// What advice lacks if the hypervisor is not asked.
pub const UNASKED: &str = "the hypervisor was not asked, so each VM is taken to be where the files last saw it. Not \
                           looked at: storage and replicas, devices, HA rules, tags and pools, its own maintenance, and \
                           stopped guests";

/// A warning, with no capital and no full stop.
#[must_use]
pub fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::History(doubt) => crate::evidence::doubt(doubt, &jiff::tz::TimeZone::UTC),
        Doubt::Unmeasured(vms) => {
            format!("with no history, these VMs count as busy for each vCPU as the others: {}", listed(vms, NAMED))
        }
        Doubt::Gone(vms) => {
            format!("these VMs have history but no longer run, so are left out: {}", listed(vms, NAMED))
        }
        Doubt::Elsewhere(vms) => {
            format!(
                "these VMs run on hosts that the cluster file does not list, so are left out: {}",
                listed(vms, NAMED)
            )
        }
        Doubt::Merged(clusters) => format!(
            "this holds only once {} are one cluster, in which every host reaches the same storage and networks",
            listed(clusters, usize::MAX)
        ),
        Doubt::Faster(model, factor) => format!(
            "each core of {model} counts as {factor} of today's; if its clock was meant, write speed={:.0}",
            factor * 1000.0
        ),
        Doubt::NoMemory(vms) => format!(
            "without `memory_gib` for them and for every host, these VMs may need more hosts than this says: {}",
            listed(vms, NAMED)
        ),
        Doubt::Maintenance(hosts) => format!(
            "no VM is moved to a host in maintenance, and such a host is the first to go: {}",
            listed(hosts, NAMED)
        ),
        Doubt::ReadyLimit => "`rules.ready_limit` plays no part in sizing; `backtest` applies it".into(),
        Doubt::Unpriced => "the new hosts have no price, so no saving in money is stated; give --buy a `price=`".into(),
        Doubt::Unasked => UNASKED.into(),
        Doubt::Omitted(omission) => omission.to_string(),
        Doubt::Strangers(names) => format!("rules name these, but no VM goes by them: {}", listed(names, NAMED)),
        Doubt::Untied => "new hosts are taken to run every VM: pins, devices, local disks and what today's \
                          hosts do for the cluster, such as storage, are not carried over"
            .into(),
    }
}

/// Every figure that energy and money are worked out from, and where it comes from.
#[must_use]
pub fn prices(cluster: &Cluster) -> Vec<[String; 2]> {
    let costs = &cluster.costs;
    let currency = costs.currency.as_ref().map(|currency| format!(" {currency}")).unwrap_or_default();
    let given =
        |value: Option<f64>, unit: &str| value.map_or_else(|| "not given".into(), |value| format!("{value}{unit}"));

    let mut kinds = Vec::<(String, usize)>::new();
    for host in &cluster.hosts {
        let kind = draw(host, cluster);
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => kinds.push((kind, 1)),
        }
    }
    let kinds: Vec<String> = kinds.into_iter().map(|(kind, count)| format!("{count} × {kind}")).collect();
    let sockets: u32 = cluster.hosts.iter().filter_map(|host| host.sockets.or(costs.sockets)).sum();
    let cores: f64 = cluster.hosts.iter().map(|host| costs.licensed_cores(host)).sum();
    let rows = [
        ("Today's hosts draw", kinds.join("; ")),
        ("PUE", costs.pue.map_or_else(|| "not given, so cooling is not counted".into(), |pue| pue.to_string())),
        ("A kWh costs", given(costs.price_per_kwh, &currency)),
        ("A kWh emits", given(costs.co2_kg_per_kwh, " kg of CO2")),
        ("One of today's hosts costs", given(costs.host_per_year, &format!("{currency} a year"))),
        ("A socket costs", given(costs.socket_per_year, &format!("{currency} a year; {sockets} today"))),
        ("A core costs", given(costs.core_per_year, &format!("{currency} a year; {cores} today"))),
    ];
    let least = costs.min_cores_per_socket.map(|cores| ("A socket is licensed for", format!("at least {cores} cores")));
    let speed = cluster.usual_mhz().map(|mhz| ("Load is counted in cores of", format!("{} MHz", whole(mhz))));
    rows.into_iter().chain(least).chain(speed).map(|(name, value)| [name.into(), value]).collect()
}

pub(super) fn draw(host: &HostSpec, cluster: &Cluster) -> String {
    let draws = |watts: Watts| format!("{} W idle, {} W full", rough(watts.idle), rough(watts.full));
    host.watts.or(cluster.rules.watts).map_or_else(|| draws(ASSUMED_WATTS) + " (assumed)", draws)
}

impl SizeReport<'_> {
    pub(super) fn method(&self) -> Vec<String> {
        let margin = self.margin().map(|margin| format!(" A fixed placement must keep the limit even {margin}."));
        let pilot =
            self.request.pilot.filter(|_| self.sizing.piloted.is_some()).map(|Piloting { settings, .. }| {
                format!(
                    "The pilot was replayed under its policy “{}”, and each plan saw only the samples before it.",
                    settings.policy
                )
            });
        let sentences = [
            format!(
                "This is a simulation on recorded demand. For each number of hosts, a placement was chosen on the \
                 earlier days and checked on the later ones; where it failed, more hosts were tried.{}",
                margin.unwrap_or_default()
            ),
            "Every host is on for 8,760 hours a year and equally busy, and its draw rises in a line from idle to full. A \
             second thread counts as a quarter of a core.".into(),
            "A year is taken to be like this history. CPU, memory, the cluster file's rules and what a hypervisor \
             reports count. Check disk space, network and whatever else a host does before you retire it."
                .into(),
        ];
        pilot.into_iter().chain(sentences).collect()
    }
}
