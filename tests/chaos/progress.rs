//! Follows the plugins' notes while the run goes on, and holds the traffic back while the replies lag far behind.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    time::{Duration, Instant},
};

use gateway_tests::Cluster;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::sleep};

use crate::{
    evidence::{Delivery, Request},
    guests::GuestDelivery,
    plugins::{CHANNEL, MODEL, Outcome},
};

const POLL: Duration = Duration::from_millis(250);
/// Without this bound, most of a long run's messages could be answered only after the faults.
const MAX_UNANSWERED: usize = 2000;
/// Missing replies count as lost once none has arrived for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Faults can follow each other so closely that one step takes more than a round.
const PATIENCE: Duration = Duration::from_mins(5);

pub struct Progress<'a> {
    cluster: &'a Cluster,
    bytes_read: RefCell<HashMap<PathBuf, u64>>,
    answered: RefCell<HashSet<String>>,
    last_answer: Cell<Instant>,
    room: Semaphore,
    /// How often the model has been told that the policy was down.
    pub denials: Cell<usize>,
    pub guests: RefCell<Vec<GuestDelivery>>,
}

impl<'a> Progress<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            bytes_read: RefCell::default(),
            answered: RefCell::default(),
            last_answer: Instant::now().into(),
            room: Semaphore::new(MAX_UNANSWERED),
            denials: Cell::default(),
            guests: RefCell::default(),
        }
    }

    /// Never returns.
    pub async fn follow(&self) {
        loop {
            sleep(POLL).await;
            for Delivery { reply, .. } in self.new_notes(CHANNEL, "deliveries") {
                if self.answered.borrow_mut().insert(reply.text) {
                    self.room.add_permits(1);
                    self.last_answer.set(Instant::now());
                }
            }
            let results = self.new_notes(MODEL, "requests").into_iter().filter_map(|it: Request| it.result);
            let denials = results.filter(|result| Outcome::of(result) == Outcome::PolicyDown).count();
            self.denials.update(|earlier| earlier + denials);
            self.guests.borrow_mut().extend(self.new_notes(CHANNEL, "guests"));
            if self.has_stalled() {
                self.room.close();
            }
        }
    }

    pub fn answered(&self) -> usize {
        self.answered.borrow().len()
    }

    /// Waits until one more message may be sent.
    pub async fn take_room(&self) {
        self.room.acquire().await.into_iter().for_each(|permit| permit.forget());
    }

    pub async fn until_answered(&self, messages: usize) {
        while self.answered() < messages && !self.has_stalled() {
            sleep(POLL).await;
        }
    }

    fn has_stalled(&self) -> bool {
        self.last_answer.get().elapsed() > STALL_TIMEOUT
    }

    fn new_notes<T: DeserializeOwned>(&self, plugin: &str, name: &str) -> Vec<T> {
        let (mut notes, mut bytes_read) = (Vec::new(), self.bytes_read.borrow_mut());
        for path in self.cluster.homes().map(|home| home.path(&format!("data/{plugin}/{name}.jsonl"))) {
            let Ok(mut file) = File::open(&path).map(BufReader::new) else { continue };
            let (position, mut line) = (bytes_read.entry(path).or_default(), String::new());
            file.seek(SeekFrom::Start(*position)).unwrap();
            while file.read_line(&mut line).is_ok() && line.ends_with('\n') {
                notes.push(serde_json::from_str(&line).unwrap());
                *position += line.len() as u64;
                line.clear();
            }
        }
        notes
    }
}

/// Tries until `step` succeeds, and panics if it never does.
pub async fn persist(what: &str, mut step: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !step().await {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(POLL).await;
    }
}
