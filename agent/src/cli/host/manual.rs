//! Shell completions and manual pages, generated from the command line's own definition.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;

pub(super) fn completions(shell: Shell) -> Result<()> {
    // The generator panics if it cannot write, as when `head` has left.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub(super) fn pages(folder: Option<&Path>) -> Result<()> {
    let Some(folder) = folder else { return Ok(clap_mangen::Man::new(Cli::command()).render(&mut io::stdout())?) };
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
