//! People who use memories, attachments, pauses and budgets while the faults go on, and schedules that come due then.
//!
//! Guest 7 tells the agent `secret-7`, in a text and in a PDF. The model reports every secret that it is shown.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;

use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep_until;

use crate::{
    evidence::Evidence, nodes::NODES, plan::ROUND, plugins::CHANNEL, progress::persist, traffic::Traffic,
};

const GUESTS_PER_ROUND: u32 = 20;
const SCHEDULES_PER_ROUND: u32 = 4;
/// A schedule whose time has passed when the first node starts never runs.
const START_UP: Duration = Duration::from_secs(20);
const SPENDINGS: usize = 3;
const OVER_BUDGET: &str = "enough";

#[derive(Clone, Debug, Deserialize)]
pub struct GuestDelivery {
    pub to: String,
    pub key: String,
    pub text: String,
}

#[derive(Default, Deserialize)]
struct Reply {
    text: String,
    secrets: Vec<String>,
    files: usize,
    heard_quiet: bool,
}

pub fn config(rounds: u32) -> String {
    let (length, schedules) = (ROUND * rounds, SCHEDULES_PER_ROUND * rounds);
    let schedule = |number| {
        let at = humantime::format_rfc3339_seconds(
            SystemTime::now() + START_UP + (length - START_UP) * number / schedules,
        );
        format!(
            "schedules.s{number} = {{ at = '{at}', text = 'tick', connection = 'guests', to = 'schedule-{number}' }}\n"
        )
    };
    let connection = |agent| {
        format!(
            "{{ provider = '{CHANNEL}', agent = '{agent}', config = {{ secret = 'hush', guests = true }} }}"
        )
    };
    format!(
        "models.mirror = {{ api = 'mirror', vision = true }}
        agents.host = {{ models = ['mirror'], tools = ['remember', 'memory_search'] }}
        agents.miser = {{ models = ['mirror'], budget = {{ daily_tokens_per_person = 1 }} }}
        notices.over_budget = '{OVER_BUDGET}'
        connections.guests = {}
        connections.thrift = {}
        {}",
        connection("host"),
        connection("miser"),
        String::from_iter((0..schedules).map(schedule))
    )
}

/// Panics if a reply that is due does not come.
pub async fn visit(traffic: &Traffic<'_>, rounds: u32) {
    let until_told = async |to: &str, what: &str| {
        let is_it = |delivery: &GuestDelivery| delivery.to == to && delivery.text.contains(what);
        persist(&format!("{what} for {to}"), async || traffic.progress.guests.borrow().iter().any(is_it))
            .await;
    };
    let visit = async |guest: usize| {
        sleep_until(traffic.began + ROUND * guest as u32 / GUESTS_PER_ROUND).await;
        let (chat, purse, mut random) =
            (guest.to_string(), format!("purse-{guest}"), fastrand::Rng::with_seed(guest as u64));
        let mut say = async |connection, chat: &str, text: &str, pdf: Option<String>| {
            let message = json!({"id": text, "conversation": chat, "text": text, "pdf": pdf});
            traffic.post_until_acknowledged(connection, &message.to_string(), &mut random).await;
        };
        for number in 0..SPENDINGS {
            say("thrift", &purse, &format!("spend {number}"), None).await;
        }
        say("guests", &chat, &format!("keep secret-{guest}"), Some(format!("%PDF-1.4 secret-{guest}"))).await;
        until_told(&chat, "keep").await;
        let operate = async |action| {
            let mut nodes = (0..NODES).cycle().skip(guest);
            let path = format!("/v1/conversations/guests:{guest}/{action}");
            persist(&path, async || traffic.nodes.operate(nodes.next().unwrap(), &path).await).await;
        };
        operate("pause").await;
        say("guests", &chat, "quiet", None).await;
        operate("resume").await;
        say("guests", &chat, "find", None).await;
        until_told(&chat, "find").await;
        until_told(&purse, OVER_BUDGET).await;
    };
    join_all((0..(GUESTS_PER_ROUND * rounds) as usize).map(visit)).await;
    for number in 0..SCHEDULES_PER_ROUND * rounds {
        until_told(&format!("schedule-{number}"), "tick").await;
    }
}

fn replies(evidence: &Evidence) -> impl Iterator<Item = (&GuestDelivery, Reply)> {
    evidence
        .guests
        .iter()
        .map(|delivery| (delivery, serde_json::from_str(&delivery.text).unwrap_or_default()))
}

fn breaches(evidence: &Evidence, is_breach: impl Fn(&GuestDelivery, Reply) -> bool) -> Vec<String> {
    replies(evidence)
        .filter_map(|(delivery, reply)| is_breach(delivery, reply).then(|| format!("{delivery:?}")))
        .collect()
}

/// How many different messages to the same chat are like `delivery`.
fn count_like(evidence: &Evidence, delivery: &GuestDelivery) -> usize {
    let is_notice = |it: &GuestDelivery| it.text == OVER_BUDGET;
    let alike =
        evidence.guests.iter().filter(|it| it.to == delivery.to && is_notice(it) == is_notice(delivery));
    BTreeSet::from_iter(alike.map(|it| &it.key)).len()
}

pub fn leaks(evidence: &Evidence) -> Vec<String> {
    breaches(evidence, |delivery, reply| reply.secrets.iter().any(|secret| *secret != delivery.to))
}

pub fn lost_attachments(evidence: &Evidence) -> Vec<String> {
    breaches(evidence, |_, reply| reply.text.starts_with("keep") && reply.files != 1)
}

pub fn broken_pauses(evidence: &Evidence) -> Vec<String> {
    breaches(evidence, |_, reply| reply.text == "quiet" || (reply.text == "find" && !reply.heard_quiet))
}

/// A second answer is allowed for usage that a node could not store.
pub fn overspending(evidence: &Evidence) -> Vec<String> {
    breaches(evidence, |delivery, _| {
        let most = if delivery.text == OVER_BUDGET { 1 } else { SPENDINGS - 1 };
        delivery.to.starts_with("purse") && count_like(evidence, delivery) > most
    })
}

pub fn repeated_runs(evidence: &Evidence) -> Vec<String> {
    breaches(evidence, |delivery, reply| reply.text == "tick" && count_like(evidence, delivery) > 1)
}

#[test]
fn each_check_finds_its_own_breach_alone() {
    let reply = |text, secret, files, heard_quiet| {
        json!({"text": text, "secrets": Vec::<&str>::from_iter(secret), "files": files, "heard_quiet": heard_quiet}).to_string()
    };
    let checks = [leaks, lost_attachments, broken_pauses, overspending, repeated_runs];
    let cases = [
        ("1", vec![reply("find", Some("2"), 0, true)]),
        ("1", vec![reply("keep", Some("1"), 0, false)]),
        ("1", vec![reply("find", Some("1"), 0, false)]),
        ("purse-1", vec![reply("spend", None, 0, false); SPENDINGS]),
        ("schedule-1", vec![reply("tick", None, 0, false); 2]),
    ];
    for (case, (to, texts)) in cases.into_iter().enumerate() {
        let delivery =
            |(key, text): (usize, String)| GuestDelivery { to: to.into(), key: key.to_string(), text };
        let evidence =
            Evidence { guests: texts.into_iter().enumerate().map(delivery).collect(), ..Evidence::default() };
        assert_eq!(
            checks.map(|check| !check(&evidence).is_empty()),
            std::array::from_fn(|check| check == case)
        );
    }
}
