//! The driver's verdicts on replies that Proxmox VE 8.4's and 9.2's own API code gave for a made-up cluster.
//! The replies are not part of the project, so these tests do nothing without them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use plimsoll_site::{Examine, Guest, Hypervisor, Intent, Obstacle, Route, Survey};
use plimsoll_tests::shared;
use serde_json::{Value, json};

use super::{Proxmox, ProxmoxApi};

/// Serves a recording, and notes what is asked.
struct Replay {
    driver: Proxmox,
    /// By path and query, or else by path.
    replies: Arc<Mutex<BTreeMap<String, Value>>>,
    asked: Arc<Mutex<BTreeSet<String>>>,
}

fn reply(data: Value) -> Value {
    json!({"status": 200, "body": {"data": data}})
}

/// As Proxmox failed before 2025, with the cause in the status line alone.
fn refusal(status: u16, reason: &str) -> Value {
    json!({"status": status, "reason": reason, "body": {"data": null}})
}

impl Replay {
    fn of(release: u8) -> Self {
        let text = fs::read_to_string(shared(&format!("data/proxmox/pve{release}.json"))).unwrap();
        let recorded: BTreeMap<String, Value> = serde_json::from_str(&text).unwrap();
        let mut replies: BTreeMap<_, _> =
            recorded.into_iter().map(|(key, reply)| (key[5..].to_owned(), reply)).collect();
        // The rest was recorded on one node only, or with another filter. The cluster has no SDN and no Ceph disk.
        let nodes = (1..=5).map(|n| format!("pve{n}")).collect::<Vec<_>>();
        for node in &nodes {
            for path in ["capabilities/qemu/machines", "ceph/osd", "ceph/mgr", "ceph/mds"] {
                replies.insert(format!("nodes/{node}/{path}"), replies[&format!("nodes/pve1/{path}")].clone());
            }
            let active = format!("nodes/{node}/tasks?source=active");
            replies.insert(active.clone(), replies[&format!("{active}&typefilter=vzdump")].clone());
            replies.insert(format!("nodes/{node}/disks/list"), reply(json!([{"devpath": "/dev/sda", "osdid": -1}])));
        }
        replies.insert("cluster/sdn/zones".into(), reply(json!([])));

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (client, url) = plimsoll_http::client(&url, None, Duration::from_secs(60)).unwrap();
        let driver = Proxmox::new(ProxmoxApi::new(client, url, "plimsoll@pve!act=made-up").unwrap(), nodes);
        let replay = Self { driver, replies: Arc::new(Mutex::new(replies)), asked: Arc::default() };
        let (replies, asked) = (Arc::clone(&replay.replies), Arc::clone(&replay.asked));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let target = head[0].split(' ').nth(1).unwrap()["/api2/json/".len()..].replace("%2F", "/");
                let replies = replies.lock().unwrap();
                let key = if replies.contains_key(&target) { &target } else { target.split('?').next().unwrap() };
                asked.lock().unwrap().insert(key.to_owned());
                let reply = replies.get(key).cloned().unwrap_or_else(|| refusal(599, "not recorded"));
                let status = &reply["status"];
                let reason = reply["reason"].as_str().unwrap_or("OK");
                let body = reply["body"].to_string();
                let head = format!("HTTP/1.1 {status} {reason}\r\nConnection: close\r\nContent-Length: {}", body.len());
                (&stream).write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
            }
        });
        replay
    }

    fn set(&self, path: &str, reply: Value) -> Option<Value> {
        self.replies.lock().unwrap().insert(path.into(), reply)
    }

    fn edit(&self, path: &str, change: impl FnOnce(&mut Value)) {
        change(&mut self.replies.lock().unwrap().get_mut(path).unwrap()["body"]["data"]);
    }

    /// Changes an entry of `/cluster/resources`.
    fn edit_resource(&self, id: &str, change: impl FnOnce(&mut Value)) {
        self.edit("cluster/resources", |all| {
            change(all.as_array_mut().unwrap().iter_mut().find(|entry| entry["id"] == id).unwrap())
        });
    }

    fn survey(&self) -> Survey {
        self.driver.survey(Examine::All, &BTreeMap::new()).unwrap()
    }

    /// The same cluster with nothing that keeps pve5 on.
    fn relieved(self) -> Self {
        self.set("cluster/config/qdevice", reply(json!({})));
        self.edit("nodes/pve5/qemu/107/config", |config| config["onboot"] = json!(0));
        self
    }
}

