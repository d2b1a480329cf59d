//! Every released command, flag, exit code and CSV column. Those that need an agent, a controller or a cluster are
//! run by the suites that have one.

use plimsoll_tests::released::still_holds;
use plimsoll_tests::{Sandbox, fleet};

/// Whether the parser knows all of `line`. A last word such as `<FILE>` stands for any value.
fn is_understood(sandbox: &Sandbox, line: &str) -> bool {
    match line.split_once(" <") {
        Some((flag, _)) => sandbox.run(flag).stderr.contains("a value is required"),
        None => sandbox.run(&format!("{line} --help")).code == Some(0),
    }
}

#[test]
fn every_released_command_flag_and_choice_is_understood() {
    let sandbox = Sandbox::new();
    let lost: Vec<_> =
        include_str!("../frozen/flags-1.txt").lines().filter(|line| !is_understood(&sandbox, line)).collect();
    assert_eq!(lost, [""; 0]);
    for unknown in [
        "frisk",
        "contention elect",
        "risk --paper",
        "risk --hosts <NAME>",
        "risk --paper-risk <N>",
        "risk --format xml",
    ] {
        assert!(!is_understood(&sandbox, unknown), "{unknown}");
    }
}

#[test]
fn commands_on_files_keep_their_exit_codes_and_columns() {
    still_holds(&fleet::sandbox(), "", include_str!("../frozen/files-1.txt"));
}

#[test]
#[should_panic = "no longer do what was released"]
fn a_lost_column_is_noticed() {
    still_holds(&Sandbox::new(), "", "simulate --vms 1 --days 1 | 0 | time,colour");
}
