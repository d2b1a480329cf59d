//! A purchase as its signer reads it: what each choice costs over the years, beside keeping today's hosts.

use maud::{Markup, html};
use plimsoll_data::cluster::costs::Costs;
use plimsoll_data::cluster::worth;
use plimsoll_plan::sizing::{Bill, Model, Purchase};

use super::SizeReport;
use crate::wording::{counted, listed, money, rough, whole};
use crate::{Row, table};

/// One line of the comparison.
pub struct Choice {
    /// What it is.
    pub name: String,
    /// What it costs, or why it will not do.
    pub bill: Result<Bill, String>,
    /// Whether it is the answer.
    pub is_proposed: bool,
}

/// The choices for these clusters together; none unless hosts are to be bought.
#[must_use]
pub fn choices(reports: &[SizeReport]) -> Vec<Choice> {
    let purchases: Vec<&Purchase> = reports.iter().filter_map(|report| report.purchase).collect();
    let Some(first) = purchases.first() else { return Vec::new() };
    let choice = |name: &str, is_proposed, of: &dyn Fn(&Purchase) -> Result<Bill, String>| {
        let bills = purchases.iter().map(|purchase| of(purchase));
        let bill = bills.reduce(|all, one| Ok(all?.and(one?))).expect("there is a first");
        Choice { name: name.into(), bill, is_proposed }
    };
    let is_one_model = purchases.iter().all(|purchase| purchase.chosen == first.chosen);
    let mut choices = Vec::new();
    if !is_one_model {
        choices.push(choice("The cheapest for each cluster", true, &|purchase| Ok(purchase.choice().1)));
    }
    for (at, (model, _)) in first.offers.iter().enumerate() {
        let bill = |purchase: &Purchase| purchase.offers[at].1.clone().map_err(|why| why.to_string());
        choices.push(choice(&model.name, is_one_model && at == first.chosen, &bill));
    }
    let keeps = purchases.iter().filter(|purchase| purchase.cheaper_to_keep().is_some()).count();
    if 0 < keeps && keeps < purchases.len() {
        choices
            .push(choice("Buying only where it pays", false, &|it| Ok(it.cheaper_to_keep().unwrap_or(it.choice().1))));
    }
    choices.push(choice("Today's kind, as many as are needed", false, &|it| {
        it.keep.clone().map_err(|why| why.to_string())
    }));
    let are_too_few = purchases.iter().any(|it| it.keep.as_ref().is_ok_and(|kept| kept.hosts > it.today.hosts));
    let today = if are_too_few { "Today's hosts, which are too few" } else { "Today's hosts, unchanged" };
    choices.push(choice(today, false, &|purchase| Ok(purchase.today)));
    choices
}

/// `5 years`
pub(super) fn years(costs: &Costs) -> String {
    format!("{} year{}", rough(costs.years()), if costs.years() == 1.0 { "" } else { "s" })
}

/// What the proposed hosts cost, beside keeping today's.
pub(super) fn cost(reports: &[SizeReport]) -> Option<String> {
    let costs = &reports[0].case.cluster.costs;
    let choices = choices(reports);
    let [.., keep, today] = &choices[..] else { return None };
    let bill = *choices.iter().find(|choice| choice.is_proposed)?.bill.as_ref().ok()?;
    let Some(total) = bill.total else {
        return Some("What that costs is unknown: give --buy a `price=`.".into());
    };
    let parts = [(bill.hardware, "to buy"), (bill.licences, "in licences"), (bill.energy, "in energy")];
    let parts = parts.into_iter().filter_map(|(amount, what)| Some(format!("{} {what}", whole(amount?))));
    let ours =
        format!("Over {} that costs {}: {}.", years(costs), money(total, costs), listed(&Vec::from_iter(parts), 3));
    let Ok(kept) = &keep.bill else { return Some(format!("{ours} Today's kind of host will not do.")) };
    let have = today.bill.as_ref().map_or(0, |bill| bill.hosts);
    let keeping = match kept.hosts {
        hosts if hosts == have => format!("Keeping {} of today's kind", counted(hosts, "host")),
        hosts if hosts < have => format!("Keeping {hosts} of today's {have} hosts"),
        hosts => format!("Growing today's {have} hosts to {hosts}"),
    };
    if let Some(theirs) = kept.total {
        let side = if theirs < total { "less" } else { "more" };
        let gap = whole((theirs - total).abs());
        return Some(format!("{ours} {keeping} costs {}, which is {gap} {side}.", money(theirs, costs)));
    }
    let break_even = (total - kept.at_least()) / (kept.hosts as f64 * costs.years());
    Some(if break_even <= 0.0 {
        format!("{ours} {keeping} costs more even without their upkeep: {}.", money(kept.at_least(), costs))
    } else {
        format!(
            "{ours} {keeping} has no price: give `host_per_year` in [costs]. Buying pays if that is above {}.",
            money(break_even, costs)
        )
    })
}

