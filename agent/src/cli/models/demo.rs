//! `plimsoll demo`: simulates an office fleet, and runs on it the commands that an operator would run next.

use std::ffi::OsString;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use jiff::tz::TimeZone;
use plimsoll_core::units::Probability;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::costs::Costs;
use plimsoll_data::cluster::rules::Watts;
use plimsoll_data::{Cluster, DEFAULT_STEP_SECONDS, Grid, write_atomic};
use plimsoll_model::{Kind, office};

use super::fit;
use crate::cli::Cli;
use crate::cli::input::{SIMULATED, SeedArg};

const DESKTOPS: usize = 60;
const HOSTS: usize = 10;
const STEPS_PER_DAY: usize = 86_400 / DEFAULT_STEP_SECONDS as usize;
const TRAINING_DAYS: usize = 11;
/// The trace ends at noon on a Wednesday, when the hosts are busiest.
const STEPS: usize = 16 * STEPS_PER_DAY + STEPS_PER_DAY / 2 + 1;

/// Its presence shows that the folder's files are the demo's own, and may be replaced.
const NOTE: (&str, &str) =
    (SIMULATED, "`plimsoll demo` simulated this fleet, and replaces these files when it runs again.\n");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder for the demo's trace, cluster file, models and reports
    #[arg(short, long, value_name = "FOLDER", default_value = "plimsoll-demo")]
    output: PathBuf,
    /// Run the real pilot and its console on a simulated cluster with a fast clock, until Ctrl-C
    #[arg(long, conflicts_with_all = ["output", "seed"])]
    live: bool,
    /// Where to serve that console, on loopback
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9478", requires = "live")]
    listen: SocketAddr,
    #[command(flatten)]
    seed: SeedArg,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        if self.live {
            let risk = Probability::saturating(plimsoll_plan::Settings::default().risk);
            let ready =
                |url: &str| println!("This cluster is simulated, and Ctrl-C ends it. Open the console at {url}/");
            match plimsoll_pilot::demo::run(self.listen, risk, ready)? {}
        }
        let folder = &self.output;
        let zone = TimeZone::UTC;
        let files =
            ["trace.csv", "cluster.toml", "models.json", "size.html", "backtest.html"].map(|name| folder.join(name));
        let [trace_file, cluster_file, models_file, size_file, backtest_file] = &files;
        let taken = files.iter().find(|file| file.exists());
        if let Some(file) = taken {
            ensure!(
                folder.join(NOTE.0).exists(),
                "{} is not the demo's own; choose another folder with -o",
                file.display()
            );
        }

        let start = zone.to_timestamp(office::START.parse()?)?;
        let trace =
            office::trace(DESKTOPS, Grid::starting(start, DEFAULT_STEP_SECONDS, STEPS)?, &zone, self.seed.seed)?;
        let cluster = unpacked(office::cluster(&trace, &zone));
        let in_folder = || folder.display().to_string();
        fs::create_dir_all(folder).and_then(|()| write_atomic(&folder.join(NOTE.0), NOTE.1)).with_context(in_folder)?;
        plimsoll_import::save(&trace, trace_file).and_then(|()| cluster.save(cluster_file)).with_context(in_folder)?;
        println!(
            "This fleet is simulated: {DESKTOPS} office desktops on {} hosts, for {:.1} days, at made-up prices. Real servers are less regular.",
            cluster.hosts.len(),
            trace.grid().days(),
        );

        let training = 0..TRAINING_DAYS * STEPS_PER_DAY;
        let from = trace.grid().time(training.end).to_string();
        let models = fit::fit(&trace, training, &zone, Kind::Default, self.seed.seed);
        write_atomic(models_file, models.to_json()?).with_context(in_folder)?;

        let word = Path::new;
        let inputs = [trace_file, word("--cluster"), cluster_file, word("--models"), models_file];
        show("size", &[&inputs[..], &[word("--report"), size_file]].concat())?;
        let replay = [word("--from"), word(&from), word("--policy"), word("risk"), word("--report"), backtest_file];
        show("backtest", &[&inputs[..], &replay].concat())?;
        println!("\nOpen {} in a browser. For your own VMs, start with `plimsoll import --help`.", size_file.display());
        Ok(())
    }
}

/// The office as it is before anyone has sized it: more hosts, the desktops spread evenly, and prices.
fn unpacked(mut cluster: Cluster) -> Cluster {
    let host = |number| HostSpec { name: format!("host-{number}"), ..cluster.hosts[0].clone() };
    cluster.hosts = (1..=HOSTS).map(host).collect();
    cluster.vms.iter_mut().zip(cluster.hosts.iter().cycle()).for_each(|(vm, host)| vm.host = Some(host.name.clone()));
    cluster.rules.watts = Some(Watts { idle: 120.0, full: 320.0, off: 8.0 });
    cluster.costs = Costs {
        currency: Some("EUR".into()),
        price_per_kwh: Some(0.25),
        co2_kg_per_kwh: Some(0.3),
        pue: Some(1.5),
        host_per_year: Some(2500.0),
        ..Costs::default()
    };
    cluster
}

/// Prints a command line, and runs it.
fn show(command: &str, arguments: &[&Path]) -> Result<()> {
    let words: Vec<_> = arguments.iter().map(|word| word.display().to_string()).collect();
    println!("\n$ plimsoll {command} {}", words.join(" "));
    let arguments = arguments.iter().map(|word| word.as_os_str().to_owned());
    Cli::try_parse_from([OsString::from("plimsoll"), command.into()].into_iter().chain(arguments))?.command.run()
}
