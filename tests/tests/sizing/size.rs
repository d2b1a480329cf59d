//! Small fleets, whose right answer can be worked out by hand.

use std::collections::BTreeMap;

use plimsoll_data::Cluster;
use plimsoll_tests::Sandbox;
use serde_json::Value;

use super::{DAY, FLEET, Fleet, edit, json, stamp};

fn fixed(sandbox: &Sandbox, flags: &str) -> Value {
    json(sandbox, "size", &format!("--fixed {flags}"))
}

fn verdict(result: &Value) -> (u64, &str) {
    (result["hosts_needed"].as_u64().unwrap(), result["fixed"]["set_by"].as_str().unwrap())
}

fn written(sandbox: &Sandbox) -> Cluster {
    Cluster::load(&sandbox.path("new.toml")).unwrap()
}

fn host_of<'a>(cluster: &'a Cluster, vm: &str) -> &'a str {
    cluster.vm(vm).unwrap().host.as_deref().unwrap()
}

#[test]
fn money_and_co2_agree_with_the_sum() {
    let rules = "[rules]\nwatts = { idle = 100, full = 300 }\n[costs]\ncurrency = 'EUR'\nprice_per_kwh = 0.25\n\
        co2_kg_per_kwh = 0.4\npue = 1.5\nhost_per_year = 2000\nsocket_per_year = 500\nsockets = 2\ncore_per_year = 10";
    let sandbox = Fleet { rules, ..FLEET }.with(|_, _| 1.5);
    // 12 cores need 2 hosts and a spare. The work takes the same energy on 3 hosts as on 6, so 3 idle draws are saved.
    let kwh = 3.0 * 100.0 * 8760.0 / 1000.0 * 1.5;
    let ownership = 3.0 * (2000.0 + 2.0 * 500.0 + 8.0 * 10.0);
    let result = fixed(&sandbox, "--report page.html");
    assert_eq!(verdict(&result), (3, "cpu"));
    let saving = &result["saving"];
    for (found, expected) in [
        (&saving["before"]["watts"], 6.0 * 100.0 + 200.0 * 12.0 / 8.0),
        (&saving["energy"]["kwh"], kwh),
        (&saving["energy"]["co2_kg"], kwh * 0.4),
        (&saving["ownership"], ownership),
        (&saving["money"], kwh * 0.25 + ownership),
    ] {
        assert!((found.as_f64().unwrap() - expected).abs() < 1e-6, "{found} is not {expected}");
    }
    let bought = |price| fixed(&sandbox, &format!("--buy cores=8,memory_gib=64{price}"))["saving"].clone();
    assert_eq!(bought(",price=15000")["ownership"], ownership - 3.0 * (15_000.0 / 5.0 - 2000.0));
    assert!(bought("")["money"].is_null() && bought("")["ownership"].is_null());
    let page = sandbox.read("page.html");
    assert!(page.find("saves 10,226 EUR a year").unwrap() < page.find("<svg").unwrap());
    assert!(page.contains("1.6 t of CO2") && page.contains("0.25 EUR") && page.contains("100 W idle"));
}

#[test]
fn it_opens_with_the_answer_invents_no_price_and_warns_of_coarse_history() {
    let sandbox = FLEET.with(|_, _| 1.5);
    let run = sandbox.run("size trace.csv --cluster cluster.toml --policy history");
    assert!(run.stderr.contains("hide bursts"), "{}", run.stderr);
    let said = run.succeeds();
    assert!(
        said.starts_with("The 8 VMs need 3 hosts, 1 of them spare. You have 6, so 3 can go: h3, h4 and h5."),
        "{said}"
    );
    assert!(said.contains("Moving VMs daily saves no host") && said.contains("give your prices in [costs]"), "{said}");
    assert!(fixed(&sandbox, "")["saving"]["money"].is_null());
}

