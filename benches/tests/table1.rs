//! The command that reproduces the paper's Table 1.

use std::process::Command;

#[test]
fn on_a_simulated_worker_the_papers_model_beats_ar_and_nears_the_truth() {
    let output = Command::new(env!("CARGO_BIN_EXE_table1")).args(["--workers", "1"]).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let error = |model: &str| -> f64 {
        let row = table.lines().find_map(|line| line.strip_prefix(model)).expect(model);
        row.split_whitespace().next().unwrap().parse().unwrap()
    };
    assert!(error("paper") < 0.98 * error("ar1").min(error("ar2")), "{table}");
    assert!(error("paper") < 1.02 * error("true model"), "{table}");
}
