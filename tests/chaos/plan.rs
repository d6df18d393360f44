//! What a seed decides: which fault is injected where and when, and when each message is sent.

use std::{fmt, ops::Range, time::Duration};

use fastrand::Rng;

use crate::{
    nodes::NODES,
    plugins::{CHANNEL, MODEL, POLICY, TOOL},
};

/// Each kind of fault is injected once per round.
pub const ROUND: Duration = Duration::from_secs(45);
const MESSAGES_PER_ROUND: usize = 2000;
/// More messages make the traffic denser, and not the run longer.
const MAX_ROUNDS: u32 = 50;
const MESSAGES_PER_CONVERSATION: usize = 20;
const MIN_CONVERSATIONS: usize = 20;
const MAX_BURST: usize = 5;

/// Faults in one lane run in sequence. Faults in different lanes may overlap.
pub const LANES: [&[Fault]; 3] = [
    &[Fault::RestartNode, Fault::LoseNode, Fault::RestartAllNodes, Fault::PauseNode, Fault::FreezeNode],
    &[
        Fault::KillPlugin(CHANNEL),
        Fault::KillPlugin(MODEL),
        Fault::KillPlugin(POLICY),
        Fault::KillPlugin(TOOL),
        Fault::PausePlugin(CHANNEL),
        Fault::PausePlugin(MODEL),
        Fault::PausePlugin(POLICY),
        Fault::PausePlugin(TOOL),
        Fault::DownPolicy,
        Fault::DownPolicyEverywhere,
    ],
    &[Fault::RestartDatabase, Fault::CrashDatabase],
];

pub struct Plan {
    /// The traffic is spread over so many. More follow while it lags.
    pub rounds: u32,
    lane_seeds: [u64; LANES.len()],
    pub conversations: Vec<Conversation>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    RestartNode,
    LoseNode,
    RestartAllNodes,
    PauseNode,
    FreezeNode,
    KillPlugin(&'static str),
    PausePlugin(&'static str),
    DownPolicy,
    DownPolicyEverywhere,
    RestartDatabase,
    CrashDatabase,
}

pub struct PlannedFault {
    pub fault: Fault,
    pub node: usize,
    pub due: Duration,
    pub duration: Duration,
}

pub struct Conversation {
    /// When each message is due.
    pub send_times: Vec<Duration>,
    /// Chooses the nodes that they go to.
    pub random: Rng,
}

impl Plan {
    pub fn new(seed: u64, messages: usize) -> Self {
        let random = &mut Rng::with_seed(seed);
        let rounds = (messages.div_ceil(MESSAGES_PER_ROUND) as u32).min(MAX_ROUNDS);
        let (length, lane_seeds) = (ROUND * rounds, LANES.map(|_| random.u64(..)));
        let count = messages.div_ceil(MESSAGES_PER_CONVERSATION).max(MIN_CONVERSATIONS);
        let share = |index| (index..messages).step_by(count).len();
        let conversations = (0..count).map(|index| conversation(share(index), length, random)).collect();
        Self { rounds, lane_seeds, conversations }
    }

    /// For each lane, its rounds without end.
    pub fn lanes(&self) -> impl Iterator<Item = impl Iterator<Item = Vec<PlannedFault>>> {
        LANES.into_iter().zip(self.lane_seeds).map(|(faults, seed)| {
            let mut random = Rng::with_seed(seed);
            (0..).map(move |number| round(faults, ROUND * number, &mut random))
        })
    }
}

/// The faults in some order, with the rest of the round spread between them.
fn round(faults: &[Fault], start: Duration, random: &mut Rng) -> Vec<PlannedFault> {
    let mut spans =
        Vec::from_iter(faults.iter().map(|it| (*it, Duration::from_millis(random.u64(it.milliseconds())))));
    random.shuffle(&mut spans);
    let slack = ROUND - spans.iter().map(|(_, duration)| *duration).sum();
    let mut idle = Vec::from_iter(spans.iter().map(|_| slack.mul_f64(random.f64())));
    idle.sort();
    let mut busy = Duration::ZERO;
    let place = |((fault, duration), idle)| {
        let due = start + busy + idle;
        busy += duration;
        PlannedFault { fault, node: random.usize(..NODES), due, duration }
    };
    spans.into_iter().zip(idle).map(place).collect()
}

/// Messages come in bursts, so that some wait behind others.
fn conversation(messages: usize, length: Duration, random: &mut Rng) -> Conversation {
    let mut send_times = Vec::new();
    while send_times.len() < messages {
        send_times.extend(vec![length.mul_f64(random.f64()); random.usize(1..=MAX_BURST)]);
    }
    send_times.truncate(messages);
    send_times.sort();
    Conversation { send_times, random: random.fork() }
}

impl Fault {
    /// How long it lasts. A node's membership lapses after ten seconds.
    fn milliseconds(self) -> Range<u64> {
        match self {
            Self::KillPlugin(_) => 0..1,
            Self::RestartNode | Self::RestartAllNodes | Self::RestartDatabase | Self::CrashDatabase => {
                0..2000
            }
            Self::PauseNode | Self::PausePlugin(_) => 500..5000,
            Self::DownPolicy | Self::DownPolicyEverywhere => 3000..6000,
            Self::LoseNode | Self::FreezeNode => 13_000..16_000,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::RestartNode => "a node killed and restarted",
            Self::LoseNode => "a node killed and kept down past its lapse",
            Self::RestartAllNodes => "all nodes killed and restarted",
            Self::PauseNode => "a node paused briefly",
            Self::FreezeNode => "a node paused past its lapse",
            Self::KillPlugin(name) => return write!(out, "plugin `{name}` killed"),
            Self::PausePlugin(name) => return write!(out, "plugin `{name}` paused"),
            Self::DownPolicy => "the policy kept down on a node",
            Self::DownPolicyEverywhere => "the policy kept down on all nodes",
            Self::RestartDatabase => "the database restarted",
            Self::CrashDatabase => "the database crashed",
        })
    }
}
