//! A plugin's log: its stderr, its `host/log` lines, and what the gateway has to say about it.

use std::{
    collections::VecDeque,
    num::NonZeroU32,
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant, SystemTime},
};

use gateway_protocol::messages::{LogLevel, Object};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::refusals::{Refusal, Refusals};
use crate::base::{
    secrets::{self, HeldSecrets},
    sensitive::SensitiveTexts,
    tally::Tally,
    text::{clip, printable},
};

const LINE_BYTES: usize = 2 << 10;
const KEPT_BYTES: usize = 256 << 10;
const KEPT_LINES: usize = 2000;
/// What one plugin may add to the gateway's own log in a second.
const FORWARDED_BYTES: usize = 32 << 10;
/// What the gateway reads of one plugin's output, in bytes a second and at once. A line costs `LINE_COST` more.
const SHARE: Quota =
    Quota::per_second(NonZeroU32::new(1 << 20).unwrap()).allow_burst(NonZeroU32::new(4 << 20).unwrap());
const LINE_COST: NonZeroU32 = NonZeroU32::new(128).unwrap();
const OVER_SHARE_WAIT: Duration = Duration::from_millis(2);
/// How long to wait for the rest of an incomplete line.
const PARTIAL_LINE_WAIT: Duration = Duration::from_millis(100);
/// How long to hold stderr back. A traceback comes just before its error reply, whose text must be hidden too.
const REPLY_WAIT: Duration = Duration::from_millis(50);

pub struct Log {
    pub plugin: String,
    /// Texts to hide in the plugin's output.
    pub sensitive: SensitiveTexts,
    pub refusals: Refusals,
    pub shares_reached: Tally,
    share: DefaultDirectRateLimiter,
    kept: Mutex<Kept>,
    /// The secrets of each of its processes.
    held: Mutex<Vec<Weak<HeldSecrets>>>,
    /// The first line of its stdout that was no message.
    stray_output: OnceLock<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogLine {
    /// Counts from 1, since the gateway started.
    pub number: u64,
    pub time: String,
    pub level: LogLevel,
    pub text: String,
}

struct Kept {
    lines: VecDeque<LogLine>,
    /// The lines that were dropped since the last one. They have numbers too.
    skipped: u64,
    bytes: usize,
    second: Instant,
    forwarded: usize,
}

impl Log {
    pub fn new(plugin: &str) -> Self {
        let kept =
            Kept { lines: VecDeque::new(), skipped: 0, bytes: 0, second: Instant::now(), forwarded: 0 };
        Self {
            plugin: plugin.into(),
            sensitive: SensitiveTexts::default(),
            refusals: Refusals::default(),
            shares_reached: Tally::default(),
            share: RateLimiter::direct(SHARE),
            kept: Mutex::new(kept),
            held: Mutex::default(),
            stray_output: OnceLock::new(),
        }
    }

    pub fn hide(&self, secrets: &Arc<HeldSecrets>) {
        let mut held = self.held.lock();
        held.retain(|held| held.strong_count() > 0);
        held.push(Arc::downgrade(secrets));
    }

    /// Hides the secrets that are hidden only in this plugin's output.
    pub fn hide_secrets(&self, text: &str) -> String {
        self.held.lock().iter().filter_map(Weak::upgrade).fold(text.into(), |text, held| held.hide(text))
    }

    /// The latest `count` lines after the one with that number, oldest first.
    pub fn lines(&self, count: usize, after: u64) -> Vec<LogLine> {
        // Its number shows the gap, which no later line may come to do.
        if self.kept.lock().skipped > 0 {
            self.keep(LogLevel::Warn, "lines were dropped, as the plugin wrote more than its share".into());
        }
        let lines = &self.kept.lock().lines;
        // A number beyond the last line must be from before a restart.
        let after = if lines.back().is_some_and(|last| last.number < after) { 0 } else { after };
        lines
            .iter()
            .skip(lines.len().saturating_sub(count))
            .filter(|line| line.number > after)
            .cloned()
            .collect()
    }

    /// Records the plugin's output. Beyond a rate limit, lines are kept here but not forwarded to the gateway's log.
    pub fn record(&self, level: LogLevel, text: &str) {
        for line in self.sensitive.hide(&clip(&self.hide_secrets(text), KEPT_BYTES)).lines() {
            let line = printable(&clip(line, LINE_BYTES));
            match self.count_forwarded(line.len()) {
                (_, after) if after <= FORWARDED_BYTES => self.forward(level, &line),
                (before, _) if before <= FORWARDED_BYTES => {
                    self.forward(LogLevel::Warn, "too much output; `gateway plugin logs` has the latest");
                }
                _ => {}
            }
            self.keep(level, line);
        }
    }

    /// For output that cannot be slowed down, as calls share its pipe. Past the plugin's share, it is dropped.
    pub fn record_within_share(&self, level: LogLevel, text: &str) {
        if self.take_share(text) {
            self.record(level, text);
        } else {
            self.kept.lock().skipped += text.lines().count() as u64;
        }
    }

    /// The plugin chose the refusal's host or path, so that is hidden as its other output is.
    pub(super) fn record_refusal(&self, refusal: Refusal) {
        let hide = |text: &str| printable(&self.sensitive.hide(&self.hide_secrets(text)));
        self.record(LogLevel::Warn, &self.refusals.add(refusal, hide).describe());
    }

