//! The words for what a history cannot tell: one line for each doubt, with what is done about it.

use jiff::tz::TimeZone;
use plimsoll_data::evidence::Doubt;

use crate::wording::{day, lasting, listed, rough, whole};

/// A line names this many VMs or hosts.
const NAMED: usize = 5;

/// A doubt as a warning has it: in lower case, and without a full stop.
#[must_use]
pub fn doubt(doubt: &Doubt, zone: &TimeZone) -> String {
    let days = |days: &f64| lasting(days * 86_400.0);
    let about = |what: &str, names: &[String]| format!("{what}: {}", listed(names, NAMED));
    match doubt {
        Doubt::Old { end, days } => format!(
            "the history ended {} days ago, on {}; import it again to see today's load",
            whole(*days as f64),
            day(*end, zone)
        ),
        Doubt::Short(length) => format!(
            "the history has only {}; two weeks show weekly jobs, and only a month shows monthly ones",
            days(length)
        ),
        Doubt::NoMonth(length) => {
            format!("the history has {}, so a job that runs once a month may be missing from it", days(length))
        }
        Doubt::Gaps { measured, days: length } => format!(
            "only {:.0} % of the history's {} was measured; the load in its gaps is unknown, and may be higher",
            (100.0 * measured).floor(),
            days(length)
        ),
        Doubt::Coarse { seconds, share } => format!(
            "{} in means over {}{}, which hide bursts; this answer leaves room for them, and finer history would \
             need less",
            if *share < 1.0 {
                format!("{:.0} % of the history is", (100.0 * share).ceil())
            } else {
                "the history is".into()
            },
            if *share < 1.0 { "up to " } else { "" },
            lasting((*seconds).into())
        ),
        Doubt::Saturated(hosts) => {
            about("these hosts ran out of CPU, so their VMs wanted more than the history shows", hosts)
        }
        Doubt::Starved(vms) => about("these VMs were starved of CPU, and need more than they used", vms),
        Doubt::Enlarged(vms) => {
            about("these VMs were flat out until they were enlarged, and have not had a week to show their need", vms)
        }
        Doubt::Unmeasured(vms) => about("these VMs have no history", vms),
        Doubt::New(vms) => about("these VMs are new, and count as if they had been there all along", vms),
        Doubt::Gone { vms, cores } => {
            let used = rough((*cores).into());
            about(&format!("these VMs, which used up to {used} cores together, have gone silent and are left out"), vms)
        }
        Doubt::Shifts(vms) => about("these VMs are off at regular times, and need no CPU then", vms),
        Doubt::ZeroMemory(vms) => {
            about("the used memory of these VMs is always zero, so the counter is broken and all theirs counts", vms)
        }
        Doubt::ActiveMemory(vms) => about(
            "the used memory of these VMs rises and falls like active memory, which is less than a guest needs",
            vms,
        ),
    }
}
