//! Each control does what it says, once, for the person named. In a real browser.

use plimsoll_tests::wait_for;

use crate::browser::Browser;
use crate::mock::{Fate, says};
use crate::rig::{Pilot, READING, cluster, crowded};

fn logged(pilot: &Pilot, search: &str) -> usize {
    pilot.get(&format!("/v1/log?q={search}")).as_array().unwrap().len()
}

#[test]
#[ignore = "needs Chromium"]
fn each_tab_acts_as_its_own_person_and_a_rejected_plan_stays_rejected() {
    let site = cluster(5, &[("web", "pve1", 1.0)]).with_power();
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve --power pve4,pve5 --every 1s"), Browser::start());
    pilot.plan("waiting");
    let [ana, bo] = ["ana", "bo"].map(|name| (browser.new_tab(), browser.sign_in(&pilot.url, name)).0);
    browser.switch(&ana);
    browser.click("//main//button[.='Approve']");
    browser.sees("The log will name ana");
    browser.switch(&bo);
    browser.click("//main//button[.='Reject']");
    browser.write("//input[@name='reason']", "not today");
    browser.click("//button[@id='confirm']");
    browser.sees("Its aim is not proposed again before");
    browser.switch(&ana);
    browser.click("//button[@id='confirm']");
    browser.sees("that plan was rejected by bo (not today)");

    for _ in 0..3 {
        let planned = pilot.get("/v1/status")["planned"].take();
        assert!(pilot.until("another cycle", |status| status["planned"] != planned)["plan"].is_null());
    }
    assert_eq!((logged(&pilot, "waits"), site.changes().len()), (1, 0));
}

#[test]
#[ignore = "needs Chromium"]
fn a_drain_is_withdrawn_with_its_maintenance_and_an_empty_host_is_called_safe() {
    let site = cluster(3, &[("web", "pve1", 1.0)]);
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve --every 5m"), Browser::start());
    browser.sign_in(&format!("{}/hosts/pve1", pilot.url), "ana");
    browser.confirm("Enter maintenance");
    let drain = pilot.plan("waiting");
    browser.confirm("Exit maintenance");
    assert_eq!(pilot.post(&format!("/v1/plans/{drain}/approve")).0, 409);
    pilot.until("no plan", |status| status["plan"].is_null());

    browser.click("//main//button[.='Enter maintenance']");
    browser.sees("All its VMs can leave, in 1 move");
    browser.click("//button[@id='confirm']");
    pilot.post(&format!("/v1/plans/{}/approve", pilot.plan("waiting")));
    browser.click("//nav/a[.='Log']");
    browser.sees("pve1 is safe to reboot. It is empty");
    wait_for("its line in the log", || (logged(&pilot, "safe+reboot") == 1).then_some(()));
}

#[test]
#[ignore = "needs Chromium"]
fn a_maintenance_that_the_rest_cannot_bear_says_why() {
    let site = cluster(
        5,
        &[("a", "pve1", 1.0), ("b", "pve2", 1.0), ("c", "pve3", 1.0), ("d", "pve4", 1.0), ("e", "pve5", 1.0)],
    );
    site.pve().vms.values_mut().for_each(|vm| vm.gib = 40);
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve"), Browser::start());
    browser.sign_in(&format!("{}/hosts/pve1", pilot.url), "ana");
    browser.click("//main//button[.='Enter maintenance']");
    browser.sees("pve1 cannot be emptied. 1 VM would stay: a (no other host has 40 GiB of memory free)");
    browser.click("//button[@id='confirm']");
    browser.sees("It cannot be emptied: a cannot move");
    pilot.until("the cause as the headline", |status| status["headline"] == "pve1 is not empty yet");
    browser.click("//nav/a[.='Plan']");
    browser.sees("No move was found that would help");
}

