//! The flags of `size` that ask "what if", and the cases that they make.

use anyhow::{Result, ensure};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::rules::Watts;
use plimsoll_data::{Cluster, printable};
use plimsoll_plan::sizing::{Model, Variants, WhatIf};

#[derive(clap::Args)]
#[command(next_help_heading = "What-ifs, each shown alone; the answer is for all together, with the last --grow")]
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
    /// A model to replace today's hosts, such as name=R760,cores=64,memory_gib=1024,price=18000; also speed,
    /// threads_per_core, sockets, idle_watts and full_watts. Of several, the cheapest is proposed
    #[arg(long, value_name = "MODEL", value_parser = model)]
    buy: Vec<Model>,
}

impl WhatIfArgs {
    pub(super) fn variants(&self) -> Result<Variants> {
        let each = |grow: &[f64]| -> Vec<WhatIf> {
            (self.rightsized.then_some(WhatIf::Rightsized).into_iter())
                .chain(grow.iter().map(|percent| WhatIf::Grow(percent / 100.0)))
                .chain(self.add.iter().map(|(vm, count)| WhatIf::Add(vm.clone(), *count)))
                .chain(self.lose.iter().cloned().map(WhatIf::Lose))
                .collect()
        };
        for (at, Model { name, .. }) in self.buy.iter().enumerate() {
            ensure!(
                self.buy[..at].iter().all(|other| other.name != *name),
                "two models are called {name:?}; give each --buy its own `name=`"
            );
        }
        let last_growth = &self.grow[self.grow.len().saturating_sub(1)..];
        Ok(Variants { alone: each(&self.grow), together: each(last_growth), models: self.buy.clone() })
    }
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

fn model(text: &str) -> Result<Model, String> {
    const KEYS: [&str; 8] =
        ["cores", "memory_gib", "price", "speed", "threads_per_core", "sockets", "idle_watts", "full_watts"];
    let mut name = None;
    let mut values = [None; KEYS.len()];
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let Some((key, value)) = pair.split_once('=') else {
            return Err(format!("{pair:?} is not KEY=VALUE; commas part the keys, so write 18000 and 2.5"));
        };
        let key = key.trim().to_lowercase().replace('-', "_");
        let value = value.trim();
        if key == "name" {
            name = Some(printable(value).into_owned()).filter(|name| !name.is_empty());
            continue;
        }
        let at = KEYS.iter().position(|known| *known == key);
        let at = at.ok_or_else(|| format!("there is no key {key:?}; the keys are name, {}", KEYS.join(", ")))?;
        let number = value.parse::<f64>().map_err(|_| format!("`{key}` takes a plain number, and not {value:?}"))?;
        if values[at].replace(number).is_some() {
            return Err(format!("`{key}` is given twice; give each model its own --buy"));
        }
    }
    let [Some(cores), Some(memory_gib), price, speed, threads, sockets, idle, full] = values else {
        return Err("expected both cores and memory_gib, such as cores=64,memory_gib=1024".into());
    };
    if idle.is_some() != full.is_some() {
        return Err("idle_watts and full_watts go together".into());
    }
    if price.is_some_and(|price| !(0.0..=1e12).contains(&price)) {
        return Err("a price is a number that is not negative".into());
    }
    if threads.into_iter().chain(sockets).any(|count| count.fract() != 0.0) {
        return Err("sockets and threads_per_core are whole numbers".into());
    }
    let host = HostSpec {
        memory_gib: Some(memory_gib),
        speed,
        threads_per_core: threads.map(|count| count as u32),
        sockets: sockets.map(|count| count as u32),
        watts: idle.zip(full).map(|(idle, full)| Watts { idle, full, off: 0.0 }),
        ..HostSpec::new("new", cores)
    };
    Cluster { hosts: vec![host.clone()], ..Cluster::default() }.check()?;
    let described = || {
        let speed = speed.map(|speed| format!(", speed {speed}")).unwrap_or_default();
        let price = price.map(|price| format!(", at {price}")).unwrap_or_default();
        format!("a host of {cores} cores and {memory_gib} GiB{speed}{price}")
    };
    Ok(Model { name: name.unwrap_or_else(described), host, price })
}
