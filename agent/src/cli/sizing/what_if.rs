//! The flags of `size` that ask "what if", and the cases that they make.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::rules::Watts;
use plimsoll_plan::sizing::WhatIf;

#[derive(clap::Args)]
#[command(
    next_help_heading = "What-ifs, each shown alone; the answer is for all together, with the last --grow and --buy"
)]
pub(super) struct WhatIfArgs {
    /// More VMs like today's, such as 20% or 10%,25%
    #[arg(long, value_name = "PERCENT", value_delimiter = ',', value_parser = |text: &str| percentage(text, 1000.0))]
    grow: Vec<f64>,
    /// More VMs like this one, such as web-1=20
    #[arg(long, value_name = "VM=COUNT", value_parser = copies)]
    add: Vec<(String, usize)>,
    /// This host is gone for good
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    lose: Vec<String>,
    /// Every VM is shrunk as `rightsize` advises
    #[arg(long)]
    rightsized: bool,
    /// New hosts replace today's, such as cores=64,memory_gib=1024; also price, idle_watts, full_watts, sockets
    #[arg(long, value_name = "KIND", value_parser = host_kind)]
    buy: Vec<WhatIf>,
}

impl WhatIfArgs {
    /// The changes of each case: none, each alone, and then all together.
    pub(super) fn cases(&self) -> Vec<Vec<WhatIf>> {
        let each = |grow: &[f64], buy: &[WhatIf]| -> Vec<WhatIf> {
            (self.rightsized.then_some(WhatIf::Rightsized).into_iter())
                .chain(grow.iter().map(|percent| WhatIf::Grow(percent / 100.0)))
                .chain(self.add.iter().map(|(vm, count)| WhatIf::Add(vm.clone(), *count)))
                .chain(self.lose.iter().cloned().map(WhatIf::Lose))
                .chain(buy.iter().cloned())
                .collect()
        };
        let together = each(last(&self.grow), last(&self.buy));
        let alone = each(&self.grow, &self.buy).into_iter().map(|change| vec![change]);
        let others = [Vec::new()].into_iter().chain(alone).filter(|changes| *changes != together);
        others.chain([together.clone()]).collect()
    }
}

fn last<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(1)..]
}

/// Parses `20%`. A bare 0.2 could be a share or a percentage, so the sign is needed.
pub(super) fn percentage(text: &str, most: f64) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').or(Some(text).filter(|text| *text == "0"));
    let percent = number.and_then(|number| number.trim().parse().ok()).filter(|percent| (0.0..=most).contains(percent));
    percent.ok_or_else(|| format!("expected a percentage from 0% to {most}%, with its % sign"))
}

fn copies(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(vm, count)| Some((vm.trim().into(), count.trim().parse().ok()?)));
    parsed
        .filter(|(_, count)| (1..=10_000).contains(count))
        .ok_or("expected a VM and from 1 to 10000 copies, such as web-1=20")
}

fn host_kind(text: &str) -> Result<WhatIf, String> {
    const KEYS: [&str; 6] = ["cores", "memory_gib", "idle_watts", "full_watts", "sockets", "price"];
    let mut values = [None; KEYS.len()];
    for pair in text.split(',') {
        let parsed = pair.split_once('=').and_then(|(key, value)| {
            let key = KEYS.iter().position(|known| known.eq_ignore_ascii_case(&key.trim().replace('-', "_")))?;
            Some((key, value.trim().parse::<f64>().ok()?))
        });
        let (key, value) =
            parsed.ok_or_else(|| format!("expected KEY=NUMBER, with these keys: {}", KEYS.join(", ")))?;
        values[key] = Some(value);
    }
    let [Some(cores), memory_gib @ Some(_), idle, full, sockets, price] = values else {
        return Err("expected both cores and memory_gib, such as cores=64,memory_gib=1024".into());
    };
    if idle.is_some() != full.is_some() {
        return Err("idle_watts and full_watts go together".into());
    }
    if price.is_some_and(|price| !(0.0..=1e12).contains(&price)) {
        return Err("a price is a number that is not negative".into());
    }
    let watts = idle.zip(full).map(|(idle, full)| Watts { idle, full, off: 0.0 });
    let host =
        HostSpec { memory_gib, watts, sockets: sockets.map(|count| count as u32), ..HostSpec::new("new", cores) };
    Cluster { hosts: vec![host.clone()], ..Cluster::default() }.check()?;
    Ok(WhatIf::Buy(Box::new(host), price))
}
