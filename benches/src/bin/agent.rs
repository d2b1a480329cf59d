//! The agent's CPU and memory over one day, with 200 VMs and 30 days stored.
//!
//! The day runs on a manual clock, so it takes minutes. The history is a real trace, repeated by whole weeks. The
//! guests are idle processes with a guest's command line and threads, read through the real `/proc`. The agent runs
//! in a process of its own, which is also charged for the scraper.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use cpu_time::ProcessTime;
use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Slot;
use plimsoll_data::{Grid, Trace, Vm};
use plimsoll_host::api::Client;
use plimsoll_host::{Agent, Clock, Config};
use plimsoll_import::ReadOptions;
use procfs::process::Process;

const STEPS_A_DAY: usize = 288;
const DAYS_STORED: usize = 30;
/// One every 15 seconds.
const SCRAPES_A_STEP: usize = 20;
const START: Timestamp = Timestamp::constant(1_772_409_600, 0);
const STAND_IN: &str = "qemu-stand-in";
const MEASURED: &str = "measured-agent";

/// Measures the agent's CPU and memory over one day
#[derive(Parser)]
struct Args {
    /// At least a week of history at a step of 5 minutes
    #[arg(default_value = "../shared/bench/bitbrains/trace.csv.gz")]
    trace: PathBuf,
    /// The number of VMs on the host
    #[arg(long, value_name = "N", default_value_t = 200)]
    vms: usize,
}

fn main() -> Result<()> {
    match env::args().collect::<Vec<_>>().as_slice() {
        [role, ..] if role == STAND_IN => stand_in(),
        [role, folder] if role == MEASURED => one_day(Path::new(folder)),
        _ => prepare(&Args::parse()),
    }
}

/// Four vCPU threads and six others, until its input closes.
fn stand_in() -> Result<()> {
    for name in (0..4).map(|n| format!("CPU {n}/KVM")).chain((0..5).map(|_| "worker".to_owned())) {
        thread::Builder::new().name(name).spawn(|| {
            loop {
                thread::park()
            }
        })?;
    }
    println!("started");
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

fn config(folder: &Path) -> Result<Config> {
    let path = folder.join("agent.toml");
    fs::write(&path, "pid_dirs = ['.']\nstate_dir = 'state'\nlisten = '127.0.0.1:0'\ntimezone = 'UTC'\nown_load = 0")?;
    Config::load(Some(&path))
}

fn prepare(args: &Args) -> Result<()> {
    let trace = plimsoll_import::read(&args.trace, &ReadOptions::default())?.trace;
    let whole_weeks = trace.grid().len() / (7 * STEPS_A_DAY) * (7 * STEPS_A_DAY);
    ensure!(trace.grid().step_seconds() == 300 && whole_weeks > 0, "the trace must have a week of 5-minute steps");
    let folder = tempfile::tempdir()?;
    let (mut guests, mut vms) = (Vec::new(), Vec::new());
    for (source, id) in trace.vms().iter().cycle().zip(100..100 + args.vms) {
        let mut command = Command::new(env::current_exe()?);
        command.arg0(STAND_IN).args(["-id", &id.to_string(), "-name", &format!("vm-{id}"), "-m", "8192"]);
        let mut guest = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        guest.stdout.take().context("no output")?.read_exact(&mut [0; 8])?;
        fs::write(folder.path().join(format!("{id}.pid")), guest.id().to_string())?;
        guests.push(guest);
        let usage: Vec<_> =
            source.usage[..whole_weeks].iter().copied().cycle().take(DAYS_STORED * STEPS_A_DAY).collect();
        vms.push(Vm {
            ready: Some(usage.iter().map(|cores| cores / 3.0).collect()),
            ..Vm::new(format!("vm-{id}"), usage)
        });
    }
    let steps = DAYS_STORED * STEPS_A_DAY;
    let grid = Grid::new(Slot((START.as_second() / 300) as u32 + 1 - steps as u32), 300, steps)?;
    let seeded =
        plimsoll_host::seed(&config(folder.path())?, Clock::manual(START), &Trace::new(grid, vms)?, None, false)?;
    println!("{} VMs, {} samples stored", seeded.vms, seeded.samples);

    ensure!(
        Command::new(env::current_exe()?).arg0(MEASURED).arg(folder.path()).status()?.success(),
        "the measured day failed"
    );
    println!(
        "database  {:8.1} MiB",
        fs::metadata(folder.path().join("state/history.db"))?.len() as f64 / f64::from(1 << 20)
    );
    guests.iter_mut().try_for_each(|guest| guest.wait().map(drop))?;
    Ok(())
}

fn one_day(folder: &Path) -> Result<()> {
    let config = config(folder)?;
    let clock = Clock::manual(START);
    let step = config.step();
    let mut agent = Agent::start(config, clock.clone())?;
    agent.tick();
    let (fits, mut steps, mut scrapes) = (cpu_seconds()?, 0.0, 0.0);
    // The day's last step would begin the next day's fits.
    for _ in 1..STEPS_A_DAY {
        let began = cpu_seconds()?;
        clock.advance(step, SignedDuration::ZERO);
        agent.tick();
        let stepped = cpu_seconds()?;
        (0..SCRAPES_A_STEP).try_for_each(|_| scrape(agent.url()))?;
        (steps, scrapes) = (steps + stepped - began, scrapes + cpu_seconds()? - stepped);
    }
    let state = Client::new(agent.url(), None, None)?.host()?;
    ensure!(state.risk.is_some() && state.usage.is_some() && state.problems.is_empty(), "{:?}", state.problems);
    println!("{} fits, {} failed", state.fits.succeeded, state.fits.failed);
    let parts = [("fits", fits), ("steps", steps), ("scrapes", scrapes), ("in all", fits + steps + scrapes)];
    for (part, seconds) in parts {
        println!("{part:<10}{seconds:8.1} CPU s a day, {:.3} % of a core", seconds / 864.0);
    }
    let peak_mib = Process::myself()?.status()?.vmhwm.context("no VmHWM")? as f64 / 1024.0;
    println!("peak RSS  {peak_mib:8.1} MiB");
    ensure!(fits + steps + scrapes < 864.0 && peak_mib < 100.0, "the targets are 1 % of a core and 100 MiB");
    Ok(())
}

fn cpu_seconds() -> Result<f64> {
    Ok(ProcessTime::try_now()?.as_duration().as_secs_f64())
}

fn scrape(url: &str) -> Result<()> {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://"))?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    ensure!(io::read_to_string(stream)?.contains("plimsoll_vm_forecast_cores{"), "a scrape had no forecast");
    Ok(())
}
