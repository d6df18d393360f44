//! The run's figures and verdicts, as Markdown tables.

use std::{collections::HashMap, fmt::Debug, fs, path::PathBuf, time::Duration};

use tempfile::TempDir;

use crate::{
    checks::Verdict,
    evidence::Evidence,
    plan::{Fault, LANES},
    plugins::Outcome,
};

const BREACHES_SHOWN: usize = 5;

pub fn print(seed: usize, took: Duration, evidence: &Evidence, verdicts: &[Verdict]) {
    let (Evidence { sent, injections, deliveries, runs, .. }, firsts) =
        (evidence, evidence.first_deliveries());
    let answers = |status| sent.iter().flat_map(|sent| &sent.answers).filter(|it| **it == status).count();
    let outcomes = |outcome| firsts.iter().filter(|it| it.reply.outcome() == Some(outcome)).count();
    println!("| Figure | Seed {seed} |\n|---|---|\n| Time | {} s |", took.as_secs());
    for (figure, count) in [
        ("Messages acknowledged", sent.len()),
        ("Messages answered", firsts.len()),
        ("Posts of a message already acknowledged", answers(Some(200)) - sent.len()),
        ("Posts answered 503", answers(Some(503))),
        ("Posts not answered", answers(None)),
        ("Replies sent again", deliveries.len() - firsts.len()),
        ("Tool runs", runs.len()),
        ("Replies and notices to guests and schedules", evidence.guests.len()),
        ("Calls that the policy denied", outcomes(Outcome::Forbidden)),
        ("Calls denied because the policy was down", outcomes(Outcome::PolicyDown)),
        ("Calls that failed or were interrupted", outcomes(Outcome::Failed)),
    ] {
        println!("| {figure} | {count} |");
    }
    for (subject, lane) in ["nodes", "plugins", "the database"].into_iter().zip(LANES) {
        println!(
            "| Faults of {subject} | {} |",
            injections.iter().filter(|it| lane.contains(&it.fault)).count()
        );
    }
    let acknowledged = HashMap::<_, _>::from_iter(sent.iter().map(|sent| (&sent.text, sent.at)));
    let waits = firsts.iter().filter_map(|it| Some(it.at - acknowledged.get(&it.reply.text)?));
    println!("| From acknowledgement to reply | {} |", spread(waits.collect()));
    for (figure, fault) in [("a killed node", Fault::LoseNode), ("a paused node", Fault::FreezeNode)] {
        for (database, is_down) in [("up", false), ("restarted meanwhile", true)] {
            let times = takeovers(evidence, fault).filter(|(_, was_down)| *was_down == is_down);
            println!(
                "| Takeover from {figure}, database {database} | {} |",
                spread(times.map(|it| it.0).collect())
            );
        }
    }

    println!("\n| Check | Breaches |\n|---|---|");
    verdicts
        .iter()
        .for_each(|Verdict { invariant, breaches }| println!("| {invariant} | {} |", breaches.len()));
    for Verdict { invariant, breaches } in verdicts {
        breaches.iter().take(BREACHES_SHOWN).for_each(|breach| eprintln!("FAILED {invariant}: {breach}"));
    }
}

/// For each turn whose model was thinking when its node failed: the seconds until the model was asked
/// again, and whether the database was down in between.
fn takeovers(evidence: &Evidence, fault: Fault) -> impl Iterator<Item = (f64, bool)> {
    let Evidence { injections, requests, .. } = evidence;
    injections.iter().filter(move |injection| injection.fault == fault).flat_map(move |injection| {
        let (before, after) = requests.split_at(requests.partition_point(|it| it.at <= injection.from));
        let cut_short = before
            .iter()
            .filter(|it| it.node == injection.node && (it.at..it.at + it.thinking).contains(&injection.from));
        cut_short.filter_map(move |request| {
            let again = after.iter().find(|it| it.text == request.text)?;
            let mut outages = injections
                .iter()
                .filter(|it| matches!(it.fault, Fault::RestartDatabase | Fault::CrashDatabase));
            Some((
                again.at - injection.from,
                outages.any(|it| it.from < again.at && it.until > injection.from),
            ))
        })
    })
}

fn spread(mut seconds: Vec<f64>) -> String {
    seconds.sort_by(f64::total_cmp);
    let Some(longest) = seconds.last() else { return "none".into() };
    format!("median {:.1} s, longest {longest:.1} s, of {}", seconds[seconds.len() / 2], seconds.len())
}

/// Writes the evidence to a folder that outlives the run.
pub fn keep(evidence: &Evidence) -> PathBuf {
    fn lines(items: &[impl Debug]) -> String {
        items.iter().map(|item| format!("{item:?}\n")).collect()
    }
    let folder = TempDir::with_prefix("gateway-chaos-").unwrap().keep();
    for (name, text) in [
        ("injections", lines(&evidence.injections)),
        ("sent", lines(&evidence.sent)),
        ("requests", lines(&evidence.requests)),
        ("allows", lines(&evidence.allows)),
        ("runs", lines(&evidence.runs)),
        ("guests", lines(&evidence.guests)),
        ("deliveries", lines(&evidence.deliveries)),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    for (number, node_run) in evidence.node_runs.iter().enumerate() {
        fs::write(folder.join(format!("node{}-{number:02}.log", node_run.node)), &node_run.log).unwrap();
    }
    folder
}
