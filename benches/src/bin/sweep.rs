//! Replays fleets under many prices at once, which is how the planner's defaults were chosen.
//!
//! `sweep FOLDER... --from T --try history --try risk,unmet=100/300,moving=0.5/1` replays every combination. Each
//! folder holds `trace.csv.gz` and `packing.toml`, and `models.json` if a policy needs models.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Parser;
use plimsoll_data::Cluster;
use plimsoll_import::{ReadOptions, read};
use plimsoll_model::Models;
use plimsoll_plan::policy::{CATALOG, Entry, Knobs};
use plimsoll_plan::{Replay, Score, Settings};

#[derive(Parser)]
struct Args {
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// The first plan.
    #[arg(long)]
    from: jiff::Timestamp,
    /// A policy, then settings with the values to try.
    #[arg(long = "try", required = true)]
    tries: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let tries = args.tries.iter().map(|text| combinations(text)).collect::<anyhow::Result<Vec<_>>>()?;
    let (labels, settings): (Vec<String>, Vec<Settings>) = tries.into_iter().flatten().unzip();
    let mut fleets = Vec::new();
    for folder in &args.folders {
        let cluster = Cluster::load(&folder.join("packing.toml"))?;
        let trace = read(&folder.join("trace.csv.gz"), &ReadOptions::default())?.trace;
        let needs_models = settings.iter().any(|settings| settings.policy.needs_models());
        let json = needs_models.then(|| std::fs::read_to_string(folder.join("models.json"))).transpose()?;
        let mut models = json.as_deref().map(Models::from_json).transpose()?;
        let replay = Replay::new(&trace, &cluster, trace.grid().count_before(args.from), settings[0].horizon_minutes)?;
        fleets.push(replay.run(&settings, |_| models.take())?);
    }
    println!(" hosts  unmet%  over%  moves  settings (means over {} fleets)", fleets.len());
    for (index, label) in labels.iter().enumerate() {
        let mean =
            |of: fn(&Score) -> f64| fleets.iter().map(|scores| of(&scores[index])).sum::<f64>() / fleets.len() as f64;
        let (hosts, unmet) = (mean(Score::hosts), mean(Score::unmet_percent));
        println!(
            "{hosts:6.2} {unmet:7.4} {:6.2} {:6.1}  {label}",
            mean(Score::overflow_percent),
            mean(Score::moves_per_day)
        );
    }
    Ok(())
}

fn combinations(text: &str) -> anyhow::Result<Vec<(String, Settings)>> {
    let mut parts = text.split(',');
    let name = parts.next().unwrap_or_default();
    let Entry(.., make) =
        CATALOG.iter().find(|entry| entry.0 == name).with_context(|| format!("{text:?} starts with no policy"))?;
    let policy = make(&Knobs::default());
    let mut all = vec![(name.to_owned(), Settings { policy, move_minutes: Some(0.0), ..Settings::default() })];
    for part in parts {
        let (name, values) = part.split_once('=').context("write a setting as name=value/value")?;
        let mut wider = Vec::new();
        for (label, settings) in &all {
            for value in values.split('/') {
                let mut settings = settings.clone();
                *field(&mut settings, name)? = value.parse()?;
                wider.push((format!("{label} {name}={value}"), settings));
            }
        }
        all = wider;
    }
    Ok(all)
}

fn field<'a>(settings: &'a mut Settings, name: &str) -> anyhow::Result<&'a mut f32> {
    let (prices, tuning) = (&mut settings.prices, &mut settings.tuning);
    Ok(match name {
        "risk" => &mut settings.risk,
        "unmet" => &mut prices.unmet,
        "moving" => &mut prices.moving,
        "lookahead_hours" => &mut tuning.lookahead_hours,
        "unavoidable" => &mut tuning.unavoidable,
        "lasting_hours" => &mut tuning.lasting_hours,
        "lasting_caution" => &mut tuning.lasting_caution,
        "gathering" => &mut tuning.gathering,
        "model_share" => &mut tuning.model_share,
        "time_of_day" => &mut tuning.time_of_day,
        "recency" => &mut tuning.recency,
        "persistence_hours" => &mut tuning.persistence_hours,
        "onsets" => &mut tuning.onsets,
        "hourly" => &mut tuning.hourly,
        "rise_recency" => &mut tuning.rise_recency,
        "far_time" => &mut tuning.far_time,
        "entry" => &mut tuning.entry,
        "unlike" => &mut tuning.unlike,
        "habit" => &mut tuning.habit,
        _ => bail!("there is no setting {name:?}"),
    })
}
