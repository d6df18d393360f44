//! Three nodes answer webhooks while nodes, plugins and the database fail. `SEED` chooses the faults and
//! the traffic, and `MESSAGES` how long it goes on. It prints figures, and exits 1 if a check fails.

mod checks;
mod evidence;
mod guests;
mod injector;
mod nodes;
mod plan;
mod plugins;
mod progress;
mod report;
mod traffic;

use std::{env, process::ExitCode};

use gateway_tests::{Cluster, Postgres};
use tokio::time::Instant;

use self::{
    evidence::Evidence,
    injector::FaultInjector,
    nodes::{NODES, Nodes},
    plan::Plan,
    progress::Progress,
    traffic::Traffic,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (Some(seed), Some(messages @ 1..)) = (setting("SEED", 1), setting("MESSAGES", 10_000)) else {
        eprintln!("SEED must be a whole number, and MESSAGES one above zero");
        return ExitCode::from(2);
    };
    // It may have to be built, which must not eat into the time before the first schedule.
    gateway_tests::binary("gateway");
    let (plan, postgres) = (Plan::new(seed as u64, messages), Postgres::launch());
    let cluster = Cluster::on(postgres.database().await, plugins::test_gateway(plan.rounds).await, NODES);
    let nodes = Nodes::start(&cluster).await;
    eprintln!("Seed {seed}: {messages} messages under at least {} rounds of faults", plan.rounds);

    let (began, progress) = (Instant::now(), Progress::of(&cluster));
    let traffic = Traffic::new(&nodes, &progress, &plan, began);
    let injector = FaultInjector { nodes: &nodes, postgres: &postgres, traffic: &traffic, began };
    let inject = async {
        let injections = injector.run(&plan).await;
        traffic.faults_over.set(()).unwrap();
        injections
    };
    let run = async {
        let (injections, sent, ()) =
            tokio::join!(inject, traffic.send(), guests::visit(&traffic, plan.rounds));
        progress.until_answered(messages).await;
        (injections, sent)
    };
    let (injections, sent) =
        tokio::select! { outcome = run => outcome, () = progress.follow() => unreachable!() };
    let took = began.elapsed();

    nodes.until_ready().await;
    let dead_letters = cluster.home(0).json(&["outbox", "list"]).await.as_array().unwrap().clone();
    let node_runs = nodes.stop().await;
    let evidence = Evidence { sent, injections, dead_letters, node_runs, ..Evidence::collect_from(&cluster) };
    let verdicts = checks::check_all(&evidence);
    report::print(seed, took, &evidence, &verdicts);
    if verdicts.iter().all(|verdict| verdict.breaches.is_empty()) {
        return ExitCode::SUCCESS;
    }
    eprintln!("The logs and the plugins' notes are in {}", report::keep(&evidence).display());
    ExitCode::FAILURE
}

fn setting(name: &str, default: usize) -> Option<usize> {
    env::var(name).map_or(Some(default), |text| text.parse().ok())
}
