//! From parts to a trace: one series per VM, one step for all, and a grid that spans them within the limits.

use plimsoll_core::units::Slot;

use super::cadence::is_coarser;
use super::layers::{self, Layer};
use super::part::Sample;
use super::resample::{self, Merge};
use super::summary::Cases;
use super::{
    History, Part, ReadError, Reading, Summary, check_samples, check_vms, identity, quoted, reuse, strays, twins, unit,
};
use plimsoll_data::{DEFAULT_STEP_SECONDS, Grid, MEMORY_USED, Period, Timeline, Trace, Vm, limits};

/// Below this many values a grid is cheap, however empty it is.
const SMALL_GRID: usize = 1 << 25;
const COARSE: &str = "coarse history hides bursts";

impl History<'_> {
    /// Puts everything that was added on one grid.
    pub fn finish(mut self) -> Result<Reading, ReadError> {
        self.settle_inventory()?;
        let Self { options, mut parts, inventory, earlier_step, mut summary, .. } = self;
        if !parts.iter().any(|part| part.has_usage() && !part.is_earlier()) {
            return Err(nothing_read(
                &parts,
                !inventory.is_empty(),
                options.from.or(options.until).is_some(),
                &summary,
            ));
        }
        reuse::separate(&mut parts, &mut summary);
        inventory.identify(&mut parts);
        twins::separate(&mut parts, &mut summary);
        let mut vms = identity::join(parts);
        inventory.describe(&mut vms);
        let mut vms = identity::join(vms);
        identity::describe(&mut vms, options.cluster.map_or(&[], |cluster| &cluster.vms));
        let mut vms = identity::join(vms);
        check_vms(vms.len()).map_err(ReadError)?;
        identity::doubt_spellings(&vms, &mut summary);
        unit::convert(&mut vms, options, &mut summary)?;
        for vm in &mut vms {
            merge_repeats(vm, &mut summary)?;
        }
        let step = choose_step(&vms, options.step_seconds, earlier_step, &mut summary)?;
        strays::leave_out(&mut vms, step, &mut summary);
        let mut samples = 0;
        for vm in &mut vms {
            layers::join(vm, step, options.window().start, &mut summary);
            samples += vm.series().map(Vec::len).sum::<usize>();
            check_samples(samples).map_err(ReadError)?;
        }
        let grid = span(&vms, step, &summary)?;
        let vms: Vec<Vm> = vms.into_iter().map(|vm| on_grid(&vm, grid)).collect();
        let longest = vms.iter().map(|vm| vm.longest_mean_seconds(grid)).max().filter(|&longest| longest > step);
        if let Some(longest) = longest.filter(|&longest| is_coarser(longest, DEFAULT_STEP_SECONDS)) {
            let example = format!("some samples are means over {}", Period::from_seconds(longest));
            summary.warn(COARSE, Cases::one(example));
        }
        for vm in vms.iter().filter(|vm| vm.lifetime().is_none()) {
            summary.remark("VMs with no usage at all", Cases::one(&vm.name));
        }
        for vm in vms.iter().filter(|vm| plimsoll_data::is_container(&vm.id)) {
            summary.remark("containers, which are kept; a cluster file must pin them", Cases::one(&vm.name));
        }
        let trace = Trace::new(grid, vms).and_then(|trace| inventory.place(trace));
        Ok(Reading { trace: trace.map_err(|error| ReadError(error.to_string()))?, summary, inventory })
    }
}

fn nothing_read(parts: &[Part], has_inventory: bool, has_window: bool, summary: &Summary) -> ReadError {
    let mut problem =
        parts.iter().find(|part| !part.is_earlier()).map(|part| format!("{}: ", part.origin)).unwrap_or_default();
    problem += "there are no samples of CPU usage";
    if has_window {
        problem += " between --from and --until";
    }
    if has_inventory {
        problem += "; an inventory only describes VMs, so import it together with their history, or leave out -o and \
                    give --write-cluster";
    }
    problem.extend(summary.notes.iter().map(|note| format!("; {note}")));
    ReadError(problem)
}

