//! Every page and every action, in a real browser.

use plimsoll_tests::Sandbox;
use serde_json::json;

use crate::browser::{Browser, ENTER};
use crate::mock::{Fate, says};
use crate::rig::{ACTING, Pilot, READING, SCRIPT, cluster, crowded};
use crate::server::Server;

#[test]
#[ignore = "needs Chromium"]
fn every_page_and_action_works_and_a_name_stays_text() {
    let site = cluster(5, &[(SCRIPT, "pve2", 1.0), ("web", "pve1", 1.0)]).with_power();
    let (pilot, browser) = (Pilot::start(&site.sandbox, "--approve --power pve5"), Browser::start());
    pilot.plan("waiting");
    browser.open(&format!("{}/#token={READING}", pilot.url));
    for (width, is_dark) in [(360, true), (1600, false)] {
        browser.emulate(width, is_dark);
        for (path, text) in [
            ("/", "A plan waits for approval"),
            ("/plan", "Switch off pve5"),
            ("/vms", SCRIPT),
            ("/vms/qemu%2F100?days=7", "90 % of forecasts"),
            ("/hosts/pve2", SCRIPT),
            ("/log", "waits for approval"),
            ("/capacity", "How many hosts?"),
            ("/report", "Peak CPU demand"),
            ("/contention", "no CPU contention"),
            ("/maintenance", "Start a roll"),
        ] {
            browser.open(&format!("{}{path}", pilot.url));
            browser.sees(text);
            let overflows = "document.documentElement.scrollWidth > innerWidth";
            let is_inked_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 99";
            let found = browser
                .value(&format!("[{overflows}, {is_inked_dark}, document.querySelectorAll('script, img').length]"));
            assert_eq!(found, json!([false, is_dark, 1]), "{path} at {width}");
        }
    }

    // By keyboard alone: search, and then sign in to pause.
    browser.press(&format!("/SCRIPT{ENTER}"));
    browser.sees("1 VM found");
    browser.click("//nav/a[.='Cluster']");
    browser.write("//main//button[.='Pause']", ENTER);
    browser.press(&format!("{SCRIPT}\u{e004}ana\u{e004}{ACTING}{ENTER}"));
    browser.sees(&format!("asked by ana ({SCRIPT})"));
    browser.confirm("Resume");
    browser.confirm("Reject");
    browser.click("//nav/a[.='Plan']");
    browser.sees("Rejected by ana");
    browser.confirm("Plan now");
    browser.confirm("Approve");
    pilot.plan("done");
    browser.confirm("Plan now");
    browser.click("//nav/a[.='Cluster']");
    browser.sees("1 asleep");
    browser.confirm("Wake all");
    browser.sees("Switched on pve5");

    site.pve().vm(SCRIPT).fate = Fate::HaFails;
    browser.click("//a[@href='hosts/pve2']");
    browser.confirm("Enter maintenance");
    browser.click("//nav/a[starts-with(., 'Plan')]");
    browser.sees(&format!("Move {SCRIPT} from pve2"));
    browser.confirm("Approve");
    browser.sees(&format!("{SCRIPT} is held after a failed move"));
    pilot.until("the cycle's end", |status| {
        status["plan"]["stage"] != "running" && status["plan"]["stage"] != "stopped"
    });
    browser.confirm("Release");
    browser.open(&format!("{}/hosts/pve2", pilot.url));
    browser.confirm("Exit maintenance");
    browser.click("//nav/a[.='Log']");
    ["pve2 is back in service", "may move again", "Failed to move", "By ana"]
        .into_iter()
        .for_each(|text| browser.sees(text));
    says(&site.changes().join(", "), &["shut down pve5, wake pve5, move <script>"]);
    // Each page is first asked for without the token, which only its script has.
    assert_eq!(Vec::from_iter(browser.complaints().into_iter().filter(|it| !it.contains("401"))), [""; 0]);

    drop(pilot);
    browser.sees("The pilot does not answer");
    assert_eq!(browser.value("document.title"), "The pilot does not answer · Plimsoll");
}

#[test]
#[ignore = "needs Chromium"]
fn another_sites_page_can_neither_read_nor_act() {
    let (site, elsewhere) = (crowded(), Server::start(|_| (200, json!("another site"))));
    let (pilot, browser) = (Pilot::start(&site.sandbox, ""), Browser::start());
    let url = &pilot.url;
    browser.sign_in(url, "ana");

    browser.open(&elsewhere.url());
    assert_eq!(browser.value(&format!("fetch('{url}/v1/status').then(() => 'read', () => 'refused')")), "refused");
    let form = format!("Object.assign(document.createElement('form'), {{method: 'POST', action: '{url}/v1/pause'}})");
    browser.value(&format!("document.body.appendChild({form}).submit()"));
    browser.sees("another site may not");
    assert!(pilot.get("/v1/status")["paused"].is_null());

    // Under a rebound name the console is locked again. The reading token opens it, and cannot act.
    browser.open(&url.replace("127.0.0.1", "other.example"));
    browser.sees("This console needs a token");
    assert_eq!(browser.value("fetch('/v1/status').then((reply) => reply.status)"), 401);
    browser.click("//button[@id='unlock']");
    browser.write("//input[@name='secret']", &format!("{READING}{ENTER}"));
    browser.sees("pve1");
    browser.click("//main//button[.='Pause']");
    browser.click("//button[@id='confirm']");
    browser.sees("this token may only read");
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_says_that_it_is_simulated_and_needs_no_token() {
    let sandbox = Sandbox::new();
    let (demo, browser) = (Pilot::run(&sandbox, "demo --live --listen 127.0.0.1:0"), Browser::start());
    browser.open(&demo.url);
    browser.sees("Simulated.");
    browser.click("//a[@href='hosts/host-3']");
    browser.confirm("Enter maintenance");
    demo.until("an empty host", |status| status["hosts"][2]["vms"] == 0);
    browser.sees("host-3 is safe to reboot");
    browser.click("//nav/a[.='All clusters']");
    browser.click("//a[.='everyday']");
    browser.sees("node-4");
    assert_eq!(browser.value("document.body.innerText.includes('Saved so far')"), false);
    assert_eq!(browser.complaints(), [""; 0]);
}