#[test]
fn vms_that_peak_together_are_kept_apart() {
    // On two hosts, only two by day and two by night on each fit; the file starts with those of a kind together.
    let by_turns = |vm: usize, step: usize| if (vm.is_multiple_of(2)) == (step % DAY < DAY / 2) { 3.5 } else { 0.0 };
    let sandbox = Fleet { hosts: 4, rules: "spare_hosts = 0", ..FLEET }.with(by_turns);
    let result = fixed(&sandbox, "--write-cluster new.toml");
    assert_eq!(verdict(&result), (2, "cpu"));
    assert_eq!(result["fixed"]["later"]["unmet_percent"], 0.0);
    let replay = sandbox.run("backtest trace.csv --cluster new.toml --policy static --format json").succeeds();
    assert_eq!(serde_json::from_str::<Value>(&replay).unwrap()[0]["unmet_percent"], 0.0);
}

#[test]
fn a_burst_on_an_unseen_day_is_named_and_can_cost_a_host() {
    let burst = 5 * DAY + 20..5 * DAY + 23;
    let load = |vm: usize, step: usize| match (vm.is_multiple_of(2), burst.contains(&step)) {
        (true, true) => 3.0 + vm as f64 / 8.0,
        (false, true) => 0.0,
        _ => 0.5,
    };
    let sandbox = Fleet { hosts: 2, is_fine: true, rules: "spare_hosts = 0", ..FLEET }.with(load);
    let tolerant = fixed(&sandbox, "--unmet 10%");
    // One host: 13.5 cores on 8 for three samples, of 93 × 4 + 3 × 13.5 in the later two days.
    let later = &tolerant["fixed"]["later"];
    assert_eq!((verdict(&tolerant).0, &tolerant["fixed"]["earlier"]["unmet_percent"]), (1, &0.0.into()));
    assert!((later["unmet_percent"].as_f64().unwrap() - 100.0 * 16.5 / 412.5).abs() < 1e-4, "{later}");
    let worst = &later["worst_episode"];
    assert!(worst["time"] == stamp(burst.start).to_string() && worst["minutes"] == 90.0, "{worst}");
    assert!(worst["cores_short"] == 5.5 && worst["vms"][0]["vm"] == "vm6", "{worst}");
    assert!(verdict(&fixed(&sandbox, "")).0 >= 2);
    assert_eq!(verdict(&fixed(&sandbox, &format!("--until {}", stamp(burst.start)))).0, 1);
}

#[test]
fn the_pilots_figure_stands_beside_the_answer_where_it_is_lower_and_is_proposed_on_request() {
    // 24 cores fill three hosts to the brim, which leaves a fixed placement no margin.
    let sandbox = Fleet { vms: 24, is_fine: true, rules: "spare_hosts = 0", ..FLEET }.with(|_, _| 0.95);
    let usual = json(&sandbox, "size", "--policy history");
    assert_eq!([&usual["hosts_needed"], &usual["pilot"]["hosts"]], [4, 3]);
    assert!(usual["answer"].to_string().contains("--with-pilot") && usual["sleeping"].is_null());
    let piloted = json(&sandbox, "size", "--policy history --with-pilot");
    assert_eq!([&piloted["hosts_needed"], &piloted["fixed"]["hosts"]], [3, 4]);
    assert_eq!(piloted["proposed"], piloted["pilot"]["later"]);
    // Two days say nothing of a year.
    assert!(piloted["sleeping"]["days"].is_number() && piloted["sleeping"]["energy"].is_null());
}

#[test]
fn memory_sets_the_number_and_every_move_finds_room() {
    // Two VMs fit on a host, so 8 take 4 hosts and a spare.
    let sandbox = Fleet { hosts: 8, vm_gib: 30.0, ..FLEET }.with(|vm, _| 0.2 * vm as f64);
    let result = fixed(&sandbox, "--write-cluster new.toml --moves moves.csv");
    assert_eq!(verdict(&result), (5, "memory"));
    let mut hosts: BTreeMap<String, String> = (0..8).map(|vm| (format!("vm{vm}"), format!("h{vm}"))).collect();
    for line in sandbox.read("moves.csv").lines().skip(1) {
        let [vm, _, from, to, "no"] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert_eq!(hosts.insert(vm.into(), to.into()).as_deref(), Some(from));
        assert!(hosts.values().filter(|host| *host == to).count() <= 2, "{line}");
    }
    let cluster = written(&sandbox);
    assert!(cluster.hosts.len() == 5 && cluster.hosts.iter().all(|host| host.always_on));
    assert!(hosts.iter().all(|(vm, host)| host_of(&cluster, vm) == host));
}