#[test]
#[ignore = "needs Chromium"]
fn a_wake_says_what_it_does_is_logged_once_and_its_hold_can_be_ended() {
    let site = cluster(7, &[("web", "pve1", 1.0)]).with_power();
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--moves --power pve6,pve7 --every 1s"), Browser::start());
    wait_for("two sleepers", || (site.pve().offline().len() == 2).then_some(()));
    pilot.until("their state", |status| {
        status["hosts"][5]["state"] == "asleep" && status["hosts"][6]["state"] == "asleep"
    });
    pilot.post("/v1/hosts/pve7/maintenance/enter");
    browser.sign_in(&pilot.url, "ana");
    browser.confirm("Wake all");
    browser.sees("This wakes pve6. Maintenance keeps pve7 off.");
    browser.sees("Every host is kept on until");
    pilot.until("its return", |status| status["hosts"][5]["state"] == "on");
    browser.confirm("Let hosts sleep");
    let status = pilot.get("/v1/status");
    assert!(status["kept_on_until"].is_null() && !status["hosts"].to_string().contains("keeps every host on"));
    assert_eq!((logged(&pilot, "Switched+on+pve6."), site.pve().offline()), (1, vec!["pve7".into()]));
    assert_eq!(logged(&pilot, "another+apply"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_double_tap_acts_once_and_a_pause_shows_on_every_page() {
    let site = crowded();
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve"), Browser::start());
    browser.sign_in(&pilot.url, "ana");
    browser.click("//main//button[.='Pause']");
    let counting = "window.posts = 0, window.real = fetch, window.fetch = (url, how) => (posts += how.method === 'POST', real(url, how))";
    browser.value(&format!("{counting}, byId('confirm').click(), byId('confirm').click()"));
    browser.sees("as asked by ana");
    assert_eq!(browser.value("posts"), 1);
    for path in ["/hosts/pve1", "/vms/qemu%2F100", "/log", "/capacity"] {
        browser.open(&format!("{}{path}", pilot.url));
        browser.sees("The pilot is paused, as asked by ana");
    }
    browser.confirm("Resume");
    assert!(pilot.get("/v1/status")["paused"].is_null());

    drop(pilot);
    let watcher = Pilot::run(&site.sandbox, "pilot --cluster cluster.toml --listen 127.0.0.1:0 --token-file reading");
    browser.open(&format!("{}/#token={READING}", watcher.url));
    browser.sees("pve1");
    assert_eq!(
        browser.value("[...document.querySelectorAll('[data-post]')].some((it) => it.checkVisibility())"),
        false
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_end_of_an_approved_plan_stays_in_sight() {
    let site = crowded();
    site.pve().vms.values_mut().for_each(|vm| vm.fate = Fate::HaFails);
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve"), Browser::start());
    browser.sign_in(&format!("{}/plan", pilot.url), "ana");
    browser.confirm("Approve");
    browser.sees("The plan before");
    browser.sees("still on pve1");

    let next = pilot.plan("waiting");
    site.pve().refused.insert("cluster/resources".into(), (500, "down"));
    pilot.post(&format!("/v1/plans/{next}/approve"));
    wait_for("both in the log", || (logged(&pilot, "approved+not+carried+ana") == 2).then_some(()));
}

#[test]
#[ignore = "needs Chromium"]
fn a_roll_is_started_followed_paused_and_called_off() {
    let site = cluster(3, &[("web", "pve1", 1.0), ("db", "pve2", 1.0)]);
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve"), Browser::start());
    browser.sign_in(&format!("{}/maintenance", pilot.url), "ana");
    browser.confirm("Start a roll");
    browser.sees("pve1 is yours");
    browser.sees("pve1 is safe to reboot");
    browser.confirm("Pause the roll");
    browser.sees("A rolling maintenance is paused");
    browser.confirm("My work is over");
    browser.sees("pve2 is yours");
    assert_eq!(site.pve().vm("web").node, "pve1");
    browser.confirm("Call it off");
    browser.sees("Start a roll");
    says(&pilot.get("/v1/status")["hosts"][1]["why"].to_string(), &["in maintenance"]);
}
