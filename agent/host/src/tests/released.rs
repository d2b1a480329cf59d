//! What releases have stored and served, which every later one must still open and serve.
//! The files under `frozen/` are never regenerated.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{Rig, running, seeded};
use crate::{export, metrics};

#[test]
fn an_agent_carries_on_from_a_version_1_database() {
    let mut host = running(&[("web", 1.0)]);
    host.pass(super::STEP * 5);
    fs::create_dir(host.path("state")).unwrap();
    fs::write(host.path("state/history.db"), include_bytes!("../../frozen/history-1.db")).unwrap();
    let mut rig = Rig::on(host, "");

    let state = rig.steps(1);
    assert_eq!((state.warnings.risk.caught, state.fits.succeeded), (1, 0));
    assert!(state.risk.is_some() && state.problems.is_empty(), "{state:?}");
    let record = rig.record("web");
    assert_eq!((record.fitted.unwrap().samples, record.samples.len()), (80, 86));
    let samples = [0, 84, 85].map(|index| record.samples[index]);
    let expected = json!([
        { "slot": 5_907_953, "usage": 0.75, "demand": 0.75, "ready": null },
        { "slot": 5_908_037, "usage": 1.5, "demand": 2.0, "ready": 12.5 },
        { "slot": 5_908_038, "usage": 1.0, "demand": 1.0, "ready": 0.0, "memory_gib": 0.75 },
    ]);
    assert_eq!(json!(samples), expected);
    assert_eq!(state.vms[0].memory_used_gib, Some(0.75));
}

#[test]
fn every_version_of_the_database_is_exported_and_left_as_it_is() {
    let frozen: [(&[u8], _); 2] = [
        (include_bytes!("../../frozen/history-1.db"), None),
        (include_bytes!("../../frozen/history-2.db"), Some(0.75)),
    ];
    for (bytes, memory) in frozen {
        let mut host = running(&[]);
        host.pass(super::STEP * 6);
        fs::create_dir(host.path("state")).unwrap();
        fs::write(host.path("state/history.db"), bytes).unwrap();
        let trace = export(&host.config(""), &host.clock, None, None).unwrap();
        let web = &trace.vms()[0];
        assert_eq!((web.usage[0], web.usage[84]), (0.75, 1.5));
        assert_eq!(web.memory_used().map(|used| used[85]), memory);
        assert!(fs::read(host.path("state/history.db")).unwrap() == bytes);
    }
}

#[test]
fn every_released_metric_and_field_is_still_served() {
    let mut rig = seeded(&["a", "b"]);
    rig.steps(18);
    let mut rig = rig.restart("controller = 'unix:absent'");
    let state = rig.steps(1);

    let mut served = BTreeSet::new();
    for series in metrics::page(&state).encode().lines().filter(|line| !line.starts_with('#')) {
        let (name, labels) = series.split_once('{').unwrap();
        let labels: Vec<_> = labels.split(',').filter_map(|label| Some(label.split_once('=')?.0)).collect();
        served.insert(format!("{name}{{{}}}", labels.join(",")));
    }
    fields("host", &json!(state), &mut served);
    fields("models", &json!(rig.client.models().unwrap()), &mut served);
    fields("vm", &json!(rig.record("a")), &mut served);
    let lost: Vec<_> =
        include_str!("../../frozen/names-1.txt").lines().filter(|name| !served.contains(*name)).collect();
    assert_eq!(lost, [""; 0]);
}

/// The path of every value. A model's own fields depend on the fit, and have a frozen sample of their own.
fn fields(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(object) if !path.ends_with(".model") => {
            object.iter().for_each(|(key, value)| fields(&format!("{path}.{key}"), value, found));
        }
        Value::Array(items) if items.first().is_some_and(Value::is_object) => fields(path, &items[0], found),
        _ => drop(found.insert(path.to_owned())),
    }
}