fn merge_repeats(vm: &mut Part, summary: &mut Summary) -> Result<(), ReadError> {
    let layers: Vec<Layer> = vm.settings.iter().map(Layer::of).collect();
    let repeats = resample::merge_repeats(&mut vm.usage, &layers, resample::mean, &vm.name);
    if vm.named_by_guess && repeats.conflicts.count > 1 && repeats.conflicts.count * 2 > vm.usage.len() {
        let problem = format!(
            "most times have several values, such as {}; if these are several VMs, name them in a column `vm`, or \
             give each a file with a name of its own",
            plimsoll_data::printable(&repeats.conflicts.examples[0])
        );
        return Err(ReadError::at(&vm.origin, problem));
    }
    summary.repeats += repeats.count;
    summary.warn("averaged different values for one VM and time", repeats.conflicts);
    resample::merge_repeats(&mut vm.memory_used, &layers, resample::highest, "");
    for series in [&mut vm.ready].into_iter().chain(vm.extra.values_mut()) {
        resample::merge_repeats(series, &layers, resample::mean, "");
    }
    Ok(())
}

/// The step that was asked for, else the earlier trace's or the default, else the typical VM's own if that is coarser.
fn choose_step(
    vms: &[Part],
    asked: Option<u32>,
    earlier: Option<u32>,
    summary: &mut Summary,
) -> Result<u32, ReadError> {
    let mut cadences: Vec<(u32, &Part)> = vms.iter().filter_map(|vm| Some((layers::finest(vm)?, vm))).collect();
    cadences.sort_by_key(|(cadence, _)| *cadence);
    let mut step = asked.or(earlier).unwrap_or(DEFAULT_STEP_SECONDS);
    if let Some(&(typical, vm)) = cadences.get(cadences.len().saturating_sub(1) / 2) {
        summary.source_step_seconds = Some(typical);
        let apart = format!("the samples are {} apart", Period::from_seconds(typical));
        if typical > 86_400 {
            return Err(ReadError::at(&vm.origin, format!("{apart}, and the longest step is a day")));
        } else if is_coarser(typical, step) && asked.is_some() {
            let problem = format!("{apart}, which is coarser than --step {}", Period::from_seconds(step));
            return Err(ReadError::at(&vm.origin, problem));
        } else if is_coarser(typical, step) {
            step = typical;
        }
        if is_coarser(typical, DEFAULT_STEP_SECONDS) {
            summary.warn(COARSE, Cases::one(apart));
        }
    }
    let is_unstated = |vm: &Part| vm.settings.iter().all(|setting| setting.interval_seconds.is_none());
    for (cadence, vm) in cadences.into_iter().filter(|(cadence, vm)| is_coarser(*cadence, step) && is_unstated(vm)) {
        let example = format!("{} every {}", vm.name, Period::from_seconds(cadence));
        summary.warn("VMs sampled less often than the step, whose other steps are missing", Cases::one(example));
    }
    Ok(step)
}

