//! `plimsoll why`, on a trace and on what a pilot has stored.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use plimsoll_tests::{Sandbox, wait_for};
use serde_json::json;

use crate::mock::says;
use crate::rig::{Pilot, cluster, rrddata};

/// From 09:00 `hog` fills its host for half an hour. At 11:00 `web` is flat out on an idle host. 12:00 is missing.
fn day(with_ready: bool) -> Sandbox {
    let (sandbox, mut trace) = (Sandbox::new(), "time,vm,cores,vcpus,host,ready\n".to_owned());
    for step in (0..288).filter(|step| *step != 144) {
        let time = "2026-03-02T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(5 * step);
        let is_burst = (108..114).contains(&step);
        for (vm, cores, vcpus) in [
            ("web", if step == 132 { 2.0 } else { 0.5 }, 2),
            ("hog", if is_burst { 5.5 } else { 0.2 }, 8),
            ("db", 2.0, 4),
        ] {
            let ready = if !with_ready {
                ""
            } else if is_burst {
                "22"
            } else {
                "0.3"
            };
            writeln!(trace, "{time},{vm},{cores},{vcpus},h1,{ready}").unwrap();
        }
    }
    sandbox.write("trace.csv", trace);
    sandbox.write("cluster.toml", "[[host]]\nname = 'h1'\ncores = 8");
    sandbox
}

#[test]
fn each_of_the_four_answers_is_given_with_ready_and_without() {
    for (with_ready, wait) in [(true, "22 % of the time (CPU Ready)"), (false, "The wait for a core was not measured")]
    {
        let sandbox = day(with_ready);
        let why = |words: &str| sandbox.run(&format!("why {words} --trace trace.csv --cluster cluster.toml"));
        says(
            &why("WEB --at 09:10").succeeds(),
            &["It was CPU contention: h1 was full, and hog used the most", "Just risen: hog", wait],
        );
        says(&why("h1 --at 2026-03-02T09:10").succeeds(), &["It was CPU contention"]);
        says(&why("web --at 11:00").succeeds(), &["held by its own vCPUs"]);
        says(&why("web --at 15:00").succeeds(), &["It was not CPU contention (web"]);
        for time in ["12:00", "2026-04-01"] {
            says(&why(&format!("web --at {time}")).succeeds(), &["That was not measured"]);
        }
        why("www --at 09:10").fails_with("no VM or host is called");
        let episodes: serde_json::Value = serde_json::from_str(&why("--format json").succeeds()).unwrap();
        assert_eq!(
            (episodes.as_array().unwrap().len(), &episodes[0]["minutes"], &episodes[0]["used_most"]),
            (1, &json!(30), &json!("hog"))
        );
    }
}

#[test]
fn proxmox_pressure_is_stored_and_tells_of_waiting() {
    let site = cluster(3, &[("web", "pve1", 1.0), ("db", "pve1", 3.0)]);
    let mut rows = rrddata(1.0, 60, 420);
    rows.as_array_mut().unwrap().iter_mut().for_each(|row| row["pressurecpusome"] = json!(31.0));
    site.pve().canned.insert("nodes/pve1/qemu/100/rrddata".into(), rows);
    let ask = || {
        site.sandbox
            .run(&format!("why web --cluster cluster.toml --at {}", Timestamp::now() - SignedDuration::from_hours(2)))
    };
    says(&site.sandbox.run("why --cluster cluster.toml").succeeds(), &["That was not measured"]);
    site.sandbox.run("pilot --once --cluster cluster.toml").succeeds();
    says(
        &ask().succeeds(),
        &["It was CPU contention", "31 % of the time (CPU pressure)", "db (3", "No pilot made a plan"],
    );
}

#[test]
fn without_hosts_ready_still_tells_of_contention_and_nothing_else_rules_it_out() {
    for (with_ready, said) in [(true, "2026-03-02 08:55"), (false, "That was not measured for")] {
        let sandbox = day(with_ready);
        sandbox.write("trace.csv", sandbox.read("trace.csv").replace(",host,", ",").replace(",h1,", ","));
        says(&sandbox.run("why --trace trace.csv").succeeds(), &[said]);
    }
}

#[test]
fn a_time_at_which_the_host_did_not_answer_was_not_measured() {
    let site = cluster(3, &[("web", "pve2", 1.0)]);
    let pilot = Pilot::start(&site.sandbox, "");
    pilot.until("a reading", |status| status["hosts"][1]["demand_cores"].is_number());
    site.pve().nodes.insert("pve2".into(), false);
    wait_for("the answer", || {
        let ask = format!("why web --cluster cluster.toml --at {}", Timestamp::now());
        site.sandbox.run(&ask).stdout.contains("That was not measured: pve2 did not answer").then_some(())
    });
}
