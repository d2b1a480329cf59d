//! A small made-up fleet with fitted models, for tests of the link. Its VMs switch between three levels of load.

use std::fmt::Write;
use std::sync::OnceLock;

use crate::Sandbox;

/// The first sample that the models have not seen: the start of the trace's last two hours.
pub const UNSEEN: &str = "2026-01-09T22:00:00Z";

/// The arguments that give `risk` the files of [`sandbox`].
pub const FILES: &str = "trace.csv --models models.json --cluster cluster.toml";

const CLUSTER: &str = r#"
host = [{ name = "tight", cores = 3.5 }, { name = "roomy", cores = 40 }]
vm = [
    { name = "vm0", vcpus = 4, host = "tight" },
    { name = "vm1", vcpus = 4, host = "tight" },
    { name = "vm2", vcpus = 4, host = "tight" },
    { name = "vm3", vcpus = 4, host = "roomy" },
]
"#;

/// Five days of four VMs, with the columns `time`, `vm`, `cores` and `ready`.
pub fn trace() -> String {
    let (mut csv, mut levels, mut state) = (String::from("time,vm,cores,ready\n"), [0; 4], 1_u32);
    let mut random = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 24) as f32
    };
    for step in 0..5 * 288 {
        let time = format!("2026-01-{:02}T{:02}:{:02}:00Z", 5 + step / 288, step / 12 % 24, step % 12 * 5);
        for (vm, level) in levels.iter_mut().enumerate() {
            if random() < 0.15 {
                *level = (random() * 3.0) as usize;
            }
            let cores = [0.1, 0.8, 2.4][*level] * (0.9 + 0.2 * random());
            writeln!(csv, "{time},vm{vm},{cores:.3},{:.2}", cores * 2.0 + random()).expect("a String takes any text");
        }
    }
    csv
}

/// A sandbox with `trace.csv` (five days, with Ready), `cluster.toml` and `models.json`.
pub fn sandbox() -> Sandbox {
    static MODELS: OnceLock<String> = OnceLock::new();
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", trace());
    sandbox.write("cluster.toml", CLUSTER);
    let models = MODELS.get_or_init(|| {
        sandbox.run(&format!("fit trace.csv --cluster cluster.toml --until {UNSEEN} -o models.json")).succeeds();
        sandbox.read("models.json")
    });
    sandbox.write("models.json", models);
    sandbox
}