/// The grid from the first value to the last.
fn span(vms: &[Part], step: u32, summary: &Summary) -> Result<Grid, ReadError> {
    let is_measured = |sample: &&Sample| !sample.value.is_nan();
    let all = || vms.iter().flat_map(|vm| vm.series().map(move |series| (series, vm)));
    let firsts = all().filter_map(|(series, vm)| Some((series.iter().find(is_measured)?.time, vm)));
    let lasts = all().filter_map(|(series, vm)| Some((series.iter().rfind(is_measured)?.time, vm)));
    let ends = firsts.min_by_key(|(slot, _)| *slot).zip(lasts.max_by_key(|(slot, _)| *slot));
    let (first, last) = ends.ok_or_else(|| nothing_read(vms, false, false, summary))?;
    let grid = Grid::new(Slot(first.0), step, (last.0 - first.0) as usize + 1);
    let grid = grid.map_err(|error| ReadError::at(&last.1.origin, error))?;
    let refused = |problem: String| {
        let end = |index, vm: &Part| format!("{} (VM {} in {})", grid.time(index), quoted(&vm.name), vm.origin);
        let from = end(0, first.1);
        let to = end(grid.len() - 1, last.1);
        ReadError(format!("the samples run from {from} to {to}, {problem}; {MEND_SPAN}"))
    };
    if grid.days() > limits::SPAN_DAYS as f64 + 1.0 {
        return Err(refused(format!("which is more than {} days", limits::SPAN_DAYS)));
    }
    let series: usize = vms.iter().map(|vm| 1 + vm.series().skip(1).filter(|series| !series.is_empty()).count()).sum();
    let values = series.saturating_mul(grid.len());
    if values > limits::VALUES {
        return Err(refused(format!("which takes {values} values, and the limit is {}", limits::VALUES)));
    }
    let samples = || all().flat_map(|(series, _)| series).filter(is_measured);
    if values > limits::SPARSE_VALUES && samples().count() < values / 100 {
        return Err(refused(format!(
            "where {} VMs take {values} values of which under a hundredth are samples, and the limit for that is {}",
            vms.len(),
            limits::SPARSE_VALUES
        )));
    }
    if values > SMALL_GRID {
        let mut used = vec![false; grid.len()];
        samples().for_each(|sample| used[(sample.time - first.0) as usize] = true);
        if used.iter().filter(|used| **used).count() * 10 < used.len() {
            return Err(refused("but over nine tenths of that time have no sample".into()));
        }
    }
    Ok(grid)
}

const MEND_SPAN: &str = "mend any stray time, give a longer --step, or import a part with --from and --until";

fn on_grid(vm: &Part, grid: Grid) -> Vm {
    let step = grid.step_seconds();
    let measured = |series: &[Sample], merge: Merge| {
        series.iter().any(|sample| !sample.value.is_nan()).then(|| resample::values(series, grid, merge))
    };
    let mut host = Timeline::default();
    let mut resizes = Timeline::default();
    let mut means = Timeline::default();
    let mut memory_gib = vm.memory_gib;
    let mut stored_memory_gib = None;
    for run in vm.usage.chunk_by(|a, b| a.setting == b.setting) {
        let Some(index) = run.iter().find_map(|sample| resample::index(sample, grid)) else { continue };
        let setting = &vm.settings[run[0].setting as usize];
        if let Some(name) = &setting.host {
            host.set(index, name.to_string());
        }
        if let Some(vcpus) = setting.vcpus {
            resizes.set(if resizes.last().is_some() { index } else { 0 }, vcpus);
        }
        let long_mean = Layer::of(setting).long_mean(step);
        if long_mean.is_some() || means.last().is_some() {
            means.set(index, long_mean.unwrap_or(step));
        }
        let latest = if setting.is_earlier { &mut stored_memory_gib } else { &mut memory_gib };
        *latest = setting.memory_gib.or(*latest);
    }
    let others = vm.extra.iter().map(|(name, series)| (&**name, measured(series, resample::mean)));
    let extra = others.chain([(MEMORY_USED, measured(&vm.memory_used, resample::highest))]);
    Vm {
        id: vm.key().into(),
        name: vm.name.clone(),
        vcpus: resizes.last().copied().or(vm.vcpus),
        resizes: if resizes.changes().len() > 1 { resizes } else { Timeline::default() },
        memory_gib: memory_gib.or(stored_memory_gib),
        usage: resample::values(&vm.usage, grid, resample::mean),
        means,
        ready: measured(&vm.ready, resample::mean),
        host,
        extra: extra.filter_map(|(name, series)| Some((name.to_owned(), series?))).collect(),
    }
}
