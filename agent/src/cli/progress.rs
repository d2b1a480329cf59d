//! How far long work has come, on stderr: a bar on a terminal, and elsewhere a line now and then.

use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};

/// The time between two lines. A shorter command leaves none in a log.
const QUIET: Duration = Duration::from_secs(10);
/// How often the bars are looked at.
const GLANCE: Duration = Duration::from_millis(500);

/// The bars so far, the latest last. One thread speaks for all, so that many short stages are heard of too.
static BARS: LazyLock<Mutex<Vec<WeakProgressBar>>> = LazyLock::new(|| {
    thread::spawn(watch);
    Mutex::default()
});

/// A bar for `total` pieces of work, or with 0 just the name of a stage. It goes away when dropped.
pub(crate) fn progress(label: &str, total: usize) -> ProgressBar {
    let count = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
        let done = state.pos();
        let all = state.len().unwrap_or(0);
        out.write_str(&how_far(done, all, state.eta())).ok();
    };
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {count} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(total as u64)
        .with_style(style.with_key("count", count).progress_chars("=> "))
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear);
    BARS.lock().expect("nothing panics with this lock").push(bar.downgrade());
    bar
}

fn how_far(done: u64, all: u64, left: Duration) -> String {
    match (done, all) {
        (_, 0) => "under way".into(),
        _ if done == 0 || done >= all => format!("{done} of {all}"),
        _ => format!("{done} of {all}, about {} left", HumanDuration(left)),
    }
}

fn watch() {
    let mut said = Instant::now();
    loop {
        thread::sleep(GLANCE);
        let mut bars = BARS.lock().expect("nothing panics with this lock");
        bars.retain(|bar| bar.upgrade().is_some_and(|bar| !bar.is_finished()));
        let Some(bar) = bars.last().and_then(WeakProgressBar::upgrade) else { continue };
        drop(bars);
        if !bar.is_hidden() {
            bar.tick();
        } else if said.elapsed() >= QUIET {
            said = Instant::now();
            eprintln!("{}: {}", bar.prefix(), how_far(bar.position(), bar.length().unwrap_or(0), bar.eta()));
        }
    }
}
