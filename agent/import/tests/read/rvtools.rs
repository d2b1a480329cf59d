//! RVTools' inventory. The workbook in `samples` is made up, with RVTools' sheets and some of its columns.

use std::path::Path;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{HostSize, starter};
use plimsoll_import::read::History;
use plimsoll_import::{ReadOptions, read_bytes};

use crate::{rows, usage};

const WORKBOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/rvtools.xlsx");

#[test]
fn the_workbook_sizes_hosts_and_vms_and_turns_megahertz_into_cores() {
    let (folder, options) = (tempfile::tempdir().unwrap(), ReadOptions::default());
    let lines =
        ["@,5000,cpu.usagemhz.average,WEB,VirtualMachine-vm-7", "@,50,cpu.usage.average,db,VirtualMachine-vm-8"];
    std::fs::write(folder.path().join("stat.csv"), rows("Timestamp,Value,MetricId,Entity,EntityId", &lines)).unwrap();
    let mut history = History::new(&options);
    history.add_file(&folder.path().join("stat.csv")).unwrap();
    history.add_file(Path::new(WORKBOOK)).unwrap();
    let reading = history.finish().unwrap();
    assert_eq!(usage(&reading), "web: 2 2 2; db: 4 4 4");

    let mut known = Cluster::default();
    reading.inventory.add_to(&mut known);
    let cluster: Cluster = starter(Some(&reading.trace), known, reading.inventory.clusters(), HostSize::default())
        .unwrap()
        .parse()
        .unwrap();
    let hosts = cluster
        .hosts
        .iter()
        .map(|host| (host.cores, host.memory_gib.unwrap(), host.memory_reserve_gib.unwrap(), host.maintenance));
    assert_eq!(
        Vec::from_iter(hosts),
        [(24.0, 255.0, 16.0, false), (32.0, 511.0, 32.0, false), (32.0, 511.0, 32.0, true)]
    );
    let vms = cluster.vms.iter().map(|vm| (&*vm.name, vm.vcpus, vm.memory_gib.unwrap(), vm.host.as_deref().unwrap()));
    assert_eq!(Vec::from_iter(vms), [("web", 4, 8.0, "esx1"), ("db", 8, 64.0, "esx2")]);
}

#[test]
fn its_csv_files_are_read_with_grouped_digits_field_names_and_namesakes() {
    let (folder, options) = (tempfile::tempdir().unwrap(), ReadOptions::default());
    for (name, text) in [
        (
            "RVTools_tabvInfo.csv",
            "VM;Powerstate;CPUs;Memory;Host;VM ID\nweb;poweredOn;4;8.192;esx1;vm-7\nweb;poweredOn;2;4096,0;esx1;vm-8\n",
        ),
        (
            "RVTools_tabvHost.csv",
            "vHostName,vHostNumCpuCores,vHostMemorySize\nesx1,2.4E+01,\"262,144\"\nTotal,24,262144\n",
        ),
        ("RVTools_tabvSnapshot.csv", "VM,Date / time,Size MiB\nweb,2026/01/05 08:00:00,300\n"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut history = History::new(&options);
    history.files(folder.path()).unwrap().iter().for_each(|file| history.add_file(file).unwrap());
    assert!(history.is_only_inventory());
    let mut cluster = Cluster::default();
    history.into_inventory().unwrap().0.add_to(&mut cluster);
    let vms = cluster.vms.iter().map(|vm| (vm.id(), vm.memory_gib.unwrap()));
    assert_eq!(Vec::from_iter(vms), [("VirtualMachine-vm-7", 8.0), ("VirtualMachine-vm-8", 4.0)]);
    assert_eq!(Vec::from_iter(cluster.hosts.iter().map(|host| (host.cores, host.memory_gib))), [(24.0, Some(256.0))]);
}

#[test]
fn a_workbook_is_no_history_and_a_damaged_one_is_refused() {
    let bytes = std::fs::read(WORKBOOK).unwrap();
    let cause = |bytes: &[u8]| read_bytes("r.xlsx", bytes, &ReadOptions::default()).unwrap_err().to_string();
    assert!(cause(&bytes).contains("only describes VMs"));
    for at in (0..bytes.len()).step_by(61) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x55;
        assert!(!cause(&damaged).is_empty() && !cause(&bytes[..at]).is_empty());
    }
}
