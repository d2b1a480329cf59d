//! Two real libvirt daemons with QEMU guests, and no agent.

use jiff::Timestamp;
use plimsoll_tests::libvirt::{Lab, Load};
use plimsoll_tests::{Sandbox, wait_for};
use serde_json::Value;

use crate::mock::says;
use crate::rig::Pilot;

#[test]
#[ignore = "needs libvirt and QEMU"]
fn three_commands_lead_to_a_plan_and_saturation_to_a_migration() {
    let (sandbox, lab) = (Sandbox::new(), Lab::start(2));
    let [h1, h2] = [&lab.hosts[0], &lab.hosts[1]];
    let guests = ["web", "db 2"].map(|name| h1.start_guest(name, 1, Load::Idle));
    says(
        &sandbox.run(&format!("init h1={} h2={} --shared-storage /tmp", h1.uri(), h2.uri())).succeeds(),
        &["guests: 2"],
    );
    let pilot = Pilot::start(&sandbox, "");
    pilot.until("a first plan", |status| !status["planned"].is_null());
    says(&sandbox.run("plan --cluster cluster.toml").succeeds(), &["h1", "h2"]);
    let vm = &pilot.get("/v1/vms?q=db")["vms"][0];
    assert!(["demand_cores", "ready_percent", "used_gib"].iter().all(|figure| vm[figure].is_number()), "{vm}");
    drop(pilot);

    // Both daemons share this machine. Each gets room for one spinning guest, and a way to migrate within it.
    let mut file = "spare_hosts = 0\nacting.runs_on = ''\nhost_defaults.cores = 1.5\n".to_owned();
    file += "libvirt = { shared_storage = ['/tmp'], migrate_flags = ['--unsafe'] }\n";
    for host in &lab.hosts {
        let (name, uri, stream) = (host.name(), host.uri(), host.migration_uri());
        file += &format!("[[host]]\nname = '{name}'\nlibvirt = {{ uri = '{uri}', migrate_uri = '{stream}' }}\n");
    }
    sandbox.write("cluster.toml", file);
    let pilot = Pilot::start(&sandbox, "--moves --every 24h");
    assert_eq!(pilot.until("a quiet cycle", |status| !status["next_plan"].is_null())["plan"], Value::Null);

    let saturated = Timestamp::now();
    guests.iter().for_each(|guest| h1.set_load(guest, Load::Spinning));
    pilot.until("saturation", |status| status["hosts"][0]["is_saturated"] == true);
    for event in ["\"urgent\"", "\"begun\""] {
        wait_for(event, || sandbox.read("cluster.state/decisions.jsonl").find(event));
    }
    pilot.plan("done");
    let log = sandbox.read("cluster.state/decisions.jsonl");
    let begun: Value = serde_json::from_str(log.lines().find(|line| line.contains("\"begun\"")).unwrap()).unwrap();
    let took = begun["time"].as_str().unwrap().parse::<Timestamp>().unwrap().duration_since(saturated);
    eprintln!("the migration began {} s after the guests began to spin", took.as_secs());
    // A burst moves nothing. The next regular plan is a day away, so it was the saturation that did.
    assert!(took.as_secs() >= 50, "{took:#}");
    assert_eq!([h1, h2].map(|host| host.guests().len()), [1, 1]);

    let [stayed, moved] = ["h1", "h2"].map(|host| {
        let found =
            wait_for(host, || Some(pilot.get(&format!("/v1/vms?q={host}"))).filter(|found| found["total"] == 1));
        found["vms"][0].clone()
    });
    let at = saturated + took - jiff::SignedDuration::from_secs(20);
    let answer =
        sandbox.run(&format!("why {} --cluster cluster.toml --at {at}", stayed["id"].as_str().unwrap())).succeeds();
    let neighbour = moved["name"].as_str().unwrap();
    says(
        &answer,
        &["It was CPU contention", &format!("{neighbour} used the most"), &format!("Moved {neighbour} from h1")],
    );
}