#[test]
fn free_memory_is_gathered_so_that_the_largest_vm_can_restart() {
    let sandbox = Fleet { hosts: 4, vms: 12, vm_gib: 10.0, ..FLEET }.with(|_, _| 0.1);
    edit(&sandbox, "memory_gib = 10", "memory_gib = 44");
    // 154 GiB fit on three hosts of 64, but only if one other host has 44 free.
    fixed(&sandbox, "--write-cluster new.toml");
    let cluster = written(&sandbox);
    let on = |host: &str| cluster.vms.iter().filter(|vm| vm.host.as_deref() == Some(host)).count();
    assert_eq!(cluster.hosts.len(), 4);
    assert!(cluster.hosts.iter().any(|host| host.name != host_of(&cluster, "vm0") && on(&host.name) <= 2));
}

#[test]
fn rules_hold_and_name_the_hosts_that_stay() {
    let rules = "[[anti_affinity]]\nvms = ['vm0', 'vm1', 'vm2', 'vm3']\n[[affinity]]\nvms = ['vm3', 'vm4']";
    let sandbox = Fleet { rules, ..FLEET }.with(|_, _| 0.1);
    edit(&sandbox, "host = 'h5'", "host = 'h5'\npinned = true");
    let result = fixed(&sandbox, "--write-cluster new.toml");
    let cluster = written(&sandbox);
    assert!(matches!(verdict(&result), (5, "rules")), "{result}");
    let apart = std::collections::BTreeSet::from(["vm0", "vm1", "vm2", "vm3"].map(|vm| host_of(&cluster, vm)));
    assert!(
        apart.len() == 4 && host_of(&cluster, "vm3") == host_of(&cluster, "vm4") && host_of(&cluster, "vm5") == "h5"
    );
}

#[test]
fn the_thirstiest_hosts_go_first() {
    let sandbox = Fleet { hosts: 3, ..FLEET }.with(|_, _| 0.5);
    edit(&sandbox, "name = 'h0'", "name = 'h0'\nwatts = { idle = 400, full = 500 }");
    assert_eq!(fixed(&sandbox, "")["retire"], serde_json::json!(["h0"]));
}

#[test]
fn what_ifs_stand_side_by_side_and_the_answer_is_for_all_together() {
    let sandbox = FLEET.with(|_, _| 1.5);
    let result = fixed(&sandbox, "--grow 100% --add vm1=4 --lose h0 --buy cores=32,memory_gib=256");
    let case = |case: &Value| (case["vms"].as_u64().unwrap(), case["hosts_needed"].as_u64().unwrap());
    let cases: Vec<_> = result["cases"].as_array().unwrap().iter().map(case).collect();
    // 12, 24, 18 and 12 cores on hosts of 8; then 12 and 30 on hosts of 32; each with a spare.
    assert_eq!(cases, [(8, 3), (16, 4), (12, 4), (8, 3), (8, 2), (20, 2)]);
    assert_eq!((&result["hosts_needed"], result["retire"].as_array().unwrap().len()), (&2.into(), 5));

    // With the margin four VMs fit on a host, so 32 take 8.
    let grown = fixed(&sandbox, "--grow 300% --write-cluster new.toml");
    assert!(grown["answer"][0].as_str().unwrap().ends_with("You have 6, so add 2 of 8 cores and 64 GiB."), "{grown}");
    assert_eq!((written(&sandbox).hosts.len(), written(&sandbox).vms.len()), (8, 8));
}

