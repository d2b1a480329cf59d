//! Turns usage into cores and Ready into percent per vCPU, and refuses values that cannot be in the unit claimed.

use std::fmt;

use jiff::Timestamp;
use plimsoll_core::units::Cores;

use super::part::Sample;
use super::summary::Cases;
use super::{Part, ReadError, ReadOptions, Summary, memory, quoted};

/// What usage is measured in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// Physical cores.
    #[default]
    Cores,
    /// 100 when all of the VM's vCPUs are busy.
    Percent,
    /// 1 when all of the VM's vCPUs are busy.
    Ratio,
    /// Megahertz, which the speed of a core turns into cores.
    Mhz,
}

/// How a unit is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The format or the exporter has no other.
    #[default]
    Format,
    /// A header or a cell names it.
    Header,
    /// The user named it.
    Flag,
    /// Nothing names it, but the wide form is in cores.
    Assumed,
    /// Nothing names it, so the user must.
    Unknown,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cores => "cores",
            Self::Percent => "percent",
            Self::Ratio => "ratio",
            Self::Mhz => "MHz",
        })
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Format => "from the format",
            Self::Header => "from the file",
            Self::Flag => "from --unit",
            Self::Assumed => "assumed; set another with --unit",
            Self::Unknown => "unknown",
        })
    }
}

const ASK: &str = "give the unit with --unit cores, percent, ratio or mhz, and any factor with --scale";

const LACKS_SPEED: &str = "has usage in MHz, but the speed of its host's cores is unknown; give it with --core-mhz, or \
                           import an RVTools workbook with it";

/// Fleets whose typical VM peaks above 16 busy vCPUs, and VMs above 64, are rarer than columns in percent.
const TYPICAL_PEAK_CORES: f32 = 17.0;
const HIGHEST_PEAK_CORES: f32 = 68.0;

/// Emulator threads lift a VM somewhat above its vCPUs, and by up to a core while it migrates.
fn most_cores(vcpus: u32) -> f32 {
    1.5 * vcpus as f32 + 1.0
}

/// Converts every VM's samples in place.
pub(super) fn convert(vms: &mut [Part], options: &ReadOptions, summary: &mut Summary) -> Result<(), ReadError> {
    let mut peaks = Vec::new();
    for vm in &mut *vms {
        settle_vcpus(vm, options);
        settle(vm, options, summary)
            .and_then(|()| to_cores(vm, options, summary))
            .and_then(|()| check_usage(vm, summary))
            .and_then(|()| to_ready(vm, summary))
            .map_err(|problem| ReadError::at(&vm.origin, format!("VM {} {problem}", quoted(&vm.name))))?;
        memory::convert(vm, summary);
        peaks.push(assumed_peak(vm));
    }
    check_assumed(peaks.into_iter().zip(&*vms).filter_map(|(peak, vm)| Some((peak?, vm))).collect(), summary)
}

/// Finds the vCPUs of samples that have none. An earlier trace's come last, since the VM may have been resized since.
fn settle_vcpus(vm: &mut Part, options: &ReadOptions) {
    let latest = |is_earlier: bool| {
        vm.settings.iter().rev().filter(|setting| setting.is_earlier == is_earlier).find_map(|setting| setting.vcpus)
    };
    let stated = latest(false);
    let stored = latest(true);
    vm.vcpus = vm.vcpus.or(stated).or(options.vcpus).or(stored);
    if stated.is_none() && stored.is_some() {
        vm.settings.iter_mut().filter(|setting| !setting.is_earlier).for_each(|setting| setting.vcpus = vm.vcpus);
    }
}

/// Applies `--unit` to the settings that usage was measured under.
fn settle(vm: &mut Part, options: &ReadOptions, summary: &mut Summary) -> Result<(), String> {
    let mut used = vec![false; vm.settings.len()];
    vm.usage.iter().filter(|sample| !sample.value.is_nan()).for_each(|sample| used[sample.setting as usize] = true);
    let mut overridden = None;
    let has_speed = |setting: &super::Setting| {
        options.unit.is_none() && options.core_mhz.or(setting.core_mhz).or(vm.core_mhz).is_some()
    };
    for (setting, _) in vm.settings.iter_mut().zip(used).filter(|(setting, used)| *used && !setting.is_earlier) {
        match (setting.unit, options.unit) {
            ((_, Basis::Unknown), None) => return Err(format!("has usage in a unit that nothing names; {ASK}")),
            // With nothing else to go by, the factor is what turns MHz into cores.
            ((Unit::Mhz, _), None | Some(Unit::Cores)) if options.scale.is_some() && !has_speed(setting) => {
                setting.unit = (Unit::Cores, Basis::Flag);
            }
            ((_, Basis::Format), _) | (_, None) => {}
            ((named, basis), Some(unit)) => {
                overridden = overridden.or((basis == Basis::Header && named != unit).then_some(named));
                setting.unit = (unit, Basis::Flag);
            }
        }
        summary.units.insert(setting.unit);
    }
    if let Some(named) = overridden {
        summary.warn("VMs whose file names another unit than --unit", Cases::one(format!("{} in {named}", vm.name)));
    }
    Ok(())
}

