//! Several clusters, vCenters and exports of RVTools, and the histories that go with them.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{HostSize, HostSpec, starter};
use plimsoll_import::ReadOptions;
use plimsoll_import::read::{Inventory, Summary};

use crate::{history_of, read_all, rows, usage};

/// Each line is `host,cluster,vCenter`.
fn v_host(lines: &[&str]) -> String {
    let rows: String = lines.iter().map(|line| format!("{line},2,24,262144\n")).collect();
    format!("Host,Cluster,VI SDK Server,# CPU,# Cores,# Memory\n{rows}")
}

/// Each line is `VM,host,cluster,vCenter,id,vCPUs,kinds of rules,names of rules`.
fn v_info(lines: &[&str]) -> String {
    let rows: String = lines.iter().map(|line| format!("{line},poweredOn,8192\n")).collect();
    format!("VM,Host,Cluster,VI SDK Server,VM ID,CPUs,Cluster rule(s),Cluster rule name(s),Powerstate,Memory\n{rows}")
}

fn listed(files: &[(&str, &str)]) -> Result<(Inventory, Summary), String> {
    history_of(files, &ReadOptions::default())?.into_inventory().map_err(|error| error.to_string())
}

fn cluster_of(inventory: &Inventory) -> Cluster {
    let mut known = Cluster::default();
    inventory.add_to(&mut known);
    starter(None, known, inventory.clusters(), HostSize::default()).unwrap().parse().unwrap()
}

fn vms(cluster: &Cluster) -> Vec<String> {
    cluster.vms.iter().map(|vm| format!("{} on {}", vm.id(), vm.host.as_deref().unwrap())).collect()
}

#[test]
fn each_host_is_in_its_cluster_and_no_two_clusters_become_one() {
    let hosts = v_host(&["n1,Prod,north", "n2,Prod,north", "d1,DMZ,north", "alone,,north", "s1,PROD,south"]);
    let files = [("vHost.csv", &*hosts), ("vInfo.csv", &v_info(&["fw,d2,DMZ,north,vm-1,2,,"]))];
    let inventory = listed(&files).unwrap().0;
    let mut known: Cluster = "host = [{ name = 'pve', cores = 4 }]".parse().unwrap();
    inventory.add_to(&mut known);
    let cluster: Cluster = starter(None, known, inventory.clusters(), HostSize::default()).unwrap().parse().unwrap();
    let line = |host: &HostSpec| format!("{} of {} in {}", host.name, host.cores, host.cluster.as_ref().unwrap());
    assert_eq!(
        Vec::from_iter(cluster.hosts.iter().map(line)),
        [
            "pve of 4 in (others)",
            "alone of 24 in alone",
            "d1 of 24 in DMZ",
            "n1 of 24 in Prod@north",
            "n2 of 24 in Prod@north",
            "s1 of 24 in PROD@south",
            "d2 of 24 in DMZ"
        ]
    );
}

#[test]
fn rules_reach_the_cluster_file_and_stay_within_their_cluster() {
    let lines = [
        "dc1,e1,Prod,vc,vm-1,2,Anti Affinity,apart",
        "dc2,e2,Prod,vc,vm-2,2,\"Anti Affinity,Affinity\",\"apart,pair\"",
        "app,e2,Prod,vc,vm-3,2,Affinity,pair",
        "fw1,d1,DMZ,vc,vm-4,2,Anti Affinity,apart",
        "fw2,d2,DMZ,vc,vm-5,2,Anti Affinity,apart",
        "sql,e1,Prod,vc,vm-6,2,VM to Host,licensed",
    ];
    let (inventory, summary) = listed(&[("vInfo.csv", &v_info(&lines))]).unwrap();
    let cluster = cluster_of(&inventory);
    let rules = cluster.groups().map(|rule| format!("{}: {}", rule.name.as_ref().unwrap(), rule.vms.join(" ")));
    assert_eq!(Vec::from_iter(rules), ["pair: dc2 app", "apart: fw1 fw2", "apart: dc1 dc2"]);
    assert!(cluster.affinity.len() == 1 && cluster.vm("sql").unwrap().pinned);
    assert!(summary.notes.iter().any(|note| note.is_warning && note.to_string().contains("sql by licensed")));

    let unpaired = v_info(&["dc1,e1,Prod,vc,vm-1,2,\"Affinity,Anti Affinity\",one"]);
    assert!(listed(&[("vInfo.csv", &unpaired)]).unwrap_err().contains("Cluster rule name(s)"));
}

