//! Works through a conversation's queue, one attempt at a time: a turn for a message, or a delivery for a reply.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    Content, Messaging, alerts,
    answering::Handled,
    bursts, notices,
    retries::wait_before_retry,
    workers::{Key, Next, Worker},
};
use crate::{
    base::{
        backoff,
        config::{Config, Notice, QueueLimits},
        error::{Error, ErrorKind, Result},
    },
    engine::turn::{Command, Verb},
    plugins::call::Clock,
    store::{Conversation, EntryChange, Mailbox, QueuedMessage, Unreadable},
};

/// How soon a message that waits for `limits.turns_per_minute` notices that the limit has been raised.
const RATE_RECHECK: Duration = Duration::from_secs(5);

impl Messaging {
    pub(super) fn wake(self: &Arc<Self>, mailbox: Mailbox, conversation: Conversation) {
        self.workers.wake((mailbox, conversation), |key| self.clone().work(key));
    }

    async fn work(self: Arc<Self>, key: Key) {
        let (workers, (mailbox, conversation)) = (&self.workers, &key);
        // Schedules with no connection count as one.
        let connections = || {
            let config = self.settings.get();
            config.connections.len() + usize::from(config.schedules.values().any(|it| it.recipient.is_none()))
        };
        let mut failures = 0;
        while let Some(place) = workers.place_for(&key, connections).await {
            let Worker { interrupt, nudge, .. } = workers.begin(&key);
            let clock = Clock::default();
            // A turn that waits for a person holds up neither other turns nor the gateway's stop.
            let release_when_paused = async {
                clock.until_paused().await;
                drop(place);
                workers.draining.cancelled().await;
                clock.until_paused().await;
            };
            let next = tokio::select! {
                next = interrupt.run_until_cancelled(Box::pin(self.process_next(*mailbox, conversation, &clock))) => next,
                () = release_when_paused => return,
            };
            let wait = match next.unwrap_or(Ok(Next::Again)).inspect(|_| failures = 0) {
                Ok(Next::Idle) if workers.try_retire(&key) => return,
                Ok(Next::Again | Next::Idle) => continue,
                Ok(Next::Wait(wait)) => wait,
                Err(error) => {
                    tracing::error!(connection = %conversation.connection, "{error}");
                    self.store_retry_delay(&mut failures)
                }
            };
            tokio::select! {
                () = tokio::time::sleep(wait) => {}
                () = interrupt.cancelled() => {}
                () = nudge.cancelled() => {}
                () = workers.draining.cancelled() => return,
            }
        }
    }

