//! What can be added up over clusters: hosts, savings and disks.

use super::sentences::NAMED;
use super::{SizeReport, purchase};
use crate::wording::{co2, counted, listed, money, rough, whole};
use plimsoll_plan::sizing::{Saving, Storage};

/// The answer for several clusters together.
#[must_use]
pub fn total(reports: &[SizeReport]) -> Vec<String> {
    let (undecided, decided): (Vec<&SizeReport>, Vec<_>) = reports.iter().partition(|it| it.is_undecided());
    let sum = |of: fn(&SizeReport) -> usize| decided.iter().map(|it| of(it)).sum::<usize>();
    let needed: usize = reports.iter().map(SizeReport::needed).sum();
    let now: usize = reports.iter().map(|it| it.case.cluster.hosts.len()).sum();
    let advice = match (sum(|it| it.proposal.retire.len()), sum(|it| it.bought())) {
        (0, 0) => "none can go".into(),
        (go, 0) => {
            let retired = Vec::from_iter(reports.iter().flat_map(|it| &it.proposal.retire));
            format!("{go} can go: {}", listed(&retired, NAMED))
        }
        (0, new) => format!("add {new}"),
        (go, new) if go == now => format!("{new} new ones replace them"),
        (go, new) => {
            let places = |of: fn(&SizeReport) -> bool| {
                listed(&Vec::from_iter(decided.iter().filter(|it| of(it)).filter_map(|it| it.case.name())), NAMED)
            };
            let (larger, smaller) = (places(|it| it.bought() > 0), places(|it| !it.proposal.retire.is_empty()));
            format!("{go} can go from {smaller}, and {new} must be added to {larger}")
        }
    };
    let clusters = reports.len();
    let in_all = counted(needed, "host");
    let mut verdict = format!(
        "{} {clusters} clusters need {in_all} in all, each with its own spare. You have {now}, so {advice}.",
        reports[0].subject()
    );
    if decided.iter().any(|it| it.proposal.hosts_for_a_year.is_some()) {
        let later = needed + sum(|it| it.proposal.hosts_for_a_year.map_or(0, |hosts| hosts - it.needed()));
        verdict += &format!(" But the VMs grow, and a year takes {later}.");
    }
    if !undecided.is_empty() {
        verdict += &format!(
            " The history of {} is too coarse to tell whether bursts take up to {} more; buy none on that.",
            listed(&Vec::from_iter(undecided.iter().filter_map(|it| it.case.name())), usize::MAX),
            undecided.iter().map(|it| it.bought()).sum::<usize>()
        );
    }
    let order =
        |it: &SizeReport| Some(format!("{} × {} for {}", it.bought(), it.purchase?.choice().0.name, it.case.name()?));
    let orders: Option<Vec<String>> = reports.iter().map(order).collect();
    let orders = orders.map(|orders| format!("They are {}.", listed(&orders, usize::MAX)));
    let storage: Vec<Storage> = reports.iter().filter_map(|it| it.proposal.storage).collect();
    let storage = reports[0].purchase.and_then(|_| disks(&storage));
    let money = purchase::cost(reports).or_else(|| saving(&decided));
    [purchase::objection(reports), Some(verdict), orders, money, storage].into_iter().flatten().collect()
}

/// What retiring or adding hosts saves in a year.
pub(super) fn saving(reports: &[&SizeReport]) -> Option<String> {
    let saving = reports.iter().map(|it| it.proposal.saving).reduce(Saving::and)?;
    let costs = &reports[0].case.cluster.costs;
    let is_buying = reports.iter().any(|it| it.bought() > 0);
    let less = |amount: f64| if amount < 0.0 { "more" } else { "less" };
    (is_buying || reports.iter().any(|it| !it.proposal.retire.is_empty())).then(|| {
        let subject = if is_buying { "That change" } else { "Retiring" };
        let kwh = whole(saving.energy.kwh.abs());
            let emitted = saving.energy.co2_kg.map(|kg| format!(" and {} of CO2", co2(kg.abs()))).unwrap_or_default();
            let energy = format!("{kwh} kWh{emitted} {}", less(saving.energy.kwh));
            let Some(total) = saving.money else {
                return format!("{subject} means {energy} a year. For money, give your prices in [costs] of the cluster file, such as `price_per_kwh` and `host_per_year`.");
            };
            if total.abs() < 0.5 {
                return format!("{subject} leaves the yearly cost as it is.");
            }
            let parts = match (saving.ownership, saving.energy.money) {
                (Some(hosts), Some(energy)) if hosts * energy >= 0.0 => {
                    format!(": {} in hardware and licences and {} in energy", whole(hosts.abs()), whole(energy.abs()))
                }
                (Some(_), Some(_)) => String::new(),
                (Some(_), None) => " in hardware and licences".into(),
                (None, _) => " in energy alone".into(),
            };
            let verb = if total < 0.0 { "costs" } else { "saves" };
            format!("{subject} {verb} {} a year{parts}. It means {energy}.", money(total.abs(), costs))
        })
}

pub(super) fn disks(parts: &[Storage]) -> Option<String> {
    let size =
        |gib: f64| if gib < 1024.0 { format!("{} GiB", rough(gib)) } else { format!("{} TiB", rough(gib / 1024.0)) };
    let guests = counted(parts.iter().map(|part| part.guests).reduce(|a, b| a + b)?, "VM");
    let provisioned: f64 = parts.iter().map(|part| part.provisioned_gib).sum();
    let provisioned = (provisioned > 0.0).then(|| size(provisioned))?;
    let used = parts
        .iter()
        .map(|part| part.used_gib)
        .sum::<Option<f64>>()
        .map(|gib| format!(", of which {} are in use", size(gib)));
    Some(format!(
        "The disks of {guests} come to {provisioned}{}. The prices do not include storage.",
        used.unwrap_or_default()
    ))
}
