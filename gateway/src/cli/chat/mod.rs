//! `gateway chat`: a conversation on the terminal, in which the operator is asked for approvals.

mod keyboard;

use std::io::{Write, stdout};

use clap::Args;
use futures_util::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use self::keyboard::{Keyboard, Typed};
use super::client::Client;
use crate::{
    admin::{Message, News, agents},
    agent::Command,
    error::{Code, Error, Result},
    text::printable,
};

#[derive(Args)]
pub struct Chat {
    /// By default, the default agent
    agent: Option<String>,
    /// Go on with this session, or begin it
    #[arg(long)]
    session: Option<String>,
}

struct Talk<'a> {
    client: &'a Client,
    agent: String,
    session: String,
    /// The turn under way, and the commands about it.
    turns: SelectAll<BoxStream<'static, News>>,
    /// The ids of the approvals that the turn has asked for, oldest first.
    asked: Vec<String>,
    is_mid_line: bool,
    has_failed: bool,
}

impl Chat {
    /// Returns whether every turn was answered.
    pub async fn run(self, client: &Client) -> Result<bool> {
        let agent = client.perform(agents::Find { name: self.agent }).await?;
        let session = self.session.unwrap_or_else(|| Uuid::new_v4().to_string());
        let mut keyboard = Keyboard::start()?;
        if keyboard.is_terminal {
            println!("Talking to {agent}. /new starts afresh, Ctrl-C stops a turn, and Ctrl-D leaves.");
        }
        let mut interrupts = signal(SignalKind::interrupt()).map_err(Error::internal)?;
        let (turns, asked) = (SelectAll::new(), Vec::new());
        let mut talk = Talk { client, agent, session, turns, asked, is_mid_line: false, has_failed: false };
        // What was typed too early for it.
        let mut ahead = None;
        loop {
            if let Some(typed) = ahead.take_if(|typed| talk.is_ready_for(typed)) {
                match typed {
                    Typed::Line(line) => talk.send(&line),
                    Typed::Interrupt if talk.turns.is_empty() => {}
                    Typed::End if talk.turns.is_empty() => {
                        return Ok(keyboard.is_terminal || !talk.has_failed);
                    }
                    Typed::Interrupt => talk.send("/stop"),
                    Typed::End => talk.send("/deny"),
                }
                continue;
            }
            let is_awaited = talk.awaits_input();
            tokio::select! {
                news = talk.turns.next(), if !talk.turns.is_empty() => talk.show(news),
                typed = keyboard.next(is_awaited), if ahead.is_none() => ahead = Some(typed),
                _ = interrupts.recv() => match keyboard.is_terminal {
                    true => talk.send("/stop"),
                    false => return Ok(false),
                },
            }
        }
    }
}

impl Talk<'_> {
    fn awaits_input(&self) -> bool {
        self.turns.is_empty() || (self.turns.len() == 1 && !self.asked.is_empty())
    }

    fn is_ready_for(&self, typed: &Typed) -> bool {
        match typed {
            Typed::Line(line) => self.awaits_input() || Command::parse(line).is_some_and(Command::cuts_in),
            Typed::Interrupt => true,
            Typed::End => self.awaits_input(),
        }
    }

    fn send(&mut self, line: &str) {
        let text = match (self.asked.first(), line.trim().to_lowercase().as_str()) {
            (_, "") => return,
            (Some(id), "y" | "yes" | "/approve") => format!("/approve {id}"),
            (Some(id), "a" | "always" | "/approve always") => format!("/approve {id} always"),
            (Some(id), "n" | "no" | "/deny") => format!("/deny {id}"),
            (Some(_), _) if !Command::parse(line).is_some_and(Command::is_urgent) => {
                return println!("Answer yes, no or always first, or /stop.");
            }
            _ => line.into(),
        };
        self.asked.retain(|id| !text.contains(id.as_str()) && text != "/stop");
        let (agent, session) = (self.agent.clone(), Some(self.session.clone()));
        self.turns.push(self.client.follow(Message { agent, text, session, ..Message::default() }));
    }

    fn show(&mut self, news: Option<News>) {
        match news {
            Some(News::Delta(text)) => {
                self.is_mid_line = !text.ends_with('\n');
                _ = write!(stdout(), "{}", printable(&text)).and_then(|()| stdout().flush());
            }
            Some(News::Approval { id, text }) => {
                self.end_line();
                _ = writeln!(stdout(), "{} (or yes, always, no)", printable(&text));
                self.asked.push(id);
            }
            Some(News::End(outcome)) => {
                self.end_line();
                if let Some(error) = outcome.err().filter(|error| error.code != Code::Stopped) {
                    eprintln!("error: {}", printable(&error.to_string()));
                    self.has_failed = true;
                }
            }
            None => self.asked.clear(),
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            _ = writeln!(stdout());
        }
    }
}