    async fn process_next(
        self: &Arc<Self>,
        mailbox: Mailbox,
        conversation: &Conversation,
        clock: &Clock,
    ) -> Result<Next> {
        // It is safe to go idle: this node or another will find the queue again by polling.
        if self.store.check_connected().is_err() || self.store.until_current().await.is_err() {
            return Ok(Next::Idle);
        }
        match self.store.lease_queue(mailbox, conversation).await? {
            Some(lease) => lease.run(self.attempt(mailbox, conversation, clock)).await,
            None => Ok(Next::Idle),
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        mailbox: Mailbox,
        conversation: &Conversation,
        clock: &Clock,
    ) -> Result<Next> {
        let next = self.store.next_message::<Content>(mailbox, conversation).await?;
        let config = self.settings.get();
        let mut queued = match next {
            Some(Ok(queued)) => queued,
            Some(Err(unreadable)) => {
                return self
                    .fail_unreadable(unreadable, (mailbox, conversation), &config)
                    .await
                    .map(|()| Next::Again);
            }
            None => return Ok(Next::Idle),
        };
        let mut due = queued.not_before;
        if mailbox != Mailbox::Outbox && queued.body.note.is_none() {
            let window = self
                .store
                .nth_latest_turn(mailbox, conversation, config.limits.queues.turns_per_minute.get())
                .await?;
            let recheck = SystemTime::now() + RATE_RECHECK;
            due = window.map_or(due, |start| due.max(recheck.min(start + Duration::from_mins(1))));
        }
        if let Ok(wait) = due.duration_since(SystemTime::now()) {
            return Ok(Next::Wait(wait));
        }

        if mailbox == Mailbox::Inbox
            && Box::pin(bursts::join_burst(&self.engine, &queued, conversation, &config)).await?
        {
            return Ok(Next::Again);
        }

        let outcome = match (mailbox, queued.body.command()) {
            (Mailbox::Urgent, Some(command @ Command { verb: Verb::Inline, .. })) => {
                return self
                    .offer_inline((command, &queued), conversation, &config)
                    .await
                    .map(|()| Next::Again);
            }
            (Mailbox::Inbox | Mailbox::Urgent, _) if queued.body.is_for_person(queued.is_unanswered) => {
                Box::pin(self.listen_to(&queued, conversation, &config, clock)).await
            }
            (Mailbox::Inbox | Mailbox::Urgent, _) => {
                let mut answer = Box::pin(self.answer(&queued, conversation, &config, clock));
                match clock.timeout(config.delayed_after(&conversation.connection), &mut answer).await {
                    Some(outcome) => outcome,
                    None if queued.body.scheduled_for.is_some() => answer.await,
                    None => tokio::join!(answer, self.notify_of_delay(queued.id, conversation, &config)).0,
                }
            }
            (Mailbox::Outbox, _) => Box::pin(self.deliverer.deliver(&mut queued, conversation, &config))
                .await
                .map(|()| Handled::Consumed(EntryChange::default())),
        };
        match outcome {
            Ok(handled) => {
                self.finish(queued.id, &handled).await;
                if mailbox == Mailbox::Urgent {
                    self.workers.nudge(conversation);
                }
                if matches!(handled, Handled::Answered(_, replies) if !replies.is_empty()) {
                    self.wake(Mailbox::Outbox, conversation.clone());
                }
                if !queued.body.attachments.is_empty() {
                    // If this fails, the next pruning does it.
                    _ = self.store.delete_used_inbox_files().await;
                }
            }
            Err(error) => Box::pin(self.fail(&queued, &error, (mailbox, conversation), &config)).await?,
        }
        Ok(Next::Again)
    }

    async fn notify_of_delay(self: &Arc<Self>, id: i64, conversation: &Conversation, config: &Config) {
        let Some(notice) = notices::deduplicated(Notice::Delayed, id, conversation, config) else { return };
        match Box::pin(self.store.notify(id, &notice)).await {
            Ok(()) => self.wake(Mailbox::Outbox, conversation.clone()),
            Err(error) => tracing::warn!("the notice that message {id} is delayed is not stored: {error}"),
        }
    }

    /// Records a failed attempt, and tells whoever should know.
    async fn fail(
        self: &Arc<Self>,
        queued: &QueuedMessage<Content>,
        error: &Error,
        queue @ (mailbox, conversation): (Mailbox, &Conversation),
        config: &Config,
    ) -> Result<()> {
        let (id, cause) = (queued.id, error.to_string());
        let wait = wait_before_retry(error, queued.attempts, &config.limits.queues);
        let notice = match (wait, error.kind) {
            (Some(_), _) => (!queued.has_failed).then_some(Notice::Delayed),
            (None, ErrorKind::TooLarge) => Some(Notice::TooLong),
            (None, ErrorKind::ModelRefused) => Some(Notice::Refused),
            (None, _) => Some(Notice::Failed),
        };
        // Nobody waits for the agent to answer these.
        let notice = notice.filter(|_| {
            queued.body.scheduled_for.is_none() && !queued.body.is_for_person(queued.is_unanswered)
        });
        let was_waiting = self.store_failure((id, &cause), wait, notice, queue, config).await?;
        let texts = [&queued.body.message].into_iter().chain(&queued.body.parts).map(|it| it.text.as_str());
        match wait {
            Some(wait) => {
                let (connection, mailbox) = (&conversation.connection, mailbox.name());
                tracing::warn!(%connection, "{mailbox} {id} is tried again in {wait:.1?}: {}", error.message);
            }
            None if !was_waiting => {}
            None if mailbox == Mailbox::Outbox && queued.key.starts_with(alerts::KEY_PREFIX) => {
                alerts::log_dead(id, queue, &cause);
            }
            None => self.report_dead(id, queue, &cause, texts),
        }
        Ok(())
    }

    async fn fail_unreadable(
        self: &Arc<Self>,
        Unreadable { id, cause }: Unreadable,
        queue: (Mailbox, &Conversation),
        config: &Config,
    ) -> Result<()> {
        if self.store_failure((id, &cause), None, Some(Notice::Failed), queue, config).await? {
            self.report_dead(id, queue, &cause, []);
        }
        Ok(())
    }

    /// Returns false if the message was dropped meanwhile.
    async fn store_failure(
        self: &Arc<Self>,
        (id, cause): (i64, &str),
        wait: Option<Duration>,
        notice: Option<Notice>,
        (mailbox, conversation): (Mailbox, &Conversation),
        config: &Config,
    ) -> Result<bool> {
        // A notice about an undeliverable reply would be undeliverable too.
        let notice = notice.filter(|_| mailbox != Mailbox::Outbox);
        let notice = notice.and_then(|kind| notices::deduplicated(kind, id, conversation, config));
        let next_attempt = wait.map(|wait| SystemTime::now() + wait);
        let was_waiting = self.store.fail(id, cause, next_attempt, notice.as_ref()).await?;
        if notice.is_some() {
            self.wake(Mailbox::Outbox, conversation.clone());
        }
        Ok(was_waiting)
    }

    /// Marks the message as done. Retries while the store fails, as another attempt would send a delivered reply
    /// again.
    async fn finish(&self, id: i64, handled: &Handled) {
        let store = async || match handled {
            Handled::Answered(change, replies) => self.store.finish_with_replies(id, change, replies).await,
            Handled::Consumed(change) => self.store.finish(id, change).await,
        };
        let mut failures = 0;
        while let Err(error) = store().await {
            tracing::error!("message {id} is done, but that is not stored yet: {error}");
            tokio::time::sleep(self.store_retry_delay(&mut failures)).await;
        }
    }

    pub(super) fn store_retry_delay(&self, failures: &mut u32) -> Duration {
        let QueueLimits { retry_min, retry_max, .. } = self.settings.get().limits.queues;
        *failures = failures.saturating_add(1);
        backoff::delay(*failures, retry_min.0, retry_max.0)
    }
}