#[test]
fn room_is_counted_and_steady_growth_gets_a_date() {
    let steady = fixed(&FLEET.with(|_, _| 1.5), "");
    // 16 and 40 cores outlast a failure, and a VM takes 1.5 of them.
    assert!(steady["room"][0]["more_vms"] == 2 && steady["room"][1]["more_vms"] == 18, "{}", steady["room"]);
    assert_eq!(steady["room"][0]["trend"], "too_short");
    // From 8 cores by one a week: 12 on 30 March, and 16 four weeks later.
    let growing =
        fixed(&Fleet { days: 28, is_fine: true, ..FLEET }.with(|_, step| 1.0 + step as f64 / (56 * DAY) as f64), "");
    assert!(growing["room"][0]["trend"]["full"].as_str().unwrap().starts_with("2026-04-2"), "{}", growing["room"]);
    assert!(
        growing["answer"][0].as_str().unwrap().ends_with("full around April 2026, and a year takes 10 hosts."),
        "{}",
        growing["answer"]
    );
    assert!(growing["trust_until"].as_str().unwrap().starts_with("2026-04-2"));
    assert!(steady["trust_until"].as_str().unwrap().starts_with("2026-03-13"));
}

#[test]
fn a_vm_with_no_history_is_not_idle() {
    let sandbox = Fleet { vms: 12, ..FLEET }.with(|vm, _| if vm < 4 { 1.5 } else { f64::NAN });
    let result = fixed(&sandbox, "");
    assert_eq!((verdict(&result).0, &result["peak"]["cores"]), (4, &18.0.into()));
    assert!(result["warnings"].to_string().contains("with no history"));
}

#[test]
fn slips_are_refused_with_their_cause() {
    let sandbox = FLEET.with(|_, _| 1.5);
    for (flags, cause) in [
        ("--grow 0.2", "with its % sign"),
        ("--add vm11=2", "did you mean \"vm1\""),
        ("--lose node", "there is no host"),
        ("--buy cores=64,memory_gib=256,price=-1", "not negative"),
        ("--buy cores=64", "both cores and memory_gib"),
        ("--buy cores=2,memory_gib=64", "no host can take vm"),
        ("--until 2026-03-02T02:00:00Z", "only 4 samples"),
        ("--write-cluster cluster.toml", "given twice"),
        ("--report out --moves out", "given twice"),
    ] {
        sandbox.run(&format!("size trace.csv --cluster cluster.toml --fixed {flags}")).fails_with(cause);
    }
}

#[test]
fn bursts_that_long_means_may_hide_are_no_reason_to_buy_but_memory_is() {
    let swinging = |vm: usize, step: usize| if (step + vm).is_multiple_of(2) { 0.1 } else { 1.2 };
    let result = fixed(&Fleet { hosts: 3, vms: 16, ..FLEET }.with(swinging), "");
    assert!(result["undecided"] == true && result["hosts_needed"].as_u64().unwrap() > 3, "{result}");
    assert!(result["answer"][0].as_str().unwrap().starts_with("No host can go, and this history is too coarse"));

    // Ten VMs more, of which nothing is known, are no burst.
    let half_known = |vm, step| if vm < 16 { swinging(vm, step) } else { f64::NAN };
    assert_eq!(fixed(&Fleet { hosts: 3, vms: 26, ..FLEET }.with(half_known), "")["undecided"], false);

    let result = fixed(&Fleet { hosts: 3, vms: 16, vm_gib: 10.0, ..FLEET }.with(swinging), "");
    assert!(result["undecided"] == false && result["answer"][1].as_str().unwrap().contains("160 GiB are allocated"));
}

#[test]
fn a_placement_that_has_no_failover_today_is_called_so() {
    let sandbox = Fleet { hosts: 4, vms: 12, vm_gib: 10.0, ..FLEET }.with(|_, _| 0.1);
    let warns = || fixed(&sandbox, "")["answer"].to_string().contains("N+1 does not hold as the VMs are placed today");
    assert!(!warns());
    edit(&sandbox, "memory_gib = 10", "memory_gib = 44");
    assert!(warns());
}
