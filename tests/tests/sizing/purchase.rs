//! New hosts in place of today's, and cores that differ.

use std::collections::BTreeSet;
use std::fmt::Write;

use plimsoll_data::Cluster;
use plimsoll_tests::Sandbox;
use serde_json::{Value, json};

use super::{FLEET, Fleet, edit};

fn size(sandbox: &Sandbox, flags: &str) -> Value {
    super::json(sandbox, "size", flags)
}

/// Three clusters of 4, 8 and 24 VMs, each of 1.5 cores and 4 GiB, on 3, 3 and 6 hosts.
fn estate() -> Sandbox {
    let sandbox = Fleet { vms: 36, ..FLEET }.with(|_, _| 1.5);
    let mut file =
        "rules.watts = { idle = 200, full = 400 }\n[costs]\ncurrency = 'EUR'\nprice_per_kwh = 0.2\npue = 1.5\n\
                    host_per_year = 3000\ncore_per_year = 50\nmin_cores_per_socket = 16\nsockets = 1\nyears = 4\n"
            .to_owned();
    let mut vms = 0..;
    for (cluster, hosts, count) in [("dmz", 3, 4), ("test", 3, 8), ("prod", 6, 24)] {
        for host in 0..hosts {
            writeln!(file, "[[host]]\nname = '{cluster}{host}'\ncluster = '{cluster}'\ncores = 8\nmemory_gib = 64")
                .unwrap();
        }
        for vm in vms.by_ref().take(count) {
            let keys = "vcpus = 4\nmemory_gib = 4\ndisk_gib = 128\ndisk_used_gib = 64";
            writeln!(file, "[[vm]]\nname = 'vm{vm}'\n{keys}\nhost = '{cluster}{}'", vm % hosts).unwrap();
        }
    }
    sandbox.write("cluster.toml", file);
    sandbox
}

#[test]
fn a_purchase_for_three_clusters_and_three_models_agrees_with_the_sum() {
    let sandbox = estate();
    let models = "--buy name=S,cores=8,memory_gib=64,price=4000,idle_watts=100,full_watts=200 \
                  --buy name=M,cores=8,speed=2,memory_gib=64,price=6000,idle_watts=120,full_watts=280 \
                  --buy name=L,cores=32,threads_per_core=2,sockets=2,memory_gib=256,price=9000,idle_watts=200,full_watts=600";
    let result = size(&sandbox, &format!("{models} --report page.html --write-cluster new.toml"));

    // A kind's price for the four years, its licensed cores, the cores that it is worth, and its watts.
    let kinds: [[f64; 5]; 4] = [
        [4000.0, 16.0, 8.0, 100.0, 200.0],
        [6000.0, 16.0, 16.0, 120.0, 280.0],
        [9000.0, 32.0, 40.0, 200.0, 600.0],
        [4.0 * 3000.0, 16.0, 8.0, 200.0, 400.0],
    ];
    let cost = |[price, licensed, cores, idle, full]: [f64; 5], demand: f64| {
        // With the margin of 10 %, whole VMs fit so many to a host. The peak must also fit with one down.
        let hosts = ((demand / cores).ceil() + 1.0).max((demand / 1.5 / (cores / 1.65).floor()).ceil());
        let kwh = (hosts * idle + (full - idle) * demand / cores) * 8.76 * 1.5 * 4.0;
        hosts * (price + 4.0 * 50.0 * licensed) + (0.2 * kwh).round()
    };
    let demands = [6.0, 12.0, 36.0];
    let in_all = |kind| demands.map(|demand| cost(kind, demand)).iter().sum::<f64>();
    let cheapest = cost(kinds[0], 6.0) + cost(kinds[1], 12.0) + cost(kinds[2], 36.0);
    let totals: Vec<f64> =
        (0..5).map(|at| result["purchase"]["choices"][at]["cost"]["total"].as_f64().unwrap()).collect();
    assert_eq!(totals, [cheapest, in_all(kinds[0]), in_all(kinds[1]), in_all(kinds[2]), in_all(kinds[3])]);
    assert_eq!(result["answer"][1], "They are 2 × S for dmz, 2 × M for test and 2 × L for prod.");
    assert!(result["answer"][3].as_str().unwrap().contains("36 VMs come to 4.5 TiB, of which 2.3 TiB"));

    let new = Cluster::load(&sandbox.path("new.toml")).unwrap();
    assert!(new.hosts.len() == 6 && new.vm("vm3").unwrap().host.as_ref().unwrap().starts_with("dmz-new-"));
    let page = sandbox.read("page.html");
    assert!(
        page.contains("Which VM goes where")
            && page.contains(&format!("{:.0},{:03} EUR", (cheapest / 1e3).floor(), cheapest % 1e3))
    );
}

#[test]
fn the_cheapest_model_is_proposed_wherever_it_stands_and_one_without_a_price_is_not() {
    let sandbox = FLEET.with(|_, _| 1.5);
    let model = |name: &str, keys: &str| format!("--buy name={name},memory_gib=64,{keys} ");
    let flags = model("A", "cores=16,price=900")
        + &model("B", "cores=16,price=1000")
        + &model("C", "cores=64")
        + &model("D", "cores=2,price=1");
    let result = size(&sandbox, &flags);
    let choices = &result["purchase"]["choices"];
    assert!(choices[0]["proposed"] == true && choices[2]["cost"]["total"].is_null() && choices[3]["error"].is_string());
    // Two hosts for 1,800, against five years of three whose upkeep has no price.
    assert!(choices[4]["cost"]["total"].is_null() && choices[5]["cost"]["total"].is_null());
    assert!(result["answer"].to_string().contains("Buying pays if that is above 120."), "{}", result["answer"]);
}

