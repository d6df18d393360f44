//! One attempt at a conversation's oldest letter: a turn for a message, a delivery for a reply.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{Content, LONGEST_WAIT, Messaging, workers::Next};
use crate::{
    agent::{Command, Verb},
    backoff,
    config::Limits,
    error::{Error, Result, Retry},
    host::Clock,
    store::{Conversation, Mailbox, NewLetter},
};

impl Messaging {
    pub(super) async fn attend(
        self: &Arc<Self>,
        mailbox: Mailbox,
        conversation: &Conversation,
        clock: &Clock,
    ) -> Result<Next> {
        // What this node leaves is found again, by itself or by another.
        if self.store.check_in_touch().is_err() || self.store.until_current().await.is_err() {
            return Ok(Next::Rest);
        }
        match self.store.lease_queue(mailbox, conversation).await? {
            Some(lease) => lease.run(self.attempt(mailbox, conversation, clock)).await,
            None => Ok(Next::Rest),
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        mailbox: Mailbox,
        conversation: &Conversation,
        clock: &Clock,
    ) -> Result<Next> {
        let Some(letter) = self.store.next_letter::<Content>(mailbox, conversation).await? else {
            return Ok(Next::Rest);
        };
        let config = self.settings.get();
        let mut due = letter.not_before;
        if mailbox != Mailbox::Outbox {
            let window = self
                .store
                .nth_latest_turn(mailbox, conversation, config.limits.turns_per_minute.get())
                .await?;
            due = window.map_or(due, |start| due.max(start + Duration::from_mins(1)));
        }
        if let Ok(wait) = due.duration_since(SystemTime::now()) {
            return Ok(Next::Wait(wait));
        }

        let (id, attempts) = (letter.id, letter.attempts);
        let outcome = match (mailbox, Command::parse(&letter.body.parcel.text)) {
            (Mailbox::Urgent, Some(command @ Command { verb: Verb::Inline, .. })) => {
                return self.pass_on((command, &letter), conversation, &config).await.map(|()| Next::Again);
            }
            (Mailbox::Inbox | Mailbox::Urgent, _) => self.answer(&letter, conversation, &config, clock).await,
            (Mailbox::Outbox, _) => self.deliver(letter, conversation, &config).await.map(|()| None),
        };
        match outcome {
            Ok(reply) => {
                self.finish(id, reply.as_slice()).await;
                if mailbox == Mailbox::Urgent {
                    self.workers.nudge(conversation);
                }
                reply.into_iter().for_each(|reply| self.wake(Mailbox::Outbox, reply.conversation));
            }
            Err(error) => {
                let wait = wait_before_retry(&error, attempts, &config.limits);
                let (connection, mailbox) = (&conversation.connection, mailbox.name());
                match wait {
                    Some(wait) => {
                        tracing::warn!(%connection, "{mailbox} {id} is tried again in {wait:.1?}: {}", error.message)
                    }
                    None => {
                        tracing::error!(%connection, "{mailbox} {id} is a dead letter (`gateway outbox list`): {error}")
                    }
                }
                self.store.fail(id, &error.message, wait.map(|wait| SystemTime::now() + wait)).await?;
            }
        }
        Ok(Next::Again)
    }

    /// Waits for a store that fails, as another attempt would send a delivered reply again.
    async fn finish(&self, id: i64, replies: &[NewLetter<Content>]) {
        let mut failures = 0;
        while let Err(error) = self.store.finish(id, replies).await {
            tracing::error!("letter {id} is done, but that is not stored yet: {error}");
            tokio::time::sleep(self.wait_for_store(&mut failures)).await;
        }
    }

    pub(super) fn wait_for_store(&self, failures: &mut u32) -> Duration {
        let Limits { retry_min, retry_max, .. } = self.settings.get().limits;
        *failures = failures.saturating_add(1);
        backoff::delay(*failures, retry_min.0, retry_max.0)
    }
}

/// `None` gives up.
fn wait_before_retry(error: &Error, earlier_attempts: u32, limits: &Limits) -> Option<Duration> {
    let usual = backoff::delay(earlier_attempts, limits.retry_min.0, limits.retry_max.0);
    match error.retry {
        _ if earlier_attempts.saturating_add(1) >= limits.attempts.get() => None,
        Retry::Never => None,
        Retry::Later => Some(usual),
        Retry::After(asked) => Some(asked.min(LONGEST_WAIT).max(usual)),
    }
}
