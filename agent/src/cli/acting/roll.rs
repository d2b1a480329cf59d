//! `plimsoll maintenance roll`: takes the hosts in turn, says beforehand what that would do, or steers a roll.

use anyhow::{Result, bail, ensure};
use plimsoll_act::{Course, Job, Rehearsal, Roll, Roller, Site, Stage, Turn, Word};
use serde_json::json;

use super::maintenance::{Voice, with_reasons};
use super::request::RequestArgs;
use super::who;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    group = clap::ArgGroup::new("word").conflicts_with_all(["hosts", "leave", "wait_minutes", "dry_run", "command"]),
    after_help = "Examples:
  plimsoll maintenance roll --cluster live.toml --dry-run
  plimsoll maintenance roll --cluster live.toml -- ssh root@{host} 'apt-get update && apt-get -y dist-upgrade && reboot'"
)]
pub(super) struct Args {
    /// The hosts, in order [default: all that are in service]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    /// Show the order, the moves, the time, what would block it and the quietest time of the week; change nothing
    #[arg(long)]
    dry_run: bool,
    /// Let this guest go down with its host, if it cannot leave
    #[arg(long, value_name = "GUEST", value_delimiter = ',')]
    leave: Vec<String>,
    /// How long a host may take to be well again
    #[arg(long, value_name = "N", default_value_t = Job::USUAL_WAIT_MINUTES, value_parser = minutes)]
    wait_minutes: f64,
    /// Show how far the roll has come
    #[arg(long, group = "word")]
    status: bool,
    /// Have it take no further step
    #[arg(long, group = "word")]
    pause: bool,
    /// Go on, after a pause, a stop or a kill
    #[arg(long, group = "word")]
    resume: bool,
    /// Say that the work on this host is over, and go on
    #[arg(long, value_name = "HOST", group = "word")]
    done: Option<String>,
    /// Run this host's command again, and go on
    #[arg(long, value_name = "HOST", group = "word")]
    again: Option<String>,
    /// Call it off; a host that was handed over stays in maintenance
    #[arg(long, group = "word")]
    cancel: bool,
    #[command(flatten)]
    request: RequestArgs,
    /// What to run for each empty host, with {host} for its name [default: wait for --done]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn minutes(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|minutes| *minutes > 0.0 && *minutes <= 1e5).ok_or("give a number above 0, up to 100000")
}

impl Args {
    fn word(&self) -> Option<Word> {
        let flags = [(self.pause, Word::Pause), (self.resume, Word::Resume), (self.cancel, Word::Cancel)];
        let flag = flags.into_iter().find_map(|(is_given, word)| is_given.then_some(word));
        flag.or(self.done.clone().map(Word::Done)).or(self.again.clone().map(Word::Again))
    }

    pub(super) fn run(self, voice: Voice) -> Result<()> {
        let site = Site::open(&self.request.cluster.cluster)?;
        let by = who();
        let loaded = self.request.basis.load(site.cluster())?;
        let request = self.request.basis.request(loaded.as_ref());
        if let Some(word) = self.word() {
            site.tell_roll(&word, &by)?;
        } else if !self.status {
            let job = Job {
                command: self.command,
                folder: std::env::current_dir()?,
                leave: self.leave,
                wait_minutes: self.wait_minutes,
            };
            let rehearsal = site.rehearse(&self.hosts, &job, request)?;
            if self.dry_run {
                return foretell(&rehearsal, voice);
            }
            site.begin_roll(&rehearsal, job, &by)?;
        }
        let report = |news: &str| voice.say(news);
        let roller =
            Roller::take(&site, &by, &report).map(|roller| roller.ok_or("The roll is running in another process."))?;
        match roller {
            Ok(mut roller) if !self.status => roller.pursue(request)?,
            Ok(_) => {}
            Err(elsewhere) => voice.say(elsewhere),
        }
        let Some(roll) = site.roll()? else { bail!("no roll has been begun") };
        describe(&site, roll, voice)
    }
}