#[test]
fn only_the_latest_export_of_a_vcenter_counts() {
    let old = [v_host(&["e1,Prod,vc"]), v_info(&["web,e1,Prod,vc,vm-1,2,,", "old,e1,Prod,vc,vm-2,2,,"])];
    let new = [v_host(&["e2,Prod,vc"]), v_info(&["web,e2,Prod,vc,vm-1,2,,"])];
    let dmz = v_info(&["fw,d1,DMZ,vc,vm-9,2,,"]);
    let files = [
        ("a 2026-04-01/RVTools_tabvHost.csv", &*new[0]),
        ("a 2026-04-01/RVTools_tabvInfo.csv", &*new[1]),
        ("b_20260301_0600/RVTools_tabvHost.csv", &*old[0]),
        ("b_20260301_0600/RVTools_tabvInfo.csv", &*old[1]),
        ("dmz 2026-03-15/RVTools_tabvInfo.csv", &*dmz),
    ];
    let cluster = cluster_of(&listed(&files).unwrap().0);
    assert_eq!(vms(&cluster), ["fw on d1", "web on e2"]);
    assert!(cluster.host("e1").is_none());

    let undated = listed(&[("a/vInfo.csv", &old[1]), ("b/vInfo.csv", &new[1])]).unwrap_err();
    assert!(undated.contains("a/vInfo.csv") && undated.contains("which is the later"), "{undated}");
    assert_eq!(listed(&[("a/vInfo.csv", &old[1]), ("b/vInfo.csv", &old[1])]).unwrap().0.counts(), [0, 2]);
}

#[test]
fn a_host_that_only_a_vm_names_is_no_larger_than_the_listed_ones() {
    let files = [("vHost.csv", &*v_host(&["e1,Prod,vc"])), ("vInfo.csv", &v_info(&["web,far,Prod,vc,vm-1,2,,"]))];
    let (inventory, summary) = listed(&files).unwrap();
    let cluster = cluster_of(&inventory);
    assert_eq!(cluster.host("far").map(|host| (host.cores, host.memory_gib)), Some((24.0, Some(256.0))));
    assert!(summary.notes.iter().any(|note| note.is_warning && note.to_string().ends_with("far")));
}

const GET_STAT: &str = "Timestamp,Value,MetricId,Entity,EntityId,Uid";

/// A line for [`rows`], with ` at ` for each `@` of its `Uid`.
fn stat(name: &str, id: &str, vcenter: &str) -> String {
    format!("@,50,cpu.usage.average,{name},VirtualMachine-{id},/VIServer=me at corp at {vcenter}:443/VirtualMachine=x/")
}

#[test]
fn namesakes_in_two_vcenters_each_keep_their_host_size_and_history() {
    let stats = [
        stat("dc", "vm-1", "north"),
        stat("dc", "vm-1", "south"),
        stat("erp", "vm-2", "north"),
        stat("mail", "vm-2", "south"),
    ];
    let files = [
        ("n/vHost.csv", &*v_host(&["esx,Prod,north"])),
        ("n/vInfo.csv", &v_info(&["dc,esx,Prod,north,vm-1,2,,", "erp,esx,Prod,north,vm-2,8,,"])),
        ("s/vHost.csv", &v_host(&["esx,Prod,south"])),
        ("s/vInfo.csv", &v_info(&["dc,esx,Prod,south,vm-1,4,,", "mail,esx,Prod,south,vm-2,6,,"])),
        ("stat.csv", &rows(GET_STAT, &stats.each_ref().map(String::as_str)).replace(" at ", "@")),
    ];
    let reading = read_all(&files, &ReadOptions::default());
    assert_eq!(usage(&reading), "dc: 1 1 1; dc: 2 2 2; erp: 4 4 4; mail: 3 3 3");
    assert_eq!(
        vms(&cluster_of(&reading.inventory)),
        [
            "VirtualMachine-vm-1@north on esx@north",
            "erp on esx@north",
            "VirtualMachine-vm-1@south on esx@south",
            "mail on esx@south"
        ]
    );
}

#[test]
fn without_its_vcenter_an_id_is_two_vms_only_if_both_names_run_at_once() {
    let options = ReadOptions { vcpus: Some(2), ..ReadOptions::default() };
    let header = "Timestamp,Value,MetricId,Entity,EntityId";
    let [erp, mail] =
        ["@,50,cpu.usage.average,erp,VirtualMachine-vm-2", "@,25,cpu.usage.average,mail,VirtualMachine-vm-2"];
    assert_eq!(usage(&read_all(&[("s.csv", &rows(header, &[erp, mail]))], &options)), "erp: 1 1 1; mail: 0.5 0.5 0.5");
    let renamed = rows(header, &[mail]).replacen("mail", "erp", 1);
    assert_eq!(usage(&read_all(&[("s.csv", &renamed)], &options)), "mail: 0.5 0.5 0.5");
}
