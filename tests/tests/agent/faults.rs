//! The running binary under SIGKILL, on a full disk, and with a controller that resets or goes away.
//! A stepped clock and a VM that blocks or vanishes in mid-read are tested in `plimsoll-host`, where they come on cue.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io, thread};

use jiff::Timestamp;
use plimsoll_host::api::{Client, VmRecord};
use plimsoll_tests::agent::Agent;
use plimsoll_tests::board::Board;
use plimsoll_tests::wait_for;

use crate::StandIns;

fn record(client: &Client) -> VmRecord {
    client.vm("qemu/100", None).unwrap().unwrap()
}

#[test]
fn sigkill_at_random_moments_loses_no_stored_sample() {
    let guests = StandIns::named(&["a"]);
    let mut agent = Agent::running(&guests.pid_dir(), "step = '1s'");
    let (mut acknowledged, mut random) = (Vec::<VmRecord>::new(), 7_u64);
    for round in 0..6 {
        let (client, started) = (agent.client(), Timestamp::now());
        let state = agent.wait_until("a sample", |state| state.time > Some(started) && state.usage.is_some());
        let seen = record(&client);
        assert!(seen.samples.iter().any(|sample| i64::from(sample.slot.0) == state.time.unwrap().as_second()));

        let first = VmRecord { id: format!("first-{round}"), ..seen.clone() };
        client.hand_over(&first).unwrap();
        acknowledged.push(first);

        // Hand-overs keep the store writing, and each kill falls within 40 ms of a step, when samples are written.
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let wait = 1000 - Timestamp::now().subsec_millisecond() as u64 + (random >> 33) % 40;
        thread::scope(|scope| {
            let copies = (0..2000).map(|copy| VmRecord { id: format!("copy-{round}-{copy}"), ..seen.clone() });
            thread::sleep(Duration::from_millis(wait.saturating_sub(200)));
            let writer = scope.spawn(|| copies.take_while(|copy| client.hand_over(copy).is_ok()).collect::<Vec<_>>());
            thread::sleep(Duration::from_millis(wait.min(200)));
            assert!(!agent.stop("KILL").success());
            acknowledged.extend(writer.join().unwrap());
        });
        acknowledged.push(seen);
        agent.start();
    }
    let client = agent.client();
    for told in acknowledged {
        let kept = client.vm(&told.id, None).unwrap().unwrap_or_else(|| panic!("{} is lost", told.id));
        assert!(kept.samples.starts_with(&told.samples), "{told:?} became {kept:?}");
    }
    agent.run("agent").fails_with("another agent or pilot is using this folder");
}

#[test]
fn on_a_full_disk_it_measures_on_says_so_and_then_catches_up() {
    let guests = StandIns::named(&["a"]);
    let mut agent = Agent::configure(&guests.pid_dir(), "step = '1s'");
    // The small disk exists only in the agent's own mount namespace, and goes with it.
    let namespaces = if fs::metadata("/proc/self").unwrap().uid() == 0 { "-m" } else { "-rm" };
    let mount = r#"mkdir state && mount -t tmpfs -o size=4m tmpfs state && exec "$@""#;
    agent.start_under(&["unshare", namespaces, "sh", "-c", mount, "sh"]);
    agent.wait_until("a sample", |state| state.usage.is_some());

    let ballast = format!("/proc/{}/cwd/state/ballast", agent.pid());
    assert_eq!(fs::write(&ballast, vec![1; 5 << 20]).unwrap_err().kind(), io::ErrorKind::StorageFull);
    let full = agent.wait_until("held steps", |state| state.store.unsaved_steps >= 2 && state.usage.is_some());
    assert!(full.risk.is_some());
    let (status, health) = agent.get("/health");
    assert!(status == 503 && health.contains("disk is full"), "{health}");
    assert!(agent.get("/metrics").1.contains("plimsoll_healthy{"));
    let is_served = || {
        record(&agent.client()).samples.iter().any(|sample| i64::from(sample.slot.0) == full.time.unwrap().as_second())
    };
    assert!(is_served());

    fs::remove_file(ballast).unwrap();
    let recovered = agent.wait_until("the disk to be used again", |state| state.problems.is_empty());
    assert_eq!((recovered.store.unsaved_steps, recovered.store.lost_steps), (0, 0));
    assert!(is_served());
}

#[test]
#[ignore = "needs QEMU"]
fn a_controller_that_resets_is_refilled_and_one_that_goes_is_stood_in_for() {
    let (guests, board) = (StandIns::named(&["a", "b"]), Board::start());
    let mut agent =
        Agent::running(&guests.pid_dir(), &format!("step = '1s'\nhorizon = '3s'\ncontroller = '{}'", board.address()));
    let answered = |agent: &Agent, sessions: u64| {
        let asked = Timestamp::now();
        let state = agent.wait_until("the controller's answer", |state| {
            state.time > Some(asked)
                && state.controller.answering
                && state.risk.is_some()
                && state.controller.events["resync"] >= sessions
        });
        assert_eq!(state.controller.events["disagreement"], 0);
        wait_for("the valid pin", || board.valid().then_some(()));
        state.controller.events["resync"]
    };
    let sessions = answered(&agent, 0);
    board.reset();
    answered(&agent, sessions + 1);
    agent.client().set_wake(Some(Duration::from_secs(3600))).unwrap();
    agent.stop("KILL");
    agent.start();
    answered(&agent, 0);

    drop(board);
    let alone = agent.wait_until("the agent to stand in", |state| !state.controller.answering && state.risk.is_some());
    assert!(alone.problems.iter().any(|it| it.contains("the agent computes the risk itself")), "{alone:?}");
    assert!(agent.client().set_wake(None).unwrap_err().to_string().contains("502"));
    let status = agent.folder.run_args(["status", agent.url()]).succeeds();
    assert!(status.contains("is away; computing in process"), "{status}");
}
