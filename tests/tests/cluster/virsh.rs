//! The libvirt driver against real daemons when things go wrong: VMs that cannot move, and migrations that fail.

use std::fmt::Write;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use plimsoll_tests::libvirt::{Host, Lab, Load};
use plimsoll_tests::{Run, Sandbox, wait_for};

use crate::mock::{FILES, record_history, says};
use crate::server::Running;

/// For [`apply_through`]: a migration makes the file `begun`, and waits for the file `killed`.
pub(crate) const UNTIL_KILLED: &str =
    "[ \"$4\" != migrate ] || { touch begun; until [ -e killed ] || [ ! -e begun ]; do sleep 0.05; done; }";

/// The `[[host]]` of each. All have this machine's name, so the file must say where Plimsoll runs.
pub(crate) fn describe(lab: &Lab) -> String {
    let mut hosts = String::new();
    for host in &lab.hosts {
        writeln!(hosts, "[[host]]\nname = '{}'\ncores = 2\nmemory_gib = 8", host.name()).unwrap();
        writeln!(hosts, "libvirt = {{ uri = '{}', migrate_uri = '{}' }}", host.uri(), host.migration_uri()).unwrap();
    }
    hosts
}

fn starts_at_boot(host: &Host) -> Vec<String> {
    host.virsh(&["list", "--all", "--autostart", "--name"]).split_whitespace().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs libvirt and QEMU"]
fn a_real_migration_that_fails_or_drags_leaves_the_vm_running_where_it_was() {
    let (sandbox, mut lab) = (Sandbox::new(), Lab::start(2));
    let name = "db; list --all";
    let id = lab.hosts[0].start_guest(name, 1, Load::Idle);
    record_history(&sandbox, [(name, 0.1)]);
    let hosts = describe(&lab);
    let drain = |keys: &str| {
        sandbox.write("cluster.toml", format!("spare_hosts = 0\n{keys}\n{hosts}"));
        sandbox.run(&format!("plan {FILES} --drain h1 -o plan.json"))
    };
    let shared = "libvirt.shared_storage = ['/tmp']\n";
    let apply = || sandbox.run("apply plan.json --yes");

    says(&drain("").stdout, &["db; list --all on h1: it has a local disk, /tmp/"]);
    lab.hosts[0].virsh(&["suspend", &id]);
    says(&drain(shared).stdout, &["it is paused (user)"]);
    lab.hosts[0].virsh(&["resume", &id]);

    // libvirt turns this one down.
    drain(&format!("{shared}libvirt.migrate_flags = ['--unsafe', '--tunnelled']")).succeeds();
    says(&apply().fails_with("failed to move"), &["virsh: ", "it runs on h1"]);
    says(&drain(shared).stdout, &["it is quarantined until"]);
    sandbox.run(&format!("release {id} --cluster cluster.toml")).succeeds();

    // Untouched memory costs the machine nothing, but 4 GiB of it take nine seconds to describe at 1 MiB/s.
    for command in [&["destroy", &id][..], &["setmaxmem", &id, "4G", "--config"], &["start", &id]] {
        lab.hosts[0].virsh(command);
    }
    let slow = "libvirt.migrate_flags = ['--unsafe', '--bandwidth', '1']\nacting.move_minutes = 0.05";
    drain(&format!("{shared}{slow}")).succeeds();
    apply().fails_with("it had not landed after 3s");
    wait_for("the migration to end", || lab.hosts[0].virsh(&["domjobinfo", &id]).find("None"));
    assert_eq!(lab.hosts[0].guests(), [name]);

    lab.hosts[1].stop_daemon();
    sandbox.run(&format!("release {id} --cluster cluster.toml")).succeeds();
    let run = drain(shared);
    says(&run.stdout, &["h2 is unknown, so it is left alone: virsh: "]);
    run.fails_with("h1 cannot be drained");
    assert_eq!(lab.hosts[0].virsh(&["domstate", &id]).trim(), "running");
}

#[test]
#[ignore = "needs libvirt and QEMU"]
fn a_roll_over_two_real_daemons_puts_each_vm_back() {
    let (sandbox, lab) = (Sandbox::new(), Lab::start(2));
    for (host, name) in lab.hosts.iter().zip(["a", "b"]) {
        host.start_guest(name, 1, Load::Idle);
    }
    record_history(&sandbox, [("a", 0.1), ("b", 0.1)]);
    let keys = "acting = { runs_on = 'h1', settle_seconds = 2 }\nlibvirt = { shared_storage = ['/tmp'], migrate_flags = ['--unsafe'] }";
    sandbox.write("cluster.toml", format!("{keys}\n{}", describe(&lab)));
    let uris = format!("h1='{}'; h2='{}'", lab.hosts[0].uri(), lab.hosts[1].uri());
    sandbox.write("work", format!("{uris}; eval uri=\\$$1; echo $1 has $(virsh -c \"$uri\" list --name) >> seen"));
    let printed = sandbox.run(&format!("maintenance roll {FILES} -- sh work {{host}}")).succeeds();
    assert_eq!((&*sandbox.read("seen"), printed.matches(": move ").count()), ("h2 has\nh1 has\n", 4), "{printed}");
    assert_eq!([lab.hosts[0].guests(), lab.hosts[1].guests()], [["a"], ["b"]]);
}

/// Plans to empty `host`. The keys go before the hosts.
fn drain(sandbox: &Sandbox, keys: &str, hosts: &str, host: &str) -> Run {
    let _ = fs::remove_dir_all(sandbox.path("cluster.state"));
    sandbox.write("cluster.toml", format!("spare_hosts = 0\nacting.runs_on = ''\n{keys}\n{hosts}"));
    sandbox.run(&format!("plan {FILES} --drain {host} -o plan.json"))
}

/// Puts a script in front of `virsh`, which runs `before` with the real one's arguments. Returns an `apply` that uses it.
pub(crate) fn apply_through(sandbox: &Sandbox, before: &str) -> Command {
    let path = std::env::var("PATH").unwrap();
    fs::create_dir_all(sandbox.path("bin")).unwrap();
    let script = sandbox.write("bin/virsh", format!("#!/bin/sh\n{before}\nPATH='{path}' exec virsh \"$@\"\n"));
    fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    let mut command = sandbox.command();
    command.args(["apply", "plan.json", "--yes"]).env("PATH", format!("{}:{path}", sandbox.path("bin").display()));
    command
}

#[test]
#[ignore = "needs libvirt and QEMU"]
fn autostart_survives_a_move_even_if_apply_is_killed_and_one_move_asks_only_two_of_100_hosts() {
    let (sandbox, lab) = (Sandbox::new(), Lab::start(2));
    let id = lab.hosts[0].start_guest("db", 1, Load::Idle);
    lab.hosts[0].virsh(&["autostart", &id]);
    record_history(&sandbox, [("db", 0.1)]);
    let (keys, hosts) = ("libvirt = { shared_storage = ['/tmp'], migrate_flags = ['--unsafe'] }", describe(&lab));
    let owners = || [0, 1].map(|host| starts_at_boot(&lab.hosts[host]).len());

    // The other 98 are libvirt's own test driver, and too small to be chosen.
    let mut hundred = hosts.clone();
    for n in 3..=100 {
        let uri = format!("test://{}", sandbox.write(&format!("h{n}.xml"), "<node/>").display());
        writeln!(hundred, "[[host]]\nname = 'h{n}'\ncores = 2\nmemory_gib = 0.01\nlibvirt.uri = '{uri}'").unwrap();
    }
    let printed = drain(&sandbox, keys, &hundred, "h1").succeeds();
    assert!(printed.contains("move db from h1 to h2") && !printed.contains("unknown"), "{printed}");
    Run::of(&mut apply_through(&sandbox, "echo \"$3\" >> runs")).succeeds();
    let runs = sandbox.read("runs");
    eprintln!("{} runs of virsh", runs.lines().count());
    assert!((3..=20).contains(&runs.lines().count()) && !runs.contains("test://"), "{runs}");
    assert_eq!(owners(), [0, 1]);

    // `apply` is killed as the migration begins, and is not run again.
    drain(&sandbox, keys, &hosts, "h2").succeeds();
    let apply = Running::start(apply_through(&sandbox, UNTIL_KILLED).stdout(Stdio::null()));
    wait_for("the migration", || sandbox.path("begun").exists().then_some(()));
    drop(apply);
    sandbox.write("killed", "");
    wait_for("autostart on h1", || (owners() == [1, 0]).then_some(()));

    // Whatever was to set it dies too, so the next run must.
    drain(&sandbox, keys, &hosts, "h1").succeeds();
    let apply = Running::start(
        apply_through(&sandbox, "[ \"$4\" != autostart ] || { touch lost; exit 1; }").stdout(Stdio::null()),
    );
    wait_for("the move", || sandbox.path("lost").exists().then_some(()));
    drop(apply);
    assert_eq!((owners(), lab.hosts[1].guests()), ([0, 0], vec!["db".to_owned()]));
    sandbox.run("apply plan.json --yes").succeeds();
    assert_eq!(owners(), [0, 1]);

    // Stopped, it would start when its host is woken.
    lab.hosts[1].virsh(&["destroy", &id]);
    let switched = format!("{hosts}power = {{ driver = 'command', on = ['true'], off = ['true'] }}");
    lab.hosts[0].start_guest("web", 1, Load::Idle);
    record_history(&sandbox, [("web", 0.1)]);
    drain(&sandbox, keys, &switched, "h2");
    let plan = || sandbox.run(&format!("plan {FILES}")).succeeds();
    says(&plan(), &["h2 stays on: the stopped guest db would start when it is woken"]);
    lab.hosts[1].virsh(&["autostart", "--disable", &id]);
    says(&plan(), &["switch off h2"]);
}

#[test]
#[ignore = "needs root, libvirt and QEMU"]
fn a_missing_bridge_and_a_snapshot_are_foreseen_and_a_local_disk_is_copied_but_overwrites_nothing() {
    let lab = Lab::start_apart(&[&["br7"], &[], &["br7"]]);
    let (sandbox, [h1, h2, h3]) = (Sandbox::new(), [0, 1, 2].map(|host| &lab.hosts[host]));
    let local = h1.local_folder().display().to_string();
    for host in [h1, h2, h3] {
        host.virsh(&["pool-create-as", "local", "dir", "--target", &local]);
    }
    h1.virsh(&["vol-create-as", "local", "db.raw", "8M"]);
    let devices = format!(
        "<interface type='bridge'><source bridge='br7'/><model type='virtio'/></interface>
         <disk type='file'><driver name='qemu' type='raw'/><source file='{local}/db.raw'/><target dev='vda'/></disk>"
    );
    let id = h1.start_guest_with("db", 1, Load::Idle, &devices);
    record_history(&sandbox, [("db", 0.1)]);
    let shared = h1.shared_folder().display().to_string();
    let staying = format!(
        "libvirt = {{ shared_storage = ['{shared}'], migrate_flags = ['--unsafe', '--disks-uri', 'unix://{shared}/disks'] }}"
    );
    let (moving, hosts) = (format!("{staying}\nrules.move_local_disks = true"), describe(&lab));
    let apply = || sandbox.run("apply plan.json --yes");

    says(&drain(&sandbox, &staying, &hosts, "h1").stdout, &["it has a local disk"]);
    says(&drain(&sandbox, &moving, &hosts, "h1").succeeds(), &["move db from h1 to h3"]);
    let to_h3 = sandbox.read("plan.json");
    sandbox.write("plan.json", to_h3.replace("\"to\": \"h3\"", "\"to\": \"h2\""));
    apply().fails_with("h2 has no bridge br7");
    // libvirt agrees, once it is let try.
    drain(&sandbox, &moving.replace("{ shared", "{ shared_bridges = ['br7'], shared"), &hosts, "h1").succeeds();
    sandbox.write("plan.json", sandbox.read("plan.json").replace("\"to\": \"h3\"", "\"to\": \"h2\""));
    apply().fails_with("'br7': No such device");

    drain(&sandbox, &moving, &hosts, "h1").succeeds();
    apply().succeeds();
    assert_eq!(h3.guests(), ["db"]);
    says(&h3.virsh(&["domblklist", &id]), &["db.raw"]);
    // Its old disk is still on h1.
    drain(&sandbox, &moving, &hosts, "h3").fails_with("h3 cannot be drained");
    h1.virsh(&["vol-delete", "db.raw", "--pool", "local"]);
    says(&drain(&sandbox, &moving, &hosts, "h3").succeeds(), &["move db from h3 to h1"]);
    // A file that libvirt has not heard of is found just before the copy.
    fs::write(format!("/proc/{}/root{local}/db.raw", h1.daemon_pid().unwrap()), "another VM's disk").unwrap();
    apply().fails_with("already, which the copy would overwrite");

    h3.virsh(&[
        "snapshot-create-as",
        &id,
        "before-upgrade",
        "--disk-only",
        "--diskspec",
        &format!("vda,file={shared}/db.top"),
    ]);
    let everywhere = moving.replace("shared_storage = [", &format!("shared_storage = ['{local}', "));
    says(
        &drain(&sandbox, &everywhere, &hosts, "h3").stdout,
        &["it has a snapshot, before-upgrade, which cannot move with it"],
    );
}