fn foretell(rehearsal: &Rehearsal, voice: Voice) -> Result<()> {
    voice.conclude(&json!(rehearsal));
    let Rehearsal { waves, blockers, window } = rehearsal;
    let verdict = if blockers.is_empty() { "Nothing blocks the roll" } else { "The roll is blocked" };
    voice.say(&format!(
        "{verdict}. It takes {} moves and about {} minutes, with {} for the work in each turn.",
        rehearsal.moves(),
        rehearsal.minutes(),
        Rehearsal::WORK_MINUTES
    ));
    voice.say(&match window {
        None => "To name the quietest time takes over a week of history, from the pilot, or from `plimsoll import` by --trace.".into(),
        Some(it) => {
            let worst = match it.worst_unmet_core_hours {
                unmet if unmet < 0.05 => "No start would have left any unmet.".into(),
                unmet => format!("From {}, the worst start, it would have been {unmet:.1}.", it.worst_start),
            };
            format!(
                "The quietest start is {}: in {:.0} days of history, {:.1} core-hours would have gone unmet, with the \
                 busiest host at {:.0} %. {worst}",
                it.start, it.days, it.unmet_core_hours, 100.0 * it.busiest_share
            )
        }
    });
    if let Some(unknown) = window.as_ref().map(|it| it.unknown_guests).filter(|&unknown| unknown > 0) {
        voice.say(&format!("That leaves out the guests that have no history: {unknown}."));
    }
    for (wave, number) in waves.iter().zip(1..) {
        voice.say("");
        voice.say(&format!("{number}. {}, about {} minutes", wave.hosts.join(", "), wave.minutes));
        wave.moves.iter().for_each(|route| voice.say(&format!("   {} to {}, and back", route.name, route.to)));
        wave.restarts.iter().for_each(|name| voice.say(&format!("   {name} restarts both ways")));
        wave.staying
            .iter()
            .for_each(|guest| voice.say(&format!("   {} cannot leave, and would go down with its host", guest.name)));
    }
    voice.say("");
    voice.list("What blocks it", blockers.iter().cloned());
    let staying = Vec::from_iter(waves.iter().flat_map(|wave| &wave.staying).map(|guest| guest.id.as_str()));
    if staying.len() > 1 && !blockers.is_empty() {
        voice.say(&format!("To let all {} go down with their hosts: --leave {}", staying.len(), staying.join(",")));
    }
    ensure!(blockers.is_empty(), "the roll would not begin");
    voice.say("Nothing has changed. To go ahead, leave out --dry-run.");
    Ok(())
}

fn describe(site: &Site, mut roll: Roll, voice: Voice) -> Result<()> {
    // Its arguments may hold a secret.
    roll.job.command.truncate(1);
    voice.conclude(&json!({"is_over": roll.is_over(), "roll": roll}));
    let stage = |Turn { host, stage }: &Turn| match stage {
        Stage::Emptying => format!("{host} is being emptied."),
        Stage::HandedOver { .. } if roll.job.command.is_empty() => {
            format!("{host} is safe to reboot. When your work on it is over, run this command with `--done {host}`.")
        }
        Stage::HandedOver { .. } => format!(
            "The command for {host} was started, and its end has not been seen. If no run waits for it, say `--done \
             {host}` or `--again {host}`."
        ),
        Stage::Healing { .. } => format!("{host} is awaited back, with its storage and its vote."),
        Stage::Failed => {
            format!("{host} stays in maintenance. Mend it, and say `--done {host}`, `--again {host}` or `--cancel`.")
        }
        Stage::Refilling { .. } => format!("{host} is being refilled."),
    };
    for (heading, hosts) in [("Done", &roll.done), ("Still to come", &roll.waiting)] {
        if !hosts.is_empty() {
            voice.say(&format!("{heading}: {}.", hosts.join(", ")));
        }
    }
    voice.list("These are not back where they were", with_reasons(&roll.away));
    roll.turns.iter().for_each(|turn| voice.say(&stage(turn)));
    match &roll.course {
        Course::Stopped(reason) => bail!("the roll has stopped: {reason}"),
        Course::Paused => voice.say("The roll is paused. `--resume` lets it go on."),
        Course::CalledOff => {
            let held = site.status()?.standing.orders.maintenance.into_keys();
            let advice = |host| format!("{host}: `plimsoll maintenance exit {host} --return` gives it back");
            voice.list("Still in maintenance", held.map(advice));
            voice.say("The roll is called off.");
        }
        Course::Going if roll.is_over() => voice.say("The roll is over."),
        Course::Going => {
            let failed = roll.turns.iter().any(|turn| turn.stage == Stage::Failed);
            ensure!(!failed, "the roll waits for a word about the host whose command failed");
        }
    }
    Ok(())
}
