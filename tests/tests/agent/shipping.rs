//! What is shipped beside the binary: the alert rules and the Debian package.

use std::process::Command;

use plimsoll_tests::board::built_by;
use plimsoll_tests::prometheus::promtool;
use plimsoll_tests::{Run, Sandbox, binary, root};

#[test]
#[ignore = "needs Prometheus"]
fn the_alert_rules_fire_when_they_should() {
    let path = |name: &str| root().join(name).to_str().unwrap().to_owned();
    promtool(&["check", "rules", &path("packaging/alerts.yml")]).succeeds();
    promtool(&["test", "rules", &path("tests/tests/agent/alerts-test.yml")]).succeeds();
}

#[test]
#[ignore = "needs dpkg"]
fn the_debian_package_holds_a_working_program_and_its_manual() {
    let (package, folder) = (built_by(&["deb", binary("plimsoll").to_str().unwrap()]), Sandbox::new());
    Run::of(Command::new("dpkg-deb").arg("--raw-extract").arg(package).arg(folder.path("root"))).succeeds();
    let control = folder.read("root/DEBIAN/control");
    assert!(control.contains("Depends: libc6") && !control.contains("@VERSION"), "{control}");
    assert!(
        folder.read("root/lib/systemd/system/plimsoll-agent.service").contains("ExecStart=/usr/bin/plimsoll agent\n")
    );
    assert!(folder.read("root/usr/share/bash-completion/completions/plimsoll").contains("--token-file"));
    let page = Run::of(Command::new("zcat").arg(folder.path("root/usr/share/man/man1/plimsoll-agent.1.gz"))).succeeds();
    assert!(page.contains("SIGTERM"), "{page}");
    let mut check = Command::new(folder.path("root/usr/bin/plimsoll"));
    Run::of(check.args(["agent", "--check", "--config"]).arg(folder.path("root/etc/plimsoll/agent.toml"))).succeeds();
}
