//! `plimsoll apply`: shows a saved plan, asks, and carries it out.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use plimsoll_act::{Plan, Session, Site};

use super::plan::{numbered, section};
use super::{confirm, say, who};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A plan saved by `plimsoll plan -o`
    #[arg(value_name = "PLAN")]
    plan: PathBuf,
    /// The cluster file [default: the one that the plan was made from]
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let plan = Plan::load(&self.plan)?;
        let cluster = self.cluster.as_ref().unwrap_or(&plan.cluster);
        let site = Site::open(cluster)?;
        let mut session = Session::open(&site, &say)?.by(&who());
        let done = session.admit(&plan)?;
        let steps = plan.steps.len();
        if done < steps && !self.yes {
            // A question that nobody answers must not lock out the pilot, or `wake`.
            drop(session);
            let out = &mut io::stderr();
            section(out, "Problems that the plan leaves", plan.problems.iter().cloned().map(String::from))?;
            section(out, &format!("To do on the cluster of {}", cluster.display()), numbered(&plan.steps, done))?;
            ensure!(confirm("Go ahead?"), "not confirmed, so no step was begun; answer yes, or pass --yes");
            session = Session::open(&site, &say)?.by(&who());
            session.admit(&plan)?;
        }
        session.run(&plan)?;
        session.await_boots(&plan)?;
        say(match steps {
            0 => "The plan has no steps.",
            _ if done == steps => "Every step of this plan was done already.",
            _ => "The plan is done.",
        });
        for host in plan.drain.iter().filter(|_| done < steps || steps == 0) {
            say(&format!("{host} is in maintenance until `plimsoll maintenance exit {host}`."));
        }
        Ok(())
    }
}
