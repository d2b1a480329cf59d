//! One history of each kind. All start on a Monday.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::{Grid, MEMORY_USED, Timeline, Vm};

const DAY: usize = 288;
const NONE: f32 = f32::NAN;

fn vm(name: &str, days: usize, load: impl Fn(usize) -> f32) -> Vm {
    Vm { vcpus: Some(8), ..Vm::new(name, (0..days * DAY).map(load).collect()) }
}

fn office(index: usize) -> bool {
    index / DAY % 7 < 5 && (8 * 12..17 * 12).contains(&(index % DAY))
}

fn judged(vms: Vec<Vm>, cluster: &str) -> Evidence {
    let grid = Grid::starting("2026-03-02T00:05:00Z".parse().unwrap(), 300, vms[0].usage.len()).unwrap();
    Evidence::new(Trace::new(grid, vms).unwrap(), &cluster.parse().unwrap())
}

fn end(evidence: &Evidence) -> Timestamp {
    evidence.trace().grid().time(evidence.trace().grid().len() - 1)
}

fn doubts(evidence: &Evidence) -> Vec<Doubt> {
    evidence.doubts(end(evidence))
}

fn cores(evidence: &Evidence, vm: usize) -> Result<f32, Withheld> {
    evidence.ceiling(vm, evidence.trace().grid().len()).map(|ceiling| ceiling.cores)
}

/// The same VM in means over `steps`, but for its last `fine` steps.
fn averaged(mut vm: Vm, steps: usize, fine: usize) -> Vm {
    let coarse = vm.usage.len() - fine;
    for values in vm.usage[..coarse].chunks_mut(steps) {
        let mean = values.iter().sum::<f32>() / steps as f32;
        values.fill(mean);
    }
    vm.means.set(0, 300 * steps as u32);
    vm.means.set(coarse, 300);
    vm
}

fn summed_peak(evidence: &Evidence) -> f32 {
    let loads = evidence.loads(&Vec::from_iter(0..evidence.trace().vms().len()));
    (0..loads[0].len()).map(|index| loads.iter().map(|vm| vm[index]).sum()).fold(0.0, f32::max)
}

#[test]
fn a_clean_month_is_taken_as_it_is_until_it_is_old() {
    let evidence = judged(vec![vm("a", 30, |index| if office(index) { 3.0 } else { 0.5 })], "");
    assert_eq!(doubts(&evidence), []);
    assert_eq!(cores(&evidence, 0), Ok(3.0));
    assert_eq!(evidence.loads(&[0])[0], evidence.trace().vms()[0].usage);
    let later = end(&evidence) + SignedDuration::from_hours(100 * 24);
    assert_eq!(evidence.doubts(later), [Doubt::Old { end: end(&evidence), days: 100 }]);
}

#[test]
fn weekends_alone_do_not_show_a_week() {
    let evidence = judged(vec![vm("a", 35, |index| if index / DAY % 7 < 5 { NONE } else { 0.5 })], "");
    assert_eq!(cores(&evidence, 0), Err(Withheld::Unseen));
    assert!(matches!(doubts(&evidence)[0], Doubt::Gaps { measured, .. } if measured < 0.4));
    assert!(evidence.loads(&[0])[0].iter().all(|&load| load == 0.5));
}

#[test]
fn longer_means_never_lower_the_ceiling_of_a_burst() {
    for every in [6, 24, 48, DAY] {
        let bursting = vm("a", 14, |index| if index % every == 3 { 6.0 } else { 0.01 });
        let ceiling = |steps| cores(&judged(vec![averaged(bursting.clone(), steps, 0)], ""), 0).unwrap();
        // A burst in every interval looks like a floor, of which a tenth of a core is believed.
        let believed = |steps: usize| if every <= steps { 0.1 * steps as f32 } else { 1e-3 };
        for steps in [1, 6, 24] {
            assert!(ceiling(steps) >= 6.0 - believed(steps), "every {every} in {steps}: {}", ceiling(steps));
        }
    }
}

#[test]
fn a_fine_day_tells_steady_load_from_bursts_with_the_same_mean() {
    let steady = vm("a", 14, |_| 1.0);
    let bursting = vm("b", 14, |index| if index % 6 == 0 { 6.0 } else { 0.0 });
    let ceilings = |fine| {
        let evidence = judged(vec![averaged(steady.clone(), 6, fine), averaged(bursting.clone(), 6, fine)], "");
        [0, 1].map(|vm| cores(&evidence, vm).unwrap())
    };
    assert_eq!(ceilings(0), [5.5, 5.5]);
    assert_eq!(ceilings(DAY), [1.0, 6.0]);
}

#[test]
fn a_fine_day_shows_that_vms_burst_together() {
    // The fine day is a Sunday, on which the job takes half as much.
    let job = |index: usize| match (index % 6, index / DAY) {
        (0, 13) => 3.0,
        (0, _) => 6.0,
        _ => 0.0,
    };
    let fleet =
        |fine| judged((0..40).map(|number| averaged(vm(&format!("v{number}"), 14, job), 6, fine)).collect(), "");
    assert!(summed_peak(&fleet(0)) < 100.0);
    assert!((summed_peak(&fleet(DAY)) - 240.0).abs() < 0.1);
    assert!(doubts(&fleet(DAY)).contains(&Doubt::Coarse { seconds: 1800, share: 13.0 / 14.0 }));
}

#[test]
fn long_means_get_room_for_bursts_unless_they_are_steady() {
    let fleet =
        |load: fn(usize) -> f32| judged((0..4).map(|n| averaged(vm(&format!("v{n}"), 14, load), 6, 0)).collect(), "");
    assert!((summed_peak(&fleet(|_| 1.5)) - 6.0).abs() < 1e-3);
    assert!(summed_peak(&fleet(|index| if index % DAY == 3 { 6.0 } else { 0.0 })) > 23.9);
}

