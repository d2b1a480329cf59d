//! The controller as a small Linux program, for OpenBMC and SmartNICs.
//! One thread owns the state machine; each connection has a thread that hands it whole messages.

mod durable;
mod listen;
mod load;
#[cfg(feature = "openbmc")]
mod openbmc;
mod options;
mod pins;
mod standards;
mod wake;
mod warning;
mod watch;

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use plimsoll_core::link::{Entry, MAX_MESSAGE};
use plimsoll_core::sampler::Overflow;
use rustix::fs::Mode;
use signal_hook::consts::TERM_SIGNALS;

use crate::listen::Arrival;
use crate::options::{DEFAULT_SOCKET, Options};
use crate::wake::WakeKeeper;
use crate::watch::WatchKeeper;

type Controller = plimsoll_core::link::Controller<Vec<Entry>, Box<Overflow>>;

const TICK: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let Some(mut options) = Options::parse()? else { return Ok(()) };
    if options.only_lower_pins {
        return options.pins.lower();
    }
    rustix::process::umask(Mode::RWXO | Mode::WGRP);
    if options.addresses.is_empty() {
        // If this fails, so does listening there, and that names the cause.
        let _ = Path::new(DEFAULT_SOCKET).parent().map(fs::create_dir_all);
        options.addresses.push(format!("unix:{DEFAULT_SOCKET}"));
    }
    let (sender, arrivals) = mpsc::sync_channel(0);
    let listen = |address: &String| {
        listen::start(address, &options, sender.clone()).with_context(|| format!("cannot listen on {address}"))
    };
    let bound = options.addresses.iter().map(listen).collect::<Result<Vec<_>>>()?;
    serve(options, &bound, &sender, &arrivals)
}

fn serve(options: Options, bound: &[String], sender: &SyncSender<Arrival>, arrivals: &Receiver<Arrival>) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for &signal in TERM_SIGNALS {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let mut keeper = options.state_dir.as_deref().map(WakeKeeper::open).transpose()?;
    let mut watch_keeper = options.state_dir.as_deref().map(WatchKeeper::open).transpose()?;
    #[cfg(feature = "openbmc")]
    let openbmc = openbmc::start(&options, sender)?;
    let table = vec![Entry::VACANT; options.vms.into()];
    let mut controller = if options.has_meter() {
        Controller::watching(table, Box::default(), Box::leak(Box::default()))
    } else {
        Controller::new(table, Box::default())
    };
    let Options { mut pins, load_file, load_scale, .. } = options;
    if let Some(path) = load_file {
        load::follow(path, load_scale, sender.clone());
    }
    // Only now, so that a second copy, which cannot listen, leaves the first one's pins alone.
    pins.open()?;
    bound.iter().for_each(|address| println!("listening on {address}"));

    let micros_since = |start: Instant| start.elapsed().as_micros().try_into().unwrap_or(u32::MAX);
    let mut ticked_at = Instant::now();
    while !stop.load(Ordering::Relaxed) {
        let arrival = arrivals.recv_timeout(if controller.has_work() { Duration::ZERO } else { TICK });
        let power = pins.power();
        #[cfg(feature = "openbmc")]
        let power = openbmc.as_ref().map_or(power, openbmc::OpenBmc::power);
        // Time passes first, so that a new wake delay is not charged for the wait before it.
        let elapsed_ms = ticked_at.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        ticked_at += Duration::from_millis(elapsed_ms.into());
        let levels = controller.tick(elapsed_ms, power);
        pins.set(levels);
        if let Some(keeper) = &mut keeper {
            keeper.follow(&mut controller, power);
        }
        if let (Some(keeper), Some(watch)) = (&mut watch_keeper, controller.watch_mut()) {
            keeper.follow(watch);
        }
        #[cfg(feature = "openbmc")]
        if let (Some(openbmc), Some(keeper)) = (&openbmc, &keeper) {
            openbmc.show(controller.reading(), keeper.wake_time(), levels.power_button())?;
        }

        let start = Instant::now();
        // The connection may have closed before it is answered.
        match arrival {
            Ok(Arrival::Request(request, reply_to)) => {
                let before = controller.wake_delay();
                let reply = controller.handle(&request, &mut [0; MAX_MESSAGE]).map(<[u8]>::to_vec);
                controller.time_request(micros_since(start));
                if let Some(keeper) = keeper.as_mut().filter(|_| controller.wake_delay() != before) {
                    keeper.replace(controller.wake_delay());
                }
                let _ = reply_to.send(reply);
            }
            Ok(Arrival::Reading(reply_to)) => _ = reply_to.send(controller.reading()),
            Ok(Arrival::BadFrame) => controller.count_bad_frame(),
            Ok(Arrival::Measured(utilization)) => {
                if let Some(watch) = controller.watch_mut() {
                    watch.measure(utilization);
                }
            }
            Ok(Arrival::Closed(address)) => bail!("the serial port has closed: {address}"),
            Err(_) => {}
        }
        if controller.has_work() {
            let start = Instant::now();
            controller.work();
            controller.time_slice(micros_since(start));
        }
    }
    if let (Some(keeper), Some(watch)) = (&mut watch_keeper, controller.watch()) {
        keeper.save(watch);
    }
    Ok(())
}