/// The sentence that comes first if today's kind of host is the cheaper one in some cluster.
pub(super) fn objection(reports: &[SizeReport]) -> Option<String> {
    let costs = &reports[0].case.cluster.costs;
    let (mut clusters, mut hosts, mut saved) = (Vec::new(), 0, 0.0);
    for report in reports {
        let purchase = report.purchase?;
        if let Some(kept) = purchase.cheaper_to_keep() {
            clusters.push(report.case.name().unwrap_or_default());
            hosts += kept.hosts;
            saved += purchase.choice().1.at_least() - kept.at_least();
        }
    }
    let place = match clusters.len() {
        0 => return None,
        all if all == reports.len() => String::new(),
        _ => format!(" for {}", listed(&clusters, usize::MAX)),
    };
    Some(format!(
        "By these prices, buying does not pay{place}: keeping {} of today's kind costs {} less over {}. What follows \
         is for replacing all hosts anyway.",
        counted(hosts, "host"),
        money(saved, costs),
        years(costs)
    ))
}

/// `64 cores and 1,024 GiB`
pub(super) fn build(host: &plimsoll_data::cluster::HostSpec) -> String {
    let memory = host.memory_gib.map(|gib| format!(" and {} GiB", rough(gib))).unwrap_or_default();
    format!("{} cores{memory}", rough(host.cores))
}

/// The table of choices.
pub(super) fn comparison(reports: &[SizeReport]) -> Markup {
    let costs = &reports[0].case.cluster.costs;
    let choices = choices(reports);
    let priced = |amount: Option<f64>| amount.map_or_else(|| "no price".into(), whole);
    let row = |choice: &Choice| {
        let bill = choice.bill.as_ref().ok()?;
        let amounts = [bill.hardware, bill.licences, bill.energy, bill.total].map(priced);
        let cells = [choice.name.clone(), bill.hosts.to_string(), whole(bill.kwh)].into_iter().chain(amounts).collect();
        Some(Row { cells, marked: choice.is_proposed })
    };
    let total = costs.currency.iter().fold("Total".into(), |total: String, currency| format!("{total}, {currency}"));
    html! {
        (table(&["", "Hosts", "kWh", "Hardware", "Licences", "Energy", &total], choices.iter().filter_map(row)))
        @for choice in &choices {
            @if let Err(why) = &choice.bill { p.note { (choice.name) ": " (why) "." } }
        }
    }
}

/// The table of the models, as they were taken.
pub(super) fn models(report: &SizeReport) -> Option<Markup> {
    let cluster = &report.case.cluster;
    let row = |(Model { name, host, price }, _): &(Model, _)| {
        let threads = host
            .threads_per_core
            .filter(|&threads| threads > 1)
            .map(|threads| format!(", {threads} threads to a core"));
        vec![
            name.clone(),
            build(host) + &threads.unwrap_or_default(),
            match host.speed {
                None => "as today's".into(),
                Some(speed) if worth(speed, None).is_some() => format!("{speed} × today's"),
                Some(mhz) => format!("{} MHz", whole(mhz)),
            },
            super::assumptions::draw(host, cluster),
            whole(cluster.costs.licensed_cores(host)),
            price.map_or_else(|| "not given".into(), |price| money(price, &cluster.costs)),
        ]
    };
    Some(table(
        &["Model", "Size", "Speed", "Draws", "Licensed cores", "Price"],
        report.purchase?.offers.iter().map(row),
    ))
}
