//! The history that vCenter keeps: CPU used, CPU Ready and consumed memory, in means that grow longer with their age.

use std::cell::Cell;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plimsoll_site::meter::{Mean, Past};
use plimsoll_site::{Cause, DriverError};

use super::session::{Call, Vcenter};
use super::xml::{Element, Ref, leaf};

/// In MHz, in milliseconds summed over the vCPUs, and in KiB. All are kept at the default level of statistics.
const COUNTERS: [&str; 3] = ["cpu.usagemhz.average", "cpu.ready.summation", "mem.consumed.average"];
/// The lowest default of `config.vpxd.stats.maxQueryMetrics`.
const MOST_METRICS: usize = 64;

/// A VM whose history is asked for.
pub(super) struct Subject {
    pub(super) vm: Ref,
    /// The speed of a core of its host.
    pub(super) mhz: f64,
    pub(super) vcpus: u32,
}

pub(super) struct Archive {
    /// The numbers of [`COUNTERS`], which differ from one vCenter to the next.
    counters: [String; 3],
    /// The seconds of a step, and for how many seconds such steps are kept. The finest comes first.
    intervals: Vec<(i64, i64)>,
    /// How far vCenter's clock is ahead of ours.
    skew: SignedDuration,
    /// The most VMs that one query may have, as far as refusals have shown.
    most: Cell<usize>,
}

impl Archive {
    pub(super) const BATCH: usize = MOST_METRICS / COUNTERS.len();

    pub(super) fn open(call: &Call) -> Result<Self, DriverError> {
        let manager = call.read(&call.session.service("perfManager"), &["perfCounter", "historicalInterval"])?;
        let name = |counter: &Element| {
            ["groupInfo.key", "nameInfo.key", "rollupType"].map(|part| &*counter.at(part).text).join(".")
        };
        let number = |wanted: &str| {
            let counter = manager.get("perfCounter").children.iter().find(|counter| name(counter) == wanted);
            counter
                .map(|it| it.at("key").text.clone())
                .ok_or_else(|| DriverError::refused(format!("vCenter has no counter {wanted}")))
        };
        let enabled = manager.get("historicalInterval").children.iter().filter(|it| it.at("enabled").is_true());
        let mut intervals =
            Vec::from_iter(enabled.filter_map(|it| it.at("samplingPeriod").value().zip(it.at("length").value())));
        intervals.sort_unstable();
        let now = call
            .ask("CurrentTime", &Ref::new("ServiceInstance", "ServiceInstance"), "")?
            .at("returnval")
            .value::<Timestamp>();
        Ok(Self {
            counters: [number(COUNTERS[0])?, number(COUNTERS[1])?, number(COUNTERS[2])?],
            intervals,
            skew: now.map(|now| now.duration_since(Timestamp::now())).unwrap_or_default(),
            most: Cell::new(Self::BATCH),
        })
    }

    /// A query that is refused is asked in halves: it may be above the limit, or one of its VMs may have been deleted.
    pub(super) fn read(
        &self,
        vcenter: &Vcenter,
        subjects: &[&Subject],
        span: Duration,
    ) -> Vec<Result<Past, DriverError>> {
        if subjects.len() > self.most.get() || subjects.is_empty() {
            return subjects.chunks(self.most.get()).flat_map(|part| self.read(vcenter, part, span)).collect();
        }
        let half = subjects.len().div_ceil(2);
        match vcenter.within(|call| self.query(call, subjects, span)) {
            Ok(pasts) => pasts.into_iter().map(Ok).collect(),
            Err(error) if subjects.len() > 1 && matches!(error.cause(), Cause::Status { status: 403 | 500, .. }) => {
                if error.was_told("maxQueryMetrics") {
                    self.most.set(half);
                }
                subjects.chunks(half).flat_map(|part| self.read(vcenter, part, span)).collect()
            }
            Err(error) => vec![Err(error); subjects.len()],
        }
    }

    fn query(&self, call: &Call, subjects: &[&Subject], span: Duration) -> Result<Vec<Past>, DriverError> {
        let covering = self.intervals.iter().find(|(_, kept)| *kept as u64 >= span.as_secs());
        let &(step, kept) =
            covering.or(self.intervals.last()).ok_or_else(|| DriverError::refused("vCenter keeps no statistics"))?;
        // A range that reaches beyond what an interval keeps comes back in the next coarser one.
        let end = Timestamp::now() + self.skew;
        let seconds = (span.as_secs().min(i64::MAX as u64) as i64).min(kept - step);
        let range = leaf("startTime", format!("{:.0}", end - SignedDuration::from_secs(seconds)))
            + &leaf("endTime", format!("{end:.0}"));
        let metrics = String::from_iter(
            self.counters
                .iter()
                .map(|number| format!("<metricId>{}<instance></instance></metricId>", leaf("counterId", number))),
        );
        let rest = range + &metrics + &leaf("intervalId", step) + "<format>csv</format>";
        let specs = String::from_iter(
            subjects.iter().map(|it| format!("<querySpec>{}{rest}</querySpec>", it.vm.named("entity"))),
        );
        let reply = call.ask_service("QueryPerf", "perfManager", &specs)?;
        let past = |subject: &&Subject| {
            let found = reply.children.iter().find(|it| it.at("entity").reference() == subject.vm);
            found.map(|found| self.past(found, subject)).unwrap_or_default()
        };
        Ok(subjects.iter().map(past).collect())
    }

    /// A step without a figure has -1, or nothing.
    fn past(&self, found: &Element, subject: &Subject) -> Past {
        let [mhz, waited, kib] = self.counters.each_ref().map(|number| {
            let series = found
                .all("value")
                .find(|it| it.at("id.counterId").text == *number && it.at("id.instance").text.is_empty());
            let values = series.into_iter().flat_map(|series| series.at("value").text.split(','));
            Vec::from_iter(values.map(|value| value.parse::<f64>().ok().filter(|value| *value >= 0.0)))
        });
        let stamps = Vec::from_iter(found.at("sampleInfoCSV").text.split(','));
        let mut past = Past::default();
        for (index, pair) in stamps.chunks_exact(2).enumerate() {
            let of = |values: &[Option<f64>]| values.get(index).copied().flatten();
            let (Ok(seconds @ 1..), Ok(end), Some(used)) = (pair[0].parse::<u32>(), pair[1].parse(), of(&mhz)) else {
                continue;
            };
            let ready =
                of(&waited).map(|ms| (ms / 10.0 / f64::from(seconds) / f64::from(subject.vcpus)).min(100.0) as f32);
            let used_gib = of(&kib).filter(|kib| *kib > 0.0).map(|kib| (kib / f64::from(1 << 20)) as f32);
            past.step_seconds = seconds;
            past.means.push(Mean { end, cores: (used / subject.mhz) as f32, ready, pressure: None, used_gib });
        }
        past.means.sort_by_key(|mean| mean.end);
        past
    }
}
