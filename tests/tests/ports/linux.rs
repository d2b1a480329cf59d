//! The Linux program's watch: where its load comes from, and its model across a restart.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use plimsoll_core::link::{Answer, Controller, Reason, Request, RestoreError, Source, Watch, WatchStatus};
use plimsoll_core::sampler::Overflow;
use plimsoll_tests::linux::{Daemon, program};
use plimsoll_tests::peer::Peer;
use plimsoll_tests::requests::{moment, pace, watch_now};
use plimsoll_tests::{Sandbox, wait_for};

const FROZEN: &[u8] = include_bytes!("../../frozen/watch-1.bin");

struct Rig {
    daemon: Daemon,
    peer: Peer,
}

impl Rig {
    fn start(sandbox: &Sandbox) -> Self {
        let warnings = Stdio::from(File::create(sandbox.path("warnings")).unwrap());
        let daemon =
            Daemon::of(program(sandbox, "unix:link --load load --load-full 98 --state-dir .").stderr(warnings));
        let mut peer = Peer::connect(&sandbox.path("link"));
        peer.hello();
        Self { daemon, peer }
    }

    fn armed(sandbox: &Sandbox) -> Self {
        let mut rig = Self::start(sandbox);
        watch_now().iter().for_each(|request| rig.peer.tell(request));
        rig
    }

    fn until(&mut self, holds: impl Fn(Answer) -> bool) -> WatchStatus {
        wait_for("the watch", || Some(self.peer.watch()).filter(|status| holds(status.answer)))
    }
}

fn await_warning(sandbox: &Sandbox, text: &str) {
    wait_for(text, || sandbox.read("warnings").contains(text).then_some(()));
}

fn is_alert(answer: Answer) -> bool {
    matches!(answer, Answer::Known(risk) if risk.alert())
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_file_that_is_missing_wrong_or_forgotten_is_unknown_and_never_idle() {
    let sandbox = Sandbox::new();
    let mut rig = Rig::armed(&sandbox);
    await_warning(&sandbox, "the host's load is unknown: load: No such file");
    for (text, warning) in [("busy", "not a number of percent"), ("37000", "between 0 and 100"), ("nan", "between")] {
        sandbox.write("load", text);
        await_warning(&sandbox, warning);
    }
    assert_eq!(rig.peer.watch().measurements, 0);

    sandbox.write("load", "98\n");
    let full = rig.until(is_alert);
    assert!(full.is_shown && full.utilization.is_some_and(|it| it.is_full()), "{full:?}");
    let shown = sandbox.run("controller unix:link --format csv").succeeds();
    assert!(shown.contains("\nboard_model_expires,20") && shown.contains("\nsensor_source,"), "{shown}");
    File::open(sandbox.path("load")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(90)).unwrap();
    await_warning(&sandbox, "not been written for over a minute");
    assert!(!rig.until(|answer| answer == Answer::Unknown(Reason::NotMeasured)).is_shown);
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn the_model_outlives_a_restart_with_no_word_from_the_host() {
    let sandbox = Sandbox::new();
    let mut rig = Rig::armed(&sandbox);
    let terms = rig.peer.watch().terms;
    wait_for("the model to be saved", || sandbox.path("watch").exists().then_some(()));
    assert!(!rig.daemon.stop("KILL").success());

    sandbox.write("load", "100\n");
    assert_eq!(Rig::start(&sandbox).until(is_alert).terms, terms);
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_stored_model_that_is_too_old_or_damaged_is_left_unused() {
    for (stored, warning) in [(FROZEN, "its model is too old"), (&FROZEN[1..], "it is damaged")] {
        let sandbox = Sandbox::new();
        sandbox.write("watch", stored);
        let mut rig = Rig::start(&sandbox);
        await_warning(&sandbox, warning);
        assert_eq!(rig.peer.watch().terms, None);
    }
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_saved_watch_of_version_1_still_opens() {
    let seconds = |step| moment(step).slot().0 * 300;
    let mut watch = Watch::new();
    assert_eq!(watch.restore(FROZEN, seconds(2000)), Err(RestoreError::Expired));
    watch.restore(FROZEN, seconds(12)).unwrap();
    let requests: Vec<_> = watch.requests().unwrap().collect();
    let [Request::Install { vm, .. }, Request::Extend { .. }, Request::Arm { terms, correction }] = &requests[..]
    else {
        panic!("{requests:?}")
    };
    assert_eq!(vm.filter.last_sample().map(|(slot, load)| (slot, load.get())), Some((moment(12).slot(), 4.5)));
    assert!(terms.expires == moment(2000).slot() && *correction != Default::default());

    watch.measure(50.0.try_into().unwrap());
    let mut controller = Controller::watching([], Overflow::new(), watch);
    controller.apply(&Request::Pace(pace(moment(13)))).unwrap();
    while controller.has_work() {
        controller.work();
    }
    assert_eq!(controller.reading().source, Some(Source::Board));
}
