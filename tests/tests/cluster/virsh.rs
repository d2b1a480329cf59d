//! The libvirt driver against real daemons when things go wrong: VMs that cannot move, and migrations that fail.

use std::fmt::Write;

use plimsoll_tests::libvirt::{Lab, Load};
use plimsoll_tests::{Sandbox, wait_for};

use crate::mock::{FILES, record_history, says};

#[test]
fn a_real_migration_that_fails_or_drags_leaves_the_vm_running_where_it_was() {
    let (sandbox, mut lab) = (Sandbox::new(), Lab::start(2));
    let name = "db; list --all";
    let id = lab.hosts[0].start_guest(name, 1, Load::Idle);
    record_history(&sandbox, [(name, 0.1)]);
    let mut hosts = String::new();
    for host in &lab.hosts {
        writeln!(hosts, "[[host]]\nname = '{}'\ncores = 2\nmemory_gib = 8", host.name()).unwrap();
        writeln!(hosts, "libvirt = {{ uri = '{}', migrate_uri = '{}' }}", host.uri(), host.migration_uri()).unwrap();
    }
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
