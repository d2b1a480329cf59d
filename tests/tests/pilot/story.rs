//! The pages tell one story, from present figures, and hold still under the operator's hand. In a real browser.

use plimsoll_tests::wait_for;
use serde_json::{Value, json};

use crate::browser::{Browser, ENTER};
use crate::mock::says;
use crate::rig::{Pilot, cluster};

fn peak(pilot: &Pilot, host: &str) -> i64 {
    let history = pilot.get(&format!("/v1/hosts/{host}"))["history"]["demand_cores"].take();
    history.as_array().unwrap().iter().filter_map(Value::as_f64).fold(0.0, f64::max).round() as i64
}

#[test]
#[ignore = "needs Chromium"]
fn a_refresh_moves_no_focus_pointer_target_or_selection() {
    let site = cluster(3, &[("first", "pve1", 3.0), ("second", "pve2", 2.0), ("third", "pve3", 1.0)]);
    let (pilot, browser) = (Pilot::start(&site.sandbox, ""), Browser::start());
    let rows = "[...document.querySelectorAll('tbody td:first-child a')].map((a) => a.text)";
    let set = |name: &str, load: f64| {
        site.pve().vm(name).load = load;
        browser.sees(&format!("{load} of 8"));
    };
    browser.sign_in(&format!("{}/vms", pilot.url), "ana");
    browser.sees("third");
    browser.value("document.querySelector('tbody a').focus()");
    set("third", 5.0);
    assert_eq!(browser.value(rows), json!(["third", "first", "second"]));
    browser.press(ENTER);
    browser.sees("On pve1");

    browser.value("history.back()");
    browser.sees("3 VMs");
    let spot = browser.value("(({x, y}) => [Math.round(x) + 4, Math.round(y) + 6])(document.querySelector('tbody a').getBoundingClientRect())");
    browser.point(&spot[0], &spot[1]);
    set("second", 6.0);
    assert_eq!(browser.value(&format!("document.elementFromPoint(...{spot}).text")), "third");

    browser.value("getSelection().selectAllChildren(document.querySelector('tbody a'))");
    browser.point(&json!(1), &json!(1));
    set("first", 7.0);
    assert_eq!(browser.value("getSelection().toString()"), "third");
    browser.click("//th/a[.='VM']");
    wait_for("the order of names", || (browser.value(rows) == json!(["first", "second", "third"])).then_some(()));
}

#[test]
#[ignore = "needs Chromium"]
fn a_burst_is_told_of_the_worst_host_and_ends_with_its_risk() {
    let vms = [("a", "pve1", 1.0), ("b", "pve1", 1.0), ("c", "pve2", 1.0), ("d", "pve2", 1.0)];
    let site = cluster(3, &vms);
    let (pilot, browser) = (Pilot::start(&site.sandbox, ""), Browser::start());
    browser.sign_in(&pilot.url, "ana");
    browser.sees("All is well");
    site.pve().vms.values_mut().zip([6.0, 6.0, 7.5, 7.5]).for_each(|(vm, load)| vm.load = load);
    browser.sees("pve2 and pve1 are out of CPU");
    browser.sees("on pve2; the limit");
    assert_eq!(browser.value("document.querySelector('[data-key=\"Highest CPU risk\"] .value').innerText"), "100 %");
    site.pve().vms.values_mut().for_each(|vm| vm.load = 1.0);
    pilot.until("a risk from present figures", |status| {
        status["hosts"][1]["risk"].as_f64().is_some_and(|risk| risk < 0.5)
    });
    browser.click("//nav/a[.='Contention']");
    browser.sees("2 episodes of CPU contention");
    browser.click("//tr[td/a[.='pve2']]/td[1]/a");
    browser.sees("It was CPU contention: pve2 was full");
}

#[test]
#[ignore = "needs Chromium"]
fn vms_outlast_their_node_and_the_past_does_not_change() {
    let site = cluster(3, &[("web", "pve2", 4.0), ("db", "pve1", 2.0), ("job", "pve1", 1.0)]);
    let (pilot, browser) = (Pilot::start(&site.sandbox, ""), Browser::start());
    wait_for("the morning", || ([peak(&pilot, "pve1"), peak(&pilot, "pve2")] == [3, 4]).then_some(()));
    site.sandbox.run("maintenance enter pve1 --cluster cluster.toml").succeeds();
    site.sandbox.run("maintenance exit pve1 --cluster cluster.toml").succeeds();
    site.pve().vm("job").listed = json!({"status": "stopped"});
    site.pve().nodes.insert("pve2".into(), false);
    browser.sign_in(&format!("{}/vms?q=web", pilot.url), "ana");
    browser.sees("Its host does not answer");
    assert_eq!(["pve1", "pve2", "pve3"].map(|host| peak(&pilot, host)), [3, 4, 0]);
    browser.open(&format!("{}/vms/qemu%2F102", pilot.url));
    browser.sees("Last on");

    // The log, by name and in local time.
    browser.click("//a[.='All of its log']");
    browser.sees("Moved job from pve1");
    let text = browser.value("document.querySelector('main').innerText").to_string();
    assert!(!["Moved db", "qemu/", "`", "Z:"].iter().any(|noise| text.contains(noise)), "{text}");

    drop(pilot);
    let pilot = Pilot::start(&site.sandbox, "");
    pilot.notice("silent");
    says(&pilot.get("/v1/vms?q=web")["vms"][0]["why"].to_string(), &["last seen"]);
    assert_eq!(peak(&pilot, "pve2"), 4);
}

#[test]
#[ignore = "needs Chromium"]
fn a_chart_tells_its_values_and_week_and_back_keep_the_place() {
    let site = cluster(3, &[("web", "pve1", 4.0)]);
    let (pilot, browser) = (Pilot::start(&site.sandbox, ""), Browser::start());
    browser.emulate(360, false);
    browser.sign_in(&format!("{}/hosts/pve1", pilot.url), "ana");
    browser.sees("90 % of forecasts");
    says(
        &browser.value("[...document.querySelectorAll('.probe title')].map((it) => it.textContent).join()").to_string(),
        &["Demand: 4"],
    );
    // The browser itself scrolls along when a line comes or goes above the screen, as when the first cycle ends.
    browser.value("document.documentElement.style.overflowAnchor = document.body.style.overflowAnchor = 'none'");
    browser.value("scrollTo(0, 300), [...document.links].find((a) => a.text === 'Week').click()");
    browser.sees("Peak of each 35 minutes");
    assert_eq!(browser.value("scrollY"), 300);
    let dates = "[...document.querySelector('.trend').querySelectorAll('text.x')].map((it) => it.getBoundingClientRect()).filter((it) => it.width)";
    assert_eq!(browser.value(&format!("{dates}.every((it, at, all) => !at || it.left >= all[at - 1].right)")), true);
    browser.value("[...document.links].find((a) => a.text === 'Log').click()");
    browser.sees("What was done");
    browser.value("history.back()");
    wait_for("the old place", || (browser.value("scrollY") == 300).then_some(()));
}
