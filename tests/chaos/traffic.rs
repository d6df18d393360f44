//! The platform. It posts each message to any node, again and again until one acknowledges it.

use std::cell::Cell;

use futures_util::future::join_all;
use gateway_tests::signature;
use serde_json::json;
use tokio::{
    sync::{Semaphore, SetOnce},
    time::{Instant, sleep_until},
};

use crate::{
    injector::now,
    nodes::{NODES, Nodes},
    plan::{Conversation, Plan},
    plugins::SECRET,
    progress::{Progress, persist},
};

/// How many of the conversations' messages are being posted at most.
const MAX_POSTS: usize = 256;
/// So many conversations keep their last message until the faults are over, to show that they still work.
const HELD_BACK: usize = 500;
/// One message in this many is posted once more, as if its acknowledgement had been lost.
const REPEAT_ONE_IN: usize = 20;

pub struct Traffic<'a> {
    pub nodes: &'a Nodes<'a>,
    pub progress: &'a Progress<'a>,
    pub began: Instant,
    pub faults_over: SetOnce<()>,
    conversations: &'a [Conversation],
    /// How many conversations have yet to end, or to reach the message that they hold back.
    flowing: Cell<usize>,
    posts: Semaphore,
}

/// A message that was acknowledged.
#[derive(Debug)]
pub struct Sent {
    pub text: String,
    pub at: f64,
    /// The status of each answer to it, or None where none came.
    pub answers: Vec<Option<u16>>,
}

impl<'a> Traffic<'a> {
    pub fn new(nodes: &'a Nodes<'a>, progress: &'a Progress<'a>, plan: &'a Plan, began: Instant) -> Self {
        let (conversations, posts) = (&plan.conversations, Semaphore::new(MAX_POSTS));
        let flowing = conversations.len().into();
        Self { nodes, progress, began, faults_over: SetOnce::new(), conversations, flowing, posts }
    }

    pub fn is_flowing(&self) -> bool {
        self.flowing.get() > 0
    }

    pub async fn send(&self) -> Vec<Sent> {
        let all =
            self.conversations.iter().enumerate().map(|(id, conversation)| self.converse(id, conversation));
        join_all(all).await.into_iter().flatten().collect()
    }

    async fn converse(&self, id: usize, Conversation { send_times, random }: &Conversation) -> Vec<Sent> {
        let (mut sent, mut random) = (Vec::new(), random.clone());
        for (number, send_time) in send_times.iter().enumerate() {
            sleep_until(self.began + *send_time).await;
            if number + 1 == send_times.len() {
                self.flowing.update(|count| count - 1);
                if id < HELD_BACK {
                    self.faults_over.wait().await;
                }
            }
            self.progress.take_room().await;
            let _posting = self.posts.acquire().await;
            let text = format!("{id}/{number}");
            let body =
                json!({"id": number.to_string(), "conversation": id.to_string(), "text": text}).to_string();
            let mut answers = self.post_until_acknowledged("main", &body, &mut random).await;
            let at = now();
            if random.usize(..REPEAT_ONE_IN) == 0 {
                answers.push(self.post(random.usize(..NODES), "main", &body).await);
            }
            sent.push(Sent { text, at, answers });
        }
        sent
    }

    /// Returns the status of each answer.
    pub async fn post_until_acknowledged(
        &self,
        connection: &str,
        body: &str,
        random: &mut fastrand::Rng,
    ) -> Vec<Option<u16>> {
        let mut answers = Vec::new();
        persist(&format!("an acknowledgement of {body}"), async || {
            let status = self.post(random.usize(..NODES), connection, body).await;
            answers.push(status);

            status == Some(200)
        })
        .await;
        answers
    }

    async fn post(&self, node: usize, connection: &str, body: &str) -> Option<u16> {
        let request =
            self.nodes.client.post(format!("{}/webhooks/default/post/{connection}", self.nodes.url(node)?));
        let request = request.header("x-signature", signature(SECRET, body.as_bytes())).body(body.to_owned());
        Some(request.send().await.ok()?.status().as_u16())
    }
}