#[test]
fn a_full_host_starves_its_busy_vms_and_not_its_idle_ones() {
    let on_h1 = |vm| Vm { host: Timeline::constant("h1".into()), ..vm };
    let busy = |name| on_h1(vm(name, 14, |index| if office(index) { 3.9 } else { 0.3 }));
    let vms = vec![busy("a"), busy("b"), on_h1(vm("c", 14, |_| 0.1))];
    let evidence = judged(vms.clone(), "host = [{ name = 'h1', cores = 8 }]");
    assert_eq!([0, 2].map(|vm| cores(&evidence, vm)), [Err(Withheld::Starved), Ok(0.1)]);
    assert!(doubts(&evidence).contains(&Doubt::Saturated(vec!["h1".into()])));
    assert!(summed_peak(&evidence) > 9.5);
    assert_eq!(cores(&judged(vms, "host = [{ name = 'h1', cores = 12 }]"), 0), Ok(3.9));
}

#[test]
fn a_placement_that_the_history_cannot_have_had_starves_nobody() {
    let cluster =
        |cores| format!("host = [{{ name = 'h1', cores = {cores} }}]\nvm = [{{ name = 'a', vcpus = 8, host = 'h1' }}]");
    let ceiling = |host_cores| cores(&judged(vec![vm("a", 8, |_| 4.0)], &cluster(host_cores)), 0);
    assert_eq!([3, 4].map(ceiling), [Ok(4.0), Err(Withheld::Starved)]);
}

#[test]
fn ready_alone_shows_starvation() {
    let waiting = Vm { ready: Some(vec![45.0; 8 * DAY]), ..vm("a", 8, |_| 1.0) };
    assert_eq!(cores(&judged(vec![waiting], ""), 0), Err(Withheld::Starved));
}

#[test]
fn a_vm_that_outgrew_its_size_needs_a_week_at_the_new_one() {
    let enlarged = |day: usize| {
        let mut vm = vm("a", 21, |index| if office(index) { 2.0 } else { 0.3 });
        vm.resizes.set(0, 2);
        vm.resizes.set(day * DAY, 8);
        cores(&judged(vec![vm], ""), 0)
    };
    assert_eq!([18, 12].map(enlarged), [Err(Withheld::Enlarged), Ok(2.0)]);
    let before = Vm { vcpus: Some(2), ..vm("a", 21, |_| 2.0) };
    assert_eq!(cores(&judged(vec![before], "vm = [{ name = 'a', vcpus = 8 }]"), 0), Err(Withheld::Enlarged));
}

#[test]
fn vms_come_go_and_work_in_shifts() {
    let vms = vec![
        vm("a server", 14, |_| 1.0),
        vm("b new", 14, |index| if index < 9 * DAY { NONE } else { 3.0 }),
        vm("c runner", 14, |index| if (13 * DAY..13 * DAY + 24).contains(&index) { 2.0 } else { NONE }),
        vm("d desktop", 14, |index| if office(index) { 2.0 } else { NONE }),
        vm("e stopped", 14, |index| if index < 12 * DAY { 1.0 } else { NONE }),
        vm("f deleted", 14, |index| if index < 5 * DAY { 1.0 } else { NONE }),
    ];
    let evidence = judged(vms.clone(), "");
    use Standing::{Gone, New, Settled};
    assert_eq!([0, 1, 2, 3, 4, 5].map(|vm| evidence.standing(vm)), [Settled, New, Gone, Settled, Settled, Gone]);
    let loads = evidence.loads(&[1, 3]);
    assert!(loads[0].iter().all(|&load| load == 3.0));
    assert!(loads[1].iter().enumerate().all(|(index, &load)| load == if office(index) { 2.0 } else { 0.0 }));
    assert_eq!([1, 3].map(|vm| cores(&evidence, vm)), [Err(Withheld::Unseen), Ok(2.0)]);
    let gone = Doubt::Gone { vms: vec!["c runner".into(), "f deleted".into()], cores: 2.0 };
    assert_eq!(
        doubts(&evidence)[1..],
        [Doubt::New(vec!["b new".into()]), Doubt::Shifts(vec!["d desktop".into()]), gone]
    );
    assert_eq!(judged(vms, "vm = [{ name = 'f deleted', vcpus = 8 }]").standing(5), Settled);
}

#[test]
fn one_long_absence_is_unknown_and_not_a_shift() {
    let absent = vm("b", 14, |index| if (3 * DAY..5 * DAY).contains(&index) { NONE } else { 2.0 });
    assert!(judged(vec![vm("a", 14, |_| 1.0), absent], "").loads(&[1])[0].iter().all(|&load| load == 2.0));
}

#[test]
fn only_memory_that_a_guest_holds_sets_a_ceiling() {
    let ceiling = |used: fn(usize) -> f32| {
        let mut vm = vm("a", 8, |_| 1.0);
        vm.extra.insert(MEMORY_USED.into(), (0..8 * DAY).map(used).collect());
        judged(vec![vm], "").ceiling(0, 8 * DAY).unwrap().memory_gib
    };
    assert_eq!(ceiling(|index| if office(index) { 6.0 } else { 2.0 }), Ok(6.0));
    assert_eq!(ceiling(|_| 0.0), Err(Unfit::Zero));
    assert_eq!(ceiling(|index| (index % 7) as f32), Err(Unfit::Active));
    assert_eq!(ceiling(|index| if index < DAY { 2.0 } else { NONE }), Err(Unfit::Unmeasured));
}
