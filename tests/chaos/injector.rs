//! Injects the planned faults.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use gateway_tests::Postgres;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    nodes::{NODES, Nodes},
    plan::{Fault, Plan, PlannedFault},
    plugins::POLICY,
    progress::persist,
    traffic::Traffic,
};

/// How many more seconds the policy may be kept down, waiting for a call to be denied.
const MAX_EXTRA_SECONDS: usize = 15;

pub struct FaultInjector<'a> {
    pub nodes: &'a Nodes<'a>,
    pub postgres: &'a Postgres,
    pub traffic: &'a Traffic<'a>,
    pub began: Instant,
}

/// A fault as it happened. Times are seconds on the clock that the plugins read.
#[derive(Debug)]
pub struct InjectedFault {
    pub fault: Fault,
    pub node: usize,
    pub from: f64,
    pub until: f64,
}

impl FaultInjector<'_> {
    pub async fn run(&self, plan: &Plan) -> Vec<InjectedFault> {
        let lanes = plan.lanes().enumerate().map(|(lane, rounds)| async move {
            let mut injections = Vec::new();
            let is_needed = |(number, _): &(u32, _)| *number < plan.rounds || self.traffic.is_flowing();
            for (number, round) in (0..).zip(rounds).take_while(is_needed) {
                if lane == 0 {
                    eprintln!(
                        "Round {}: {} messages are answered",
                        number + 1,
                        self.traffic.progress.answered()
                    );
                }
                for planned in round {
                    sleep_until(self.began + planned.due).await;
                    let from = now();
                    let node = self.inject(&planned).await;
                    injections.push(InjectedFault { fault: planned.fault, node, from, until: now() });
                }
            }
            injections
        });
        join_all(lanes).await.into_iter().flatten().collect()
    }

    /// Returns the node that was affected.
    async fn inject(&self, &PlannedFault { fault, node, duration, .. }: &PlannedFault) -> usize {
        match fault {
            Fault::RestartNode | Fault::LoseNode => self.kill_nodes(&[node], duration).await,
            Fault::RestartAllNodes => self.kill_nodes(&Vec::from_iter(0..NODES), duration).await,
            Fault::PauseNode | Fault::FreezeNode => {
                self.nodes.signal(node, Signal::STOP);
                sleep(duration).await;
                self.nodes.signal(node, Signal::CONT);
            }
            Fault::KillPlugin(name) => return self.signal_plugin(name, node, Signal::KILL).await.0,
            Fault::PausePlugin(name) => {
                let (node, pid) = self.signal_plugin(name, node, Signal::STOP).await;
                sleep(duration).await;
                // The gateway may have replaced it.
                _ = kill_process(pid, Signal::CONT);
                return node;
            }
            Fault::DownPolicy => {
                // Pause it first, so that it cannot be restarted before the flag is set on its node.
                let (node, pid) = self.signal_plugin(POLICY, node, Signal::STOP).await;
                self.nodes.cluster.set_flag(node, POLICY, "broken");
                _ = kill_process(pid, Signal::KILL);
                sleep(duration).await;
                self.nodes.cluster.clear_flag(node, POLICY, "broken");
                return node;
            }
            Fault::DownPolicyEverywhere => self.keep_policy_down(duration).await,
            Fault::RestartDatabase => self.restart_database("fast", duration).await,
            Fault::CrashDatabase => self.restart_database("immediate", duration).await,
        }
        node
    }

    async fn kill_nodes(&self, nodes: &[usize], duration: Duration) {
        join_all(nodes.iter().map(|&node| self.nodes.kill(node))).await;
        sleep(duration).await;
        join_all(nodes.iter().map(|&node| self.nodes.restart(node))).await;
    }

    /// On the first node from `node` on that runs it.
    async fn signal_plugin(&self, name: &str, node: usize, signal: Signal) -> (usize, Pid) {
        let (mut candidates, mut hit) = ((0..NODES).cycle().skip(node), None);
        let attempt = async || {
            let node = candidates.next().unwrap();
            hit = self.signal_plugin_on(node, name, signal).await.map(|pid| (node, pid));
            hit.is_some()
        };
        persist(&format!("a node that runs `{name}`"), attempt).await;
        hit.unwrap()
    }

    async fn signal_plugin_on(&self, node: usize, name: &str, signal: Signal) -> Option<Pid> {
        let pid = Pid::from_raw(self.nodes.plugin_pid(node, name).await?)?;
        kill_process(pid, signal).ok().map(|()| pid)
    }

    /// Lasts as planned, and then until a call has been denied, since other faults may stall the traffic.
    async fn keep_policy_down(&self, duration: Duration) {
        let (cluster, denials) = (self.nodes.cluster, || self.traffic.progress.denials.get());
        let (before, ends) = (denials(), Instant::now() + duration);
        (0..NODES).for_each(|node| cluster.set_flag(node, POLICY, "broken"));
        for _ in 0..duration.as_secs() as usize + MAX_EXTRA_SECONDS {
            // Repeat each second, since a paused or unreachable node cannot report the plugin's pid.
            join_all((0..NODES).map(|node| self.signal_plugin_on(node, POLICY, Signal::KILL))).await;
            sleep(Duration::from_secs(1)).await;
            if Instant::now() >= ends && denials() > before {
                break;
            }
        }
        (0..NODES).for_each(|node| cluster.clear_flag(node, POLICY, "broken"));
    }

    async fn restart_database(&self, mode: &str, duration: Duration) {
        self.postgres.stop(mode).await;
        sleep(duration).await;
        self.postgres.start().await;
    }
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}
