//! `plimsoll controller`: shows any controller's state and counters, without disturbing its session.

use anyhow::{Context, Result};
use plimsoll_core::link::{Answer, Power, Status};
use plimsoll_host::link::Address;
use plimsoll_host::replay::describe;

use super::{TimeoutArg, runtime};
use crate::cli::output::{Cell, FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// ipmi:/dev/ipmi0, unix:PATH, tcp:HOST:PORT or `serial:DEVICE[@BAUD]`; the last three may follow mctp+ or ipmi+
    #[arg(value_name = "ADDRESS", default_value = "tcp:127.0.0.1:7430")]
    address: Address,
    #[command(flatten)]
    timeout: TimeoutArg,
    #[command(flatten)]
    format: FormatArg,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let asked = plimsoll_host::link::status(args.address.clone(), args.timeout.timeout.duration());
    let status = runtime()?.block_on(asked).with_context(|| args.address.to_string())?;
    let mut rows = Rows::stdout(args.format.format, &["name", "value"])?;
    for (name, value) in facts(&status) {
        rows.push(&[name.into(), value])?;
    }
    Ok(rows.finish()?)
}

fn facts(status: &Status) -> Vec<(&'static str, Cell<'static>)> {
    let Status { counters, timings, .. } = status;
    let risk = if let Answer::Known(risk) = status.answer { Some(risk) } else { None };
    let yes_no = |yes| if yes { "yes" } else { "no" };
    let power = match status.power {
        Power::On => "on",
        Power::Off => "off",
        _ => "not wired",
    };
    vec![
        ("uptime_seconds", status.uptime_seconds.into()),
        ("session", yes_no(status.epoch != 0).into()),
        ("vms", u32::from(status.vms).into()),
        ("capacity", u32::from(status.capacity).into()),
        ("answer", describe(status.answer).into()),
        ("answer_age_seconds", status.answer_age_seconds.into()),
        ("risk", risk.map(|risk| Cell::number(risk.corrected().get(), 5)).into()),
        ("raw_risk", risk.map(|risk| Cell::number(risk.raw().get(), 5)).into()),
        ("standard_error", risk.map(|risk| Cell::number(risk.standard_error().get(), 5)).into()),
        ("alert", risk.map(|risk| yes_no(risk.alert())).into()),
        ("host_power", power.into()),
        ("wake_seconds", status.wake_seconds.map_or("none".into(), Cell::from)),
        ("requests", counters.requests.into()),
        ("repeats", counters.repeats.into()),
        ("refusals", counters.refusals.into()),
        ("bad_frames", counters.bad_frames.into()),
        ("sessions", counters.sessions.into()),
        ("steps", counters.steps.into()),
        ("abandoned", counters.abandoned.into()),
        ("silences", counters.silences.into()),
        ("wakes", counters.wakes.into()),
        ("dropped_wakes", counters.dropped_wakes.into()),
        ("longest_request_micros", timings.longest_request.into()),
        ("longest_slice_micros", timings.longest_slice.into()),
        ("assessment_micros", timings.assessment.into()),
    ]
}
