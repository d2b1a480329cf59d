//! `plimsoll controller`: shows any controller's state and counters, without disturbing its session.

use anyhow::{Context, Result};
use jiff::Timestamp;
use plimsoll_core::link::{Answer, Power, Risk, Status, Terms, WatchStatus};
use plimsoll_host::link::Address;
use plimsoll_host::replay::describe;

use super::{TimeoutArg, runtime};
use crate::cli::output::{Cell, FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// ipmi:/dev/ipmi0, unix:PATH, tcp:HOST:PORT,key=FILE or `serial:DEVICE[@BAUD]`; the last three may follow mctp+ or ipmi+
    #[arg(value_name = "ADDRESS", default_value = "unix:/run/plimsoll-linux/link")]
    address: Address,
    #[command(flatten)]
    timeout: TimeoutArg,
    #[command(flatten)]
    format: FormatArg,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let asked = plimsoll_host::link::status(args.address.clone(), args.timeout.timeout.duration());
    let (status, watch) = runtime()?.block_on(asked).with_context(|| args.address.to_string())?;
    let mut rows = Rows::stdout(args.format.format, &["name", "value"])?;
    for (name, value) in
        sensor(&status, watch.as_ref()).into_iter().chain(facts(&status)).chain(watch.iter().flat_map(watch_facts))
    {
        rows.push(&[name.into(), value])?;
    }
    Ok(rows.finish()?)
}

/// What the pins and sensors show.
fn sensor(status: &Status, watch: Option<&WatchStatus>) -> [(&'static str, Cell<'static>); 3] {
    let (source, answer) = watch.filter(|it| it.is_shown).map_or(("host", status.answer), |it| ("board", it.answer));
    let risk = known(answer);
    [
        ("sensor_risk", risk.map(|risk| Cell::number(risk.corrected().get(), 5)).into()),
        ("sensor_alert", risk.map(|risk| yes_or_no(risk.alert())).into()),
        ("sensor_source", risk.map_or("none", |_| source).into()),
    ]
}

fn known(answer: Answer) -> Option<Risk> {
    if let Answer::Known(risk) = answer { Some(risk) } else { None }
}

fn yes_or_no(yes: bool) -> &'static str {
    if yes { "yes" } else { "no" }
}

fn watch_facts(watch: &WatchStatus) -> [(&'static str, Cell<'static>); 5] {
    let risk = known(watch.answer);
    let expires = |terms: Terms| {
        Timestamp::from_second(i64::from(terms.expires.0).saturating_mul(terms.step_seconds.into())).ok()
    };
    [
        ("board_answer", describe(watch.answer).into()),
        ("board_risk", risk.map(|risk| Cell::number(risk.corrected().get(), 5)).into()),
        ("board_utilization", watch.utilization.map(|busy| Cell::number(busy.percent(), 1)).into()),
        ("board_measurements", watch.measurements.into()),
        ("board_model_expires", watch.terms.and_then(expires).map_or("none".into(), Cell::from)),
    ]
}

fn facts(status: &Status) -> Vec<(&'static str, Cell<'static>)> {
    let Status { counters, timings, .. } = status;
    let risk = known(status.answer);
    let power = match status.power {
        Power::On => "on",
        Power::Off => "off",
        _ => "not wired",
    };
    vec![
        ("uptime_seconds", status.uptime_seconds.into()),
        ("session", yes_or_no(status.epoch != 0).into()),
        ("vms", u32::from(status.vms).into()),
        ("capacity", u32::from(status.capacity).into()),
        ("answer", describe(status.answer).into()),
        ("answer_age_seconds", status.answer_age_seconds.into()),
        ("risk", risk.map(|risk| Cell::number(risk.corrected().get(), 5)).into()),
        ("raw_risk", risk.map(|risk| Cell::number(risk.raw().get(), 5)).into()),
        ("standard_error", risk.map(|risk| Cell::number(risk.standard_error().get(), 5)).into()),
        ("alert", risk.map(|risk| yes_or_no(risk.alert())).into()),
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
