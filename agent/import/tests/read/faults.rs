//! A few faults are reported by line, many are refused, and so is anything past a limit.

use std::fmt::Write;

use plimsoll_data::limits;
use plimsoll_import::{ReadOptions, read_bytes};

use crate::{MIDNIGHT, assert_refused, read, samples, usage, warnings};

fn steady(steps: u32) -> String {
    samples((0..steps).map(|step| (step * 300, 1.0)))
}

#[track_caller]
fn refused(text: &str, cause: &str) {
    assert_refused(text, &ReadOptions::default(), cause);
}

#[test]
fn stray_lines_and_cells_are_named_by_number_under_any_line_end() {
    let text = format!("{}\n\nstray\n{},a,#DIV/0!\n{},a,1", steady(2), MIDNIGHT + 600, MIDNIGHT + 900);
    for end in ["\n", "\r\n", "\r"] {
        let reading = read(&text.replace('\n', end));
        assert_eq!(usage(&reading), "a: 1 1 - 1");
        let said = warnings(&reading);
        assert!(said.contains("web.csv, line 6: the header has 3") && said.contains("line 7: \"#DIV/0!\""), "{said}");
    }
}

#[test]
fn a_file_that_is_mostly_misunderstood_is_refused() {
    refused(&steady(9).replace(",1\n", ",1,5\n"), "line 2: the header has 3 cells, and this line has 4");
    refused(&steady(9).replace(",1\n", ",1 GHz\n"), "line 2: \"1 GHz\" is not a number");
    refused("time,vm,cores\nMonday,a,1\n", "line 2: cannot read \"Monday\" as a time");
    refused("time,vm,cores,Cores\n2026-03-25,a,1,2\n", "two columns are called");
    refused("time,vm,disk,net\n2026-03-25,a,1,2\n", "no column is known to hold CPU usage");
    refused("time,kunde,last\n1774425600,a,1\n1774425600,b,2\n1774425900,a,1\n1774425900,b,2\n", "column `vm`");
    refused("time,vm,cores\n", "no rows below the header");
    refused("", "empty");
}

#[test]
fn an_open_quote_does_not_swallow_the_rest_silently() {
    refused(&steady(50).replacen(",a,", ",\"a,", 20).replacen(",\"a,", ",a,", 19), "line 21: a quote is opened");
    refused(&steady(50).replacen(",a,1", ",a,\"1", 20).replacen(",a,\"1", ",a,1", 19), "line 21: a quote is opened");
}

#[test]
fn other_encodings_and_workbooks_are_named() {
    let cause = |bytes: &[u8]| read_bytes("t.csv", bytes, &ReadOptions::default()).unwrap_err().to_string();
    assert!(cause(b"\xff\xfet\0i\0m\0e\0").contains("no header"));
    assert!(cause(b"time,vm,cores\n2026-03-25,a,1\n2026-03-25,caf\xe9,1\n").contains("line 3 is not UTF-8"));
    assert!(cause(b"PK\x03\x04").contains("workbook"));
}

#[test]
fn a_date_that_no_trace_can_hold_is_skipped_by_its_line() {
    for date in ["9999-12-31", "0001-01-01"] {
        let reading = read(&format!("{}{date}T00:00:00Z,a,1\n", steady(3)));
        assert!(usage(&reading) == "a: 1 1 1" && warnings(&reading).contains("line 5: the time is"));
    }
}

#[test]
fn a_large_grid_that_is_nearly_empty_is_refused() {
    let mut text = format!("{}2020-01-01T00:00:00Z,a,1\n", steady(1));
    (0..100).for_each(|vm| writeln!(text, "{MIDNIGHT},vm{vm},1").unwrap());
    refused(&text, "from 2020-01-01T00:00:00Z (VM \"a\" in web.csv)");
    let mut text = steady(0);
    (0..20_000).for_each(|vm| writeln!(text, "{},vm{vm},1", MIDNIGHT + 600 * vm).unwrap());
    refused(&text, "under a hundredth are samples");
}

#[test]
fn a_huge_file_of_nonsense_is_refused_before_its_end() {
    let at_end = "\"".to_owned() + &"x".repeat(2 * limits::ROW_BYTES);
    refused(&format!("{}{}{at_end}", steady(2), "x,y,z\n".repeat(200_000)), "rows cannot be read");
    refused(&format!("{}{}{at_end}", steady(2), format!("{MIDNIGHT},a,z\n").repeat(200_000)), "is not a number");
    refused(&format!("[{}{{}}]", "{},".repeat(limits::JSON_OBJECTS)), "objects");
}

#[test]
fn long_lines_long_names_and_too_many_vms_are_refused() {
    refused(&format!("{}{}", steady(2), "x".repeat(limits::ROW_BYTES * 2)), "line 4 is longer than 16 MiB");
    refused(&steady(2).replace(",a,", &format!(",{},", "x".repeat(limits::NAME_BYTES + 1))), "longer than 1024 bytes");
    let mut text = steady(0);
    (0..=limits::VMS).for_each(|vm| writeln!(text, "{MIDNIGHT},vm{vm},1").unwrap());
    refused(&text, "more than 100000 VMs");
}