#[test]
fn the_answer_begins_with_the_clusters_where_buying_does_not_pay() {
    let sandbox = estate();
    let first = |price: u32| {
        let flags = format!("--fixed --buy cores=64,memory_gib=512,price={price} --report page.html");
        size(&sandbox, &flags)["answer"][0].as_str().unwrap().to_owned()
    };
    assert!(first(20_000).starts_with("By these prices, buying does not pay for dmz and test: keeping 5 hosts"));
    assert!(sandbox.read("page.html").contains("Buying only where it pays"));
    assert!(first(200_000).starts_with("By these prices, buying does not pay: "));
    assert!(sandbox.read("page.html").contains("Buying does not pay"));
}

#[test]
fn without_a_purchase_the_clusters_savings_are_added_up() {
    let result = size(&estate(), "--fixed");
    let each = result["clusters"].as_array().unwrap().iter().map(|it| it["saving"]["money"].as_f64().unwrap());
    assert!((result["saving"]["money"].as_f64().unwrap() - each.sum::<f64>()).abs() < 0.01);
    assert!(result["answer"][1].as_str().unwrap().contains("EUR a year"), "{}", result["answer"]);
}

#[test]
fn every_cluster_grows_by_the_share_that_is_asked_for() {
    let sandbox = estate();
    for percent in [5, 10, 20, 30, 50] {
        let result = size(&sandbox, &format!("--fixed --grow {percent}%"));
        let peaks = |result: &Value| [0, 1, 2].map(|at| result["clusters"][at]["peak"]["cores"].as_f64().unwrap());
        for (grown, today) in peaks(&result).into_iter().zip([6.0, 12.0, 36.0]) {
            let asked = today * f64::from(percent) / 100.0;
            assert!((0.9 * asked - 0.01..=asked + 0.76).contains(&(grown - today)), "{percent} %: {today} to {grown}");
        }
        assert!(result["answer"][0].as_str().unwrap().starts_with(&format!("With {percent} % growth")));
    }
}

#[test]
fn a_new_host_keeps_the_share_of_its_cores_that_todays_do() {
    let sandbox = FLEET.with(|_, _| 1.5);
    sandbox.write("cluster.toml", sandbox.read("cluster.toml").replace("cores = 8", "cores = 7.5\nlicensed_cores = 8"));
    size(&sandbox, "--fixed --buy cores=32,memory_gib=64 --write-cluster new.toml");
    let new = Cluster::load(&sandbox.path("new.toml")).unwrap();
    assert_eq!((new.hosts[0].cores, new.hosts[0].licensed_cores), (30.0, Some(32)));
}

#[test]
fn load_counts_at_the_speed_that_it_was_measured_at() {
    let sandbox = FLEET.with(|_, _| 1.5);
    let needed = |speed| size(&sandbox, &format!("--buy cores=4,memory_gib=64,speed={speed}"))["hosts_needed"].clone();
    sandbox
        .run("size trace.csv --cluster cluster.toml --buy cores=4,memory_gib=64,speed=4000")
        .fails_with("give a factor");
    sandbox.write("cluster.toml", sandbox.read("cluster.toml").replace("cores = 8", "cores = 8\nspeed = 2000"));
    assert_eq!([needed(1), needed(2000), needed(2), needed(4000)], [4, 4, 3, 3]);
    let like_ghz = size(&sandbox, "--fixed --buy cores=4,memory_gib=64,speed=2.6");
    assert!(like_ghz["warnings"].to_string().contains("write speed=2600"));
    // Two VMs ran on h0, so their 3 cores are worth 6 of the others'.
    edit(&sandbox, "speed = 2000", "speed = 4000");
    assert_eq!(size(&sandbox, "")["peak"]["cores"], json!(15.0));
}

#[test]
fn a_licence_is_handed_down_to_no_more_hosts_than_it_has_today() {
    let rules = "[[host_rule]]\nvms = ['vm3', 'vm4']\nonly_on = ['h3', 'h4']";
    let sandbox = Fleet { rules, vms: 18, ..FLEET }.with(|_, _| 1.5);
    size(&sandbox, "--buy cores=8,memory_gib=64 --write-cluster new.toml");
    let new = Cluster::load(&sandbox.path("new.toml")).unwrap();
    let allowed = BTreeSet::from_iter(&new.host_rules[0].only_on);
    assert_eq!((new.hosts.len(), allowed.len()), (5, 2));
    assert!(["vm3", "vm4"].iter().all(|vm| allowed.contains(new.vm(vm).unwrap().host.as_ref().unwrap())));
}

#[test]
fn two_spares_do_not_rule_out_a_vm_with_two_hosts() {
    let rules = "spare_hosts = 2\n[[host_rule]]\nvms = ['vm0']\nonly_on = ['h0', 'h1']";
    let result = size(&Fleet { rules, ..FLEET }.with(|_, _| 1.5), "");
    assert_eq!((&result["hosts_needed"], &result["must_stay"]), (&json!(4), &json!(["h0", "h1"])));
}