fn guest<'a>(survey: &'a Survey, name: &str) -> &'a Guest {
    survey.guests.iter().find(|guest| guest.name == name).unwrap()
}

/// The last digits of node names.
fn digits<'a>(nodes: impl IntoIterator<Item = &'a String>) -> String {
    nodes.into_iter().map(|node| &node[3..]).collect()
}

/// Each guest's node, what holds it, and the nodes that it may not move to and could not be started on.
fn verdicts(survey: &Survey) -> Vec<String> {
    let verdict = |guest: &Guest| {
        let stuck = guest.stuck.as_ref().map_or("free".into(), ToString::to_string);
        let barred = digits(guest.barred.keys());
        format!("{} on {}: {stuck} | {barred} | {}", guest.name, guest.host, digits(&guest.cannot_restart))
    };
    survey.guests.iter().map(verdict).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn every_guest_and_node_has_its_verdict() {
    for release in [8, 9] {
        let replay = Replay::of(release);
        let survey = replay.survey();
        // On 8 a group takes web1 back to pve1. On 9 a rule keeps it from web2, and another prefers pve2 for dns.
        let [web1, web2] = if release == 8 { ["2345", ""] } else { ["2", "1"] };
        let dns = if release == 8 { "15" } else { "1345" };
        let allow = "`move_local_disks = true` would let it move";
        let expected = [
            format!("web1 on pve1: free | {web1} | "),
            format!("web2 on pve2: a backup job runs on pve2, and would miss it if it left | {web2} | "),
            "db on pve2: it is locked (backup) | 345 | 345".into(),
            "mail on pve3: free | 125 | 125".into(),
            format!("build on pve3: it has a local disk, local-lvm:vm-104-disk-0; {allow} |  | 1245"),
            "cache on pve1: free |  | ".into(),
            "ci-local on pve4: free |  | ".into(),
            format!("dns on pve2: it has a local disk, tank:subvol-200-disk-0; {allow} | {dns} | 1345"),
            format!("proxy on pve3: it has a local disk, tank:subvol-201-disk-0; {allow} | 15 | 1245"),
            "qemu/110 on pve4: the token may not see it |  | ".into(),
        ];
        assert_eq!(verdicts(&survey), expected, "release {release}");
        // What lasts is named before a backup, a stopped guest or the API.
        let qdevice = "the QDevice has 4 votes, so the quorum needs every node if that fails";
        let duties = [qdevice, qdevice, qdevice, "it holds qemu/110, which the token may not see", qdevice];
        assert_eq!(survey.duties.values().map(ToString::to_string).collect::<Vec<_>>(), duties);
        assert_eq!((digits(&survey.maintenance), &survey.standstill), ("5".into(), &None));
        assert_eq!(survey.apart, if release == 8 { vec![] } else { vec![["qemu/100", "qemu/101"]] });
        assert_eq!(survey.votes.as_ref().unwrap().members.values().sum::<u32>(), 9);

        let web1 = guest(&survey, "web1");
        assert_eq!((web1.tags.join("+"), web1.pool.as_deref()), ("prod+web".into(), Some("shop")));
        assert_eq!((web1.uptime_seconds, web1.cores), (Some(863_940), Some(0.8)));
        // 8 has only the guest's own figure.
        assert_eq!(web1.memory_used_gib, (release == 9).then_some(7.046_875));
        assert_eq!((guest(&survey, "dns").memory_used_gib, survey.memory_used_gib["pve1"]), (Some(0.546_875), 23.0));
        assert_eq!(guest(&survey, "qemu/110").memory_gib, 4.0);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn each_duty_of_a_node_holds_it_alone() {
    for release in [8, 9] {
        let replay = Replay::of(release).relieved();
        let duty = |node| replay.survey().duties.get(node).map(ToString::to_string).unwrap_or_default();
        // Only pve3 has ZFS.
        assert!(duty("pve3").starts_with("qemu/110, which the token may not see, may need it for a replica"));
        assert_eq!(duty("pve5"), "");
        replay.edit("cluster/metrics/export", |export| {
            export["data"].as_array_mut().unwrap().retain(|row| row["id"] != "qemu/110")
        });
        assert_eq!([duty("pve3"), duty("pve4")], ["", "it holds the replica of mail"]);
        replay.set("cluster/replication", reply(json!([])));
        assert!(duty("pve4").starts_with("HA would fence it for the stopped guest standby"));
        // The other, retired, looks the same in the cluster's list, but is disabled.
        replay.edit_resource("qemu/105", |standby| standby["node"] = json!("pve1"));
        assert_eq!(duty("pve4"), "");

        let osds =
            json!({"root": {"children": [{"type": "host", "name": "pve5", "children": [{"type": "osd", "id": 3}]}]}});
        for (path, answer, expected) in [
            ("nodes/pve5/ceph/osd", reply(osds), "it holds Ceph disks"),
            ("nodes/pve5/ceph/mgr", reply(json!([{"name": "x", "host": "pve5"}])), "it runs a Ceph manager"),
            ("nodes/pve5/ceph/mds", reply(json!([{"name": "pve5"}])), "it runs a Ceph metadata server"),
            ("nodes/pve5/ceph/mon", reply(json!([{"name": "pve4", "host": "pve4"}])), ""),
            ("nodes/pve5/ceph/mon", refusal(500, "pveceph configuration not initialized"), ""),
            ("storage", reply(json!([{"storage": "pbs", "server": "192.0.2.15:8007"}])), "it serves the storage pbs"),
            ("storage", reply(json!([{"storage": "nfs", "server": "pve5.lab"}])), "it serves the storage nfs"),
            (
                "cluster/sdn/zones",
                reply(json!([{"zone": "z", "exitnodes": "pve1,pve5"}])),
                "it is an exit node of the SDN zone z",
            ),
            (
                "nodes/pve5/tasks?source=active",
                reply(json!([{"type": "qmrestore"}])),
                "it is running a task (qmrestore)",
            ),
        ] {
            let before = replay.set(path, answer).unwrap();
            assert_eq!(duty("pve5"), expected, "{path}");
            replay.set(path, before);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn local_disks_move_when_allowed_and_a_replicated_one_only_to_its_replica() {
    for release in [8, 9] {
        let mut replay = Replay::of(release);
        replay.driver.rules.move_local_disks = true;
        let survey = replay.survey();
        assert_eq!(verdicts(&survey)[3..5], ["mail on pve3: free | 125 | 125", "build on pve3: free |  | 1245"]);
        assert_eq!(["mail", "build", "ci-local"].map(|name| guest(&survey, name).local_disk_gib), [0.0, 32.0, 0.0]);

        replay.edit_resource("storage/pve1/local-lvm", |storage| storage["disk"] = storage["maxdisk"].clone());
        replay.edit("nodes/pve3/qemu/104/config", |config| config["parent"] = json!("before-upgrade"));
        let survey = replay.survey();
        let build = guest(&survey, "build");
        assert_eq!(build.barred["pve1"].words("pve1"), "it needs 32.0 GiB in the storage local-lvm, and pve1 has 0.0");
        assert_eq!(build.stuck, Some(Obstacle::DiskSnapshot("local-lvm:vm-104-disk-0".into())));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn what_a_vm_needs_of_a_node_is_foreseen() {
    let replay = Replay::of(9);
    for (key, value, expected) in [
        ("net1", "virtio=BC:24:11:00:01:08,bridge=vmbr1", "free | 345 | 345"),
        ("cpu", "x86-64-v3", "free |  | "),
        ("cpu", "Icelake-Server-noTSX", "free | 45 | 45"),
        ("cpu", "host", "free | 45 | "),
        ("serial0", "socket", "free |  | "),
        ("usb0", "host=1-2", "it has a passed-through device, usb0 |  | 2345"),
        ("hostpci0", "mapping=gpu", "it has a passed-through device, hostpci0 |  | "),
        (
            "ide2",
            "local:iso/a.iso,media=cdrom",
            "it has a local CD, local:iso/a.iso, which must be ejected first |  | ",
        ),
        ("ide2", "none,media=cdrom", "free |  | "),
        ("scsi1", "/dev/disk/by-id/a,size=1T", "it has a disk of this host, /dev/disk/by-id/a |  | 2345"),
        ("hugepages", "1024", "it uses huge pages, and it is not known whether another host can provide them |  | "),
        ("hookscript", "local:snippets/a.pl", "its hook script local:snippets/a.pl is not on shared storage |  | "),
    ] {
        let path = "nodes/pve1/qemu/108/config";
        let before = replay.replies.lock().unwrap()[path].clone();
        replay.edit(path, |config| config[key] = json!(value));
        assert_eq!(verdicts(&replay.survey())[5], format!("cache on pve1: {expected}"), "{key}: {value}");
        replay.set(path, before);
    }

    replay.edit("nodes/pve1/qemu/108/config", |config| config["net0"] = json!("virtio,bridge=vmbr1,tag=20"));
    let bridge = |name, vlans| json!({"iface": name, "type": "bridge", "active": 1, "bridge_vlan_aware": 1, "bridge_vids": vlans});
    replay.set("nodes/pve2/network", reply(json!([bridge("vmbr0", "20"), bridge("vmbr1", "2-10 200")])));
    replay.edit_resource("storage/pve3/nfs", |storage| storage["status"] = json!("unknown"));
    replay.edit("nodes/pve4/capabilities/qemu/machines", |machines| drop(machines.as_array_mut().unwrap().drain(..2)));
    let survey = replay.survey();
    assert_eq!(guest(&survey, "cache").barred["pve2"].words("pve2"), "the bridge vmbr1 on pve2 does not pass VLAN 20");
    let web1 = guest(&survey, "web1");
    assert_eq!(
        [web1.barred["pve3"].words("pve3"), web1.barred["pve4"].words("pve4")],
        ["pve3 has no storage nfs", "pve4 has no machine type pc-i440fx-10.1"]
    );
    assert_eq!(digits(&web1.cannot_restart), "3");
}

#[test]
#[ignore = "needs ../shared"]
fn a_question_that_fails_never_allows_more_and_is_named() {
    for release in [8, 9] {
        let replay = Replay::of(release).relieved();
        let sound = replay.survey();
        let questions = replay.asked.lock().unwrap().clone();
        assert!(questions.len() > 60, "{questions:?}");
        // The releases differ only in their questions about HA.
        for question in questions.iter().filter(|question| release == 9 || question.contains("/ha/")) {
            let before = replay.set(question, refusal(500, "got timeout")).expect(question);
            let surveyed = replay.driver.survey(Examine::All, &BTreeMap::new());
            replay.set(question, before);
            assert!(format!("{surveyed:?}").contains("got timeout"), "{question} failed without a word");
            let Ok(survey) = surveyed else { continue };
            let is_up = |node: &String| survey.up(node).is_some();
            assert!(sound.duties.keys().all(|node| !is_up(node) || survey.duties.contains_key(node)), "{question}");
            for (guest, known) in survey.guests.iter().zip(&sound.guests).filter(|(guest, _)| is_up(&guest.host)) {
                let is_as_barred = known.barred.keys().all(|node| !is_up(node) || guest.barred.contains_key(node));
                assert!(guest.stuck.is_some() || known.stuck.is_none() && is_as_barred, "{question}: {guest:?}");
            }
            if question.starts_with("cluster/metrics/export") {
                assert!(survey.lifelines.contains_key("pve5"), "a node that may hide a guest is not safe to reboot");
            }
            if question.starts_with("nodes/pve5/") || question.starts_with("cluster/") && question != "cluster/backup" {
                assert!(!is_up(&"pve5".into()) || survey.duties.contains_key("pve5"), "{question}");
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_token_that_only_reads_gets_the_same_verdicts_but_makes_no_move() {
    let replay = Replay::of(8);
    let sound = verdicts(&replay.survey());
    let forbid = |question: &String| drop(replay.set(question, refusal(403, "Permission check failed")));
    forbid(&"nodes/pve1/qemu/108/migrate".into());
    assert!(verdicts(&replay.survey())[5].contains("the token may not migrate it"));
    let questions = replay.asked.lock().unwrap().clone();
    questions.iter().filter(|question| question.ends_with("/migrate")).for_each(forbid);
    let survey = replay.survey();
    assert_eq!(verdicts(&survey), sound);
    assert!(survey.omissions[0].to_string().contains("VM.Migrate"), "{:?}", survey.omissions);

    replay.asked.lock().unwrap().clear();
    let route = Route { vm: "qemu/108".into(), name: "cache".into(), from: "pve1".into(), to: "pve3".into() };
    let survey = replay.driver.survey(Examine::Move(&route), &BTreeMap::new()).unwrap();
    assert!(guest(&survey, "cache").stuck.is_some());
    let asked = replay.asked.lock().unwrap();
    assert!(
        !asked.iter().any(|question| ["pve2", "pve4", "pve5"].iter().any(|node| question.contains(node))),
        "{asked:?}"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn a_guest_too_new_for_the_clusters_list_is_sized_by_its_node() {
    let replay = Replay::of(9);
    replay.edit_resource("qemu/108", |new| {
        *new = json!({"id": "qemu/108", "type": "qemu", "vmid": 108, "node": "pve1", "status": "unknown"})
    });
    let survey = replay.survey();
    let new = guest(&survey, "cache");
    assert_eq!((survey.up("pve1").is_some(), new.vcpus, new.memory_gib, new.cores), (true, 2, 16.0, None));
}

#[test]
#[ignore = "needs ../shared"]
fn the_documented_token_passes_the_check_but_for_its_hidden_guest() {
    let replay = Replay::of(9);
    let rights = replay.replies.lock().unwrap()["access/permissions?path=/"]["body"]["data"]["/"].clone();
    let path = "/sdn/zones/localnetwork";
    replay.set(&format!("access/permissions?path={path}"), reply(json!({ path: rights })));
    let faults = |switched| {
        let findings =
            replay.driver.check(Intent { hosts: &["pve1", "pve5"], moves: true, switched, only_asks: false });
        let faults = findings.into_iter().filter_map(|finding| Some((finding.subject, finding.fault?.tolerable)));
        faults.map(|(subject, tolerable)| format!("{subject}{}", if tolerable { "?" } else { "!" })).collect::<Vec<_>>()
    };
    let hidden = "the token's sight of every guest?";
    assert_eq!(faults(&[]), [hidden]);
    assert_eq!(faults(&["pve5"]), ["a second address of the Proxmox API?", hidden]);
    replay.edit("access/permissions?path=/vms", |rights| rights["/vms"] = json!({"VM.Audit": 1}));
    replay.edit("nodes/pve5/config", |config| *config = json!({}));
    assert_eq!(faults(&["pve5"])[1..3], ["the right VM.Migrate on /vms!", "Wake-on-LAN for pve5!"]);
}

#[test]
#[ignore = "needs ../shared"]
fn under_release_8_a_node_that_zfs_may_have_filled_is_full_but_not_short() {
    let replay = Replay::of(8);
    replay.edit_resource("node/pve5", |node| node["mem"] = node["maxmem"].clone());
    let share_used = |kind: &str| {
        replay.edit("cluster/resources", |all| {
            let storages = all.as_array_mut().unwrap().iter_mut().filter(|entry| entry["type"] == "storage");
            storages.for_each(|storage| storage["plugintype"] = json!(kind));
        });
        let survey = replay.survey();
        (100.0 * survey.memory_used_gib["pve5"] / survey.up("pve5").unwrap().memory_gib).round()
    };
    assert_eq!(["zfspool", "lvmthin"].map(share_used), [95.0, 100.0]);
}
