//! A host in another language, written from `docs/link.md` alone.

use plimsoll_tests::linux::Daemon;
use plimsoll_tests::{Run, Sandbox, fleet, python, root};

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_client_written_from_the_docs_gets_the_same_corrected_risk() {
    let sandbox = Sandbox::new();
    let rows = fleet::trace();
    let without_ready = rows.lines().filter(|row| !row.contains("vm3")).map(|row| row.rsplit_once(',').unwrap().0);
    sandbox.write("trace.csv", without_ready.collect::<Vec<_>>().join("\n"));
    let vms = ["vm0", "vm1", "vm2"].map(|name| format!("{{ name = '{name}', vcpus = 4, host = 'a' }}"));
    sandbox.write("cluster.toml", format!("host = [{{ name = 'a', cores = 3.5 }}]\nvm = [{}]", vms.join(", ")));
    std::fs::copy(root().join("tests/tests/bmc/models-1.json"), sandbox.path("models.json")).unwrap();
    let _daemon = Daemon::start(&sandbox, "unix:link");
    // With one step, the history is longer than the correction's warm-up.
    for steps in [3, 1] {
        let ours = sandbox.run(&format!("risk {} --horizon {}m --format csv", fleet::FILES, 5 * steps)).succeeds();
        let ours: Vec<_> = ours.lines().nth(1).unwrap().split(',').skip(2).take(2).collect();
        let arguments = format!("link trace.csv models.json 3.5 4 {steps}");
        let theirs = Run::of(python("client.py").args(arguments.split(' ')).current_dir(sandbox.path(""))).succeeds();
        assert_eq!(theirs.trim(), ours.join(","));
        assert_ne!(ours[0], ours[1], "the correction has learned something");
    }
}
