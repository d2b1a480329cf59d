//! Every chore of the project, as `cargo xtask CHORE`.
//! It depends on next to nothing, because it is built before anything else.

mod bench;
mod bmc;
mod deb;
mod firmware;
mod lint;
mod portable;
mod shell;
mod test;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "\
usage: cargo xtask CHORE

  test [SUITE]   run every test, or one suite of tests/tests; names the tools that it lacks,
                 and installs them, after asking if it is on a terminal
  lint           rustfmt, clippy and rustdoc for host and firmware; ruff and mypy
  bench [NAME]   measure speed beside the peers, or run one benchmark; --help lists them
  deb [BINARY]   build the Debian package, from a release build or from BINARY, and print its path
  upgrade OLD NEW
                 install one Debian package, upgrade to another and purge it, under systemd in a QEMU guest
  static         build one static binary for any Linux, and print its path
  firmware [mctp | small | riscv]
                 build the AST1030 image, the one that speaks MCTP, the smallest, or the RISC-V image,
                 and print its path
  openbmc [PROFILE]
                 build the Linux program for OpenBMC on armv7 and print its path
  smartnic [PROFILE]
                 build the Linux program for aarch64 and print its path
  c [small] [TARGET]
                 build the C library, or the one with no table of VMs, for a Rust target or the host,
                 and print its path
  header         regenerate the C library's header
  budget         measure each image's code, RAM, stack and instructions under QEMU,
                 and prove at link time that core and the responders cannot panic";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn show(built: PathBuf) {
    println!("{}", built.display());
}

fn run(arguments: &[&str]) -> Result<()> {
    std::env::set_current_dir(shell::root())?;
    match arguments {
        ["test"] => test::all(),
        ["test", suite] => test::suite(suite),
        ["bench", rest @ ..] => bench::bench(rest),
        ["lint"] => lint::all(),
        ["deb"] => deb::build(None).map(show),
        ["deb", binary] => deb::build(Some(binary)).map(show),
        ["upgrade", old, new] => deb::upgrade(old, new),
        ["static"] => portable::build().map(show),
        ["firmware"] => firmware::image("frames").map(show),
        ["firmware", name] => firmware::image(name).map(show),
        ["openbmc"] => firmware::openbmc("firmware").map(show),
        ["openbmc", profile] => firmware::openbmc(profile).map(show),
        ["smartnic"] => firmware::smartnic("firmware").map(show),
        ["smartnic", profile] => firmware::smartnic(profile).map(show),
        ["c", "small", target @ ..] if target.len() <= 1 => firmware::archive(target.first().copied(), true).map(show),
        ["c", target @ ..] if target.len() <= 1 => firmware::archive(target.first().copied(), false).map(show),
        ["header"] => firmware::header(),
        ["budget"] => test::budget(),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown chore `{}`\n\n{USAGE}", arguments.join(" ")),
    }
}