fn to_cores(vm: &mut Part, options: &ReadOptions, summary: &mut Summary) -> Result<(), String> {
    let is_in_cores = options.scale.is_none() && vm.settings.iter().all(|setting| setting.unit.0 == Unit::Cores);
    if is_in_cores && !vm.usage.iter().any(|sample| sample.value < 0.0) {
        return Ok(());
    }
    let mut negative = Cases::default();
    for sample in vm.usage.iter_mut().filter(|sample| !sample.value.is_nan()) {
        if sample.value < 0.0 {
            negative.add(|| format!("{} at {}", vm.name, time(sample)));
            sample.value = f32::NAN;
            continue;
        }
        let setting = &vm.settings[sample.setting as usize];
        let (unit, basis) = setting.unit;
        let vcpus =
            || setting.vcpus.or(vm.vcpus).map(f64::from).ok_or_else(|| lacks_vcpus(&format!("usage in {unit}")));
        let cores_each = match unit {
            Unit::Cores => 1.0,
            Unit::Percent => vcpus()? / 100.0,
            Unit::Ratio => vcpus()?,
            Unit::Mhz => 1.0 / options.core_mhz.or(setting.core_mhz).or(vm.core_mhz).ok_or(LACKS_SPEED)?,
        };
        let scale = options.scale.filter(|_| basis != Basis::Format).unwrap_or(1.0);
        sample.value = (f64::from(sample.value) * scale * cores_each) as f32;
    }
    summary.warn("skipped negative usage", negative);
    Ok(())
}

fn lacks_vcpus(what: &str) -> String {
    format!("has {what}, but its vCPUs are unknown; give them in a `vcpus` column, with --cluster or with --vcpus")
}

/// A few samples far above the vCPUs are kept, unless the unit was only assumed. Many mean that the unit is wrong.
fn check_usage(vm: &Part, summary: &mut Summary) -> Result<(), String> {
    let least_vcpus = vm.settings.iter().filter_map(|setting| setting.vcpus).chain(vm.vcpus).min();
    let harmless = least_vcpus.map_or(f32::MAX, most_cores).min(Cores::MAX.get());
    if !vm.usage.iter().any(|sample| sample.value > harmless) {
        return Ok(());
    }
    let (mut far, mut measured, mut refused) = (Cases::default(), 0, 0);
    for sample in vm.usage.iter().filter(|sample| !sample.value.is_nan()) {
        let cores = sample.value;
        let setting = &vm.settings[sample.setting as usize];
        measured += 1;
        if cores > Cores::MAX.get() {
            return Err(format!("would use {cores} cores at {}, so the units are wrong; {ASK}", time(sample)));
        }
        if let Some(vcpus) = setting.vcpus.or(vm.vcpus).filter(|&vcpus| cores > most_cores(vcpus)) {
            far.add(|| format!("{cores} cores at {}, with {vcpus} vCPUs", time(sample)));
            refused += match setting.unit {
                _ if setting.is_earlier => 0,
                (Unit::Cores, Basis::Flag) => 0,
                (_, Basis::Assumed) => vm.usage.len(),
                _ => 100,
            };
        }
    }
    if refused >= measured && refused > 0 {
        return Err(format!("would use {}, so the units or the vCPUs are wrong; {ASK}", far.examples[0]));
    }
    far.examples.iter_mut().for_each(|example| *example = format!("{} uses {example}", vm.name));
    summary.warn("kept usage far above the vCPUs", far);
    Ok(())
}

fn to_ready(vm: &mut Part, summary: &mut Summary) -> Result<(), String> {
    let (mut impossible, mut measured) = (Cases::default(), 0);
    for sample in vm.ready.iter_mut().filter(|sample| !sample.value.is_nan()) {
        let setting = &vm.settings[sample.setting as usize];
        measured += 1;
        if setting.ready_summed {
            sample.value /= setting.vcpus.or(vm.vcpus).ok_or_else(|| lacks_vcpus("Ready summed over vCPUs"))? as f32;
        }
        // Counters that are read a moment apart can give a little more than the whole interval.
        if (0.0..=110.0).contains(&sample.value) {
            sample.value = sample.value.min(100.0);
        } else {
            impossible.add(|| format!("{} % at {}", sample.value, time(sample)));
            sample.value = f32::NAN;
        }
    }
    if impossible.count > 1 && impossible.count * 100 > measured {
        let example = &impossible.examples[0];
        return Err(format!("would have a Ready of {example}, so the units are wrong: Ready is percent per vCPU"));
    }
    impossible.examples.iter_mut().for_each(|example| *example = format!("{} has {example}", vm.name));
    summary.warn("skipped Ready outside 0 to 100 %", impossible);
    Ok(())
}

/// The highest of a VM's samples that were taken as cores for want of a unit.
fn assumed_peak(vm: &Part) -> Option<f32> {
    let mut peak = -1.0;
    for sample in &vm.usage {
        if sample.value > peak && vm.settings[sample.setting as usize].unit.1 == Basis::Assumed {
            peak = sample.value;
        }
    }
    (peak >= 0.0).then_some(peak)
}

/// Where no vCPUs bear out that unlabelled columns are cores, refuses those that look like percent and doubts the rest.
fn check_assumed(mut peaks: Vec<(f32, &Part)>, summary: &mut Summary) -> Result<(), ReadError> {
    peaks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let may_be_ratio = peaks.iter().all(|(peak, _)| *peak <= 1.1) && peaks.iter().any(|(_, vm)| vm.vcpus > Some(1));
    peaks.retain(|(_, vm)| may_be_ratio || vm.vcpus.is_none());
    let Some(&(peak, vm)) = peaks.last() else { return Ok(()) };
    if peak > HIGHEST_PEAK_CORES || peaks[peaks.len() / 2].0 > TYPICAL_PEAK_CORES {
        let column = quoted(&vm.name);
        return Err(ReadError::at(&vm.origin, format!("column {column} reaches {peak}, which may be percent; {ASK}")));
    }
    let cases = Cases { count: peaks.len(), examples: vec![format!("{} reaches {peak}", vm.name)] };
    summary.warn("columns that name no unit were taken as cores, which --unit confirms or changes", cases);
    Ok(())
}

pub(super) fn time(sample: &Sample) -> Timestamp {
    Timestamp::from_second(sample.time.into()).expect("any u32 is a second that jiff knows")
}
