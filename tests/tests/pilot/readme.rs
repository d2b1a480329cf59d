//! The README's own lines, from one address to a report and an approved move.

use plimsoll_data::Cluster;
use plimsoll_tests::root;

use crate::mock::{SECRET, says};
use crate::rig::{ACTING, Pilot, crowded, rrddata};

#[test]
fn the_readmes_lines_lead_from_one_address_to_an_approved_move() {
    let site = crowded();
    site.pve().nodes.insert("pve4".into(), true);
    let sandbox = &site.sandbox;
    let url =
        sandbox.read("cluster.toml").parse::<Cluster>().unwrap().drivers["proxmox"].text("url").unwrap().to_owned();
    sandbox.write("pve.token", sandbox.read("token"));
    sandbox.write("act.token", ACTING);
    let remember = |cores: f64, step, rows| {
        for (node, id, cores) in [("pve1", 100, cores), ("pve1", 101, cores), ("pve2", 102, 0.5)] {
            site.pve().canned.insert(format!("nodes/{node}/qemu/{id}/rrddata"), rrddata(cores, step, rows));
            site.pve().vms.get_mut(&id).unwrap().load = cores;
        }
    };
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap().replace("https://pve1:8006", &url);
    let lines = readme.lines().filter_map(|line| line.strip_prefix("plimsoll ")?.split('#').next());
    let lines: Vec<&str> = lines
        .filter(|line| line.contains("live.toml") && !line.contains("vcenter") && !line.contains("qemu+"))
        .collect();
    let [init, import, size, watch, approve] = lines[..] else { panic!("the README has other steps: {lines:?}") };

    // The token has just the rights that `init` tells the reader to grant.
    let grant = |printed: &str| {
        let rights = printed.split_once("--privs ").unwrap().1.lines().next().unwrap();
        site.pve().granted.get_or_insert_default().extend(rights.split(',').map(String::from));
    };
    grant(&sandbox.run(&format!("init {url} -o live.toml")).stdout);
    remember(2.0, 1800, 14 * 48);
    let introduced = sandbox.run(init).succeeds();
    says(&introduced, &["Hosts: 4", "it can only watch"]);
    sandbox.run(import).succeeds();
    says(&sandbox.run(size).succeeds(), &["The 3 VMs need 3 hosts", "quorum"]);
    let commented = sandbox.read("live.toml");
    let (file, prices) = commented.split_once("# [costs]").unwrap();
    sandbox.write("live.toml", format!("{file}[costs]{}", prices.replace("# ", "")));
    says(&sandbox.run(size).succeeds(), &["EUR a year"]);
    says(&sandbox.read("size.html"), &["The 3 VMs need 3 hosts"]);

    remember(7.8, 60, 420);
    let start = |line: &str| Pilot::run(sandbox, &format!("{line} --listen 127.0.0.1:0"));
    start(watch).plan("advice");
    grant(&introduced);
    let pilot = start(approve);
    let id = pilot.plan("waiting");
    assert_eq!(site.changes(), [""; 0]);
    assert_eq!(pilot.post(&format!("/v1/plans/{id}/approve")).0, 200);
    pilot.until("the move", |_| site.pve().vms.values().filter(|vm| vm.node == "pve1").count() == 1);
    assert!(!sandbox.read("live.toml").contains(SECRET));
}