    /// Records the refusals that one of the plugin's errors tells of.
    pub fn record_refusals_in(&self, text: &str) {
        self.refusals.told_in(text).into_iter().for_each(|refusal| self.record_refusal(refusal));
    }

    /// Records what the arguments of a call that has failed since `mark` tell of refusals.
    pub fn record_refusals_of_call(&self, arguments: &Object, mark: u64) {
        self.refusals
            .told_by_arguments(arguments, mark)
            .into_iter()
            .for_each(|refusal| self.record_refusal(refusal));
    }

    /// Records a line of its stdout that is no message.
    pub fn record_stray_output(&self, line: &str) {
        let warning = format!("stdout is for the protocol: {line}");
        self.record_within_share(LogLevel::Warn, &warning);
        self.stray_output.get_or_init(|| printable(&clip(&self.hide_secrets(&warning), LINE_BYTES)));
    }

    pub fn stray_output(&self) -> Option<&str> {
        self.stray_output.get().map(String::as_str)
    }

    /// Records an event in the plugin's life.
    pub fn report(&self, level: LogLevel, event: impl ToString) {
        let event = printable(&secrets::hidden(event.to_string()));
        self.forward(level, &event);
        self.keep(level, event);
    }

    /// Records `stderr` until it closes, and keeps the end of it in `tail`.
    pub async fn drain(&self, stderr: impl AsyncRead + Unpin, tail: &Mutex<String>) {
        let (mut stderr, mut bytes, mut pending) =
            (BufReader::with_capacity(64 << 10, stderr), Vec::new(), String::new());
        let keep = |text: &str| {
            self.record(LogLevel::Info, text);
            self.record_refusals_in(text);
            let mut tail = tail.lock();
            tail.push_str(&self.sensitive.hide(text));
            let excess = tail.ceil_char_boundary(tail.len().saturating_sub(LINE_BYTES));
            tail.drain(..excess);
        };
        loop {
            let is_caught_up = stderr.buffer().is_empty();
            if !stderr.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
                break;
            }
            if is_caught_up && !self.sensitive.is_empty() {
                tokio::time::sleep(REPLY_WAIT).await;
            }
            let mut piece = (&mut stderr).take(LINE_BYTES as u64);
            _ = tokio::time::timeout(PARTIAL_LINE_WAIT, piece.read_until(b'\n', &mut bytes)).await;
            // A character or a secret may go on in the next piece.
            let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            pending.push_str(&String::from_utf8_lossy(bytes.drain(..bytes.len() - unfinished).as_slice()));
            let text = secrets::hide_settled(&mut pending);
            keep(&text);
            // Its pipe fills meanwhile, which slows the plugin down.
            while !self.take_share(&text) {
                tokio::time::sleep(OVER_SHARE_WAIT).await;
            }
            tokio::task::consume_budget().await;
        }
        keep(&secrets::hide(&(pending + &String::from_utf8_lossy(&bytes))));
    }

    fn take_share(&self, text: &str) -> bool {
        let lines = text.lines().count().clamp(1, KEPT_LINES) as u32;
        let cost =
            LINE_COST.saturating_add((lines - 1) * LINE_COST.get() + text.len().min(KEPT_BYTES) as u32);
        let is_within = matches!(self.share.check_n(cost), Ok(Ok(())));
        if !is_within {
            self.shares_reached.add("log");
        }
        is_within
    }

    /// Returns this second's count of bytes before and after the line.
    fn count_forwarded(&self, bytes: usize) -> (usize, usize) {
        const PREFIX_BYTES: usize = 64;
        let mut kept = self.kept.lock();
        if kept.second.elapsed() >= Duration::from_secs(1) {
            (kept.second, kept.forwarded) = (Instant::now(), 0);
        }
        let before = kept.forwarded;
        kept.forwarded += PREFIX_BYTES + bytes;
        (before, kept.forwarded)
    }

    fn keep(&self, level: LogLevel, text: String) {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut kept = self.kept.lock();
        kept.bytes += text.len();
        let number = kept.lines.back().map_or(0, |last| last.number) + std::mem::take(&mut kept.skipped) + 1;
        kept.lines.push_back(LogLine { number, time, level, text });
        while (kept.bytes > KEPT_BYTES && kept.lines.len() > 1) || kept.lines.len() > KEPT_LINES {
            kept.bytes -= kept.lines.pop_front().map_or(0, |line| line.text.len());
        }
    }

    fn forward(&self, level: LogLevel, text: &str) {
        let plugin = &self.plugin;
        match level {
            LogLevel::Debug => tracing::debug!(%plugin, "{text}"),
            LogLevel::Info => tracing::info!(%plugin, "{text}"),
            LogLevel::Warn => tracing::warn!(%plugin, "{text}"),
            LogLevel::Error => tracing::error!(%plugin, "{text}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_learns_of_dropped_lines_though_no_line_follows_them() {
        let (log, lines) = (Log::new("noisy"), "line\n".repeat(KEPT_LINES));
        let mut written = 0;
        while log.shares_reached.counts().is_empty() {
            log.record_within_share(LogLevel::Debug, &lines);
            written += KEPT_LINES as u64;
        }
        for _ in 0..2 {
            let last = log.lines(1, 0).remove(0);
            assert_eq!((last.number, last.text.starts_with("lines were dropped")), (written + 1, true));
        }
    }
}
