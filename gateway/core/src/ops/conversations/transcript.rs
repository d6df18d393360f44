//! One conversation in full. As JSON, it is the export of what the gateway holds of its people.

use clap::Args;
use gateway_protocol::messages::{Base64, ChatAttachment};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Participant, find, participants};
use crate::{
    app::Gateway,
    base::{
        config::Money,
        error::{Error, Result},
        text::timestamp,
    },
    engine::{
        identity::workspace_name,
        session::Redactions,
        trace::{Step, TokenCount},
        turn::{CallRecord, TurnRecord, calls_in},
    },
    ops::{
        Operation,
        guards::approvals::{self, ApprovalView},
    },
    store::{
        ConversationId, DeadLetter, Entry, EntryKind, EntryOutcome, MailState, Person, StoredMemory, turn_of,
    },
};

const MAX_DEAD_LETTERS: u32 = 100;
const MAX_FILES: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Transcript {
    pub id: ConversationId,
    pub paused: bool,
    pub people: Vec<PersonView>,
    /// Oldest first.
    pub messages: Vec<EntryView>,
    /// Those that wait for an answer.
    pub approvals: Vec<ApprovalView>,
    pub dead_letters: Vec<DeadLetter>,
    /// Of the turns that are listed.
    pub cost: f64,
}

#[derive(Serialize, Deserialize)]
pub struct PersonView {
    pub sender: String,
    pub name: String,
    /// As plugins know them.
    pub person: String,
    pub memories: Vec<StoredMemory>,
    pub reminders: Vec<String>,
    /// Paths within the home's `workspace` folder.
    pub files: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryView {
    pub id: i64,
    pub time: String,
    pub kind: EntryKind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sender: String,
    /// Of a sender, a schedule or a plugin.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<ChatAttachment>,
    /// What became of a message, or of a reply's delivery.
    #[serde(flatten)]
    pub delivery: Delivery,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnView>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub state: String,
    pub failed_attempts: i64,
    /// Of the latest attempt that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// All the attempts at one message.
#[derive(Default, Serialize, Deserialize)]
pub struct TurnView {
    pub agent: String,
    pub tool_calls: Vec<CallRecord>,
    /// Each hook, policy, approval, model and tool, with its verdict.
    pub steps: Vec<Step>,
    pub failures: Vec<String>,
    pub usage: TokenCount,
    pub cost: f64,
}

#[derive(Args, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Show {
    /// As `gateway conversation list` shows it
    pub id: String,
    /// How many of the latest entries to show [default: all]
    #[arg(short = 'n', long)]
    pub count: Option<u32>,
    /// Only the entries before the one with this id
    #[arg(long, value_name = "ENTRY")]
    pub before: Option<i64>,
    /// With --json, include the bytes of images and PDFs, in base64
    #[arg(long)]
    pub attachments: bool,
}

impl Operation for Show {
    const METHOD: &'static str = "conversation.show";
    type Reply = Transcript;

    async fn run(self, gateway: &Gateway) -> Result<Transcript> {
        let (id, store) = (find(&self.id, gateway).await?, &gateway.store);
        let session = id.session_key();
        let (redactions, last_reset) = (
            Redactions::new(store.taint_and_replacements(&session).await?.1),
            store.last_reset(&session).await?,
        );
        let mut messages = Vec::new();
        for entry in
            store.entries(&session, self.before.unwrap_or(i64::MAX), self.count.unwrap_or(u32::MAX)).await?
        {
            let mut view = view_of(entry, gateway).await?;
            if view.id > last_reset {
                view.restore(&redactions);
            }
            for attachment in view.attachments.iter_mut().filter(|_| self.attachments) {
                attachment.data =
                    store.attachment(&session, &attachment.id).await?.map(|data| Base64(data.into()));
            }
            messages.push(view);
        }
        let mut people = Vec::new();
        for participant in participants(&id, gateway).await? {
            people.push(PersonView::of(participant, gateway).await?);
        }
        let mut approvals = approvals::List {}.run(gateway).await?;
        approvals.retain(|approval| approval.conversation.as_ref() == Some(&id));
        let (paused, dead_letters) = match id.queue() {
            Some(chat) => {
                (store.is_paused(&chat).await?, store.dead_letters(Some(&chat), (0, MAX_DEAD_LETTERS)).await?)
            }
            None => Default::default(),
        };
        let cost = messages.iter().flat_map(|it| &it.turn).fold(0.0, |sum, turn| sum + turn.cost);
        Ok(Transcript { id, paused, people, messages, approvals, dead_letters, cost })
    }
}

async fn view_of(entry: Entry, gateway: &Gateway) -> Result<EntryView> {
    let Entry { id, at, kind, sender, name, mut text, outcome, attempts, mail } = entry;
    let (mut turn, mut attachments) = (None::<TurnView>, Vec::new());
    for mut record in attempts.lines().flat_map(serde_json::from_str::<TurnRecord>) {
        if attachments.is_empty() {
            attachments = std::mem::take(&mut record.attachments);
        }
        turn.get_or_insert_default().add(record);
    }
    // While it waits, the queue has its text, and the history has what its turn has done so far.
    if let Some(waiting) = mail.as_ref().filter(|mail| mail.state != "done") {
        if text.is_empty() {
            text = gateway.store.excerpt(waiting.id).await.text;
        }
        let calls = calls_in(&gateway.store.turn_so_far(&turn_of(waiting.id)).await?);
        if !calls.is_empty() {
            turn.get_or_insert_default().tool_calls = calls;
        }
    }
    Ok(EntryView {
        id,
        time: timestamp(at),
        kind,
        sender,
        name,
        text,
        attachments,
        delivery: Delivery::of(kind, outcome, mail),
        turn,
    })
}

impl EntryView {
    fn restore(&mut self, redactions: &Redactions) {
        let (restorer, calls) =
            (redactions.restorer(), self.turn.iter_mut().flat_map(|turn| &mut turn.tool_calls));
        self.text = restorer.swap(&self.text).into();
        for call in calls {
            restorer.swap_in(&mut call.arguments);
            call.result = restorer.swap(&call.result).into();
        }
    }

    /// Who wrote it, in a word or a name.
    pub fn author(&self) -> String {
        match self.kind {
            EntryKind::Message if self.name.is_empty() => self.sender.clone(),
            EntryKind::Message => format!("{} ({})", self.name, self.sender),
            EntryKind::Scheduled => format!("schedule {}", self.name),
            EntryKind::Plugin => format!("plugin {}", self.name),
            EntryKind::Reply => "agent".into(),
            EntryKind::Operator => "operator".into(),
            EntryKind::Notice | EntryKind::Event | EntryKind::Reset => "gateway".into(),
        }
    }
}

impl Delivery {
    fn of(kind: EntryKind, outcome: Option<EntryOutcome>, mail: Option<MailState>) -> Self {
        let state = match (mail.as_ref().map(|mail| &*mail.state), outcome, kind) {
            (Some("pending"), ..) => "waiting".into(),
            (Some("dead"), ..) => "dead".into(),
            (_, Some(outcome), _) => outcome.to_string(),
            (_, None, EntryKind::Message | EntryKind::Scheduled | EntryKind::Event | EntryKind::Reset) => {
                String::new()
            }
            (_, None, EntryKind::Reply | EntryKind::Operator | EntryKind::Plugin | EntryKind::Notice) => {
                "delivered".into()
            }
        };
        let (failed_attempts, error) =
            mail.filter(|mail| mail.failures > 0).map(|mail| (mail.failures, mail.error)).unwrap_or_default();
        Self { state, failed_attempts, error }
    }
}

impl TurnView {
    fn add(&mut self, TurnRecord { agent, error, tool_calls, steps, usage, cost, .. }: TurnRecord) {
        let start = self.steps.iter().map(|step| step.start_us + step.took_us).max().unwrap_or(0);
        self.steps.extend(steps.into_iter().map(|step| Step { start_us: start + step.start_us, ..step }));
        self.failures.extend(error.filter(|error| !self.failures.contains(error)));
        (self.agent, self.tool_calls) = (agent, tool_calls);
        self.usage.input_tokens += usage.input_tokens;
        self.usage.output_tokens += usage.output_tokens;
        self.usage.cached_tokens += usage.cached_tokens;
        self.cost += Money(cost).amount();
    }
}

impl PersonView {
    async fn of(Participant { sender, name, person }: Participant, gateway: &Gateway) -> Result<Self> {
        let reminders = gateway
            .store
            .reminders_of(&person)
            .await?
            .into_iter()
            .map(|it| format!("{}: {}", timestamp(it.due), it.text));
        let memories = gateway.store.memories_of(&person, None).await?;
        Ok(Self {
            sender,
            name,
            person: person.to_string(),
            memories,
            reminders: reminders.collect(),
            files: files_of(person, gateway).await?,
        })
    }
}

async fn files_of(person: Person, gateway: &Gateway) -> Result<Vec<String>> {
    let (root, config) = (gateway.settings.home().workspaces(), gateway.settings.get());
    let list = move || {
        let entries = config
            .agents
            .keys()
            .flat_map(|agent| WalkDir::new(root.join(workspace_name(agent, &person))).sort_by_file_name())
            .flatten();
        let paths = entries
            .filter(|it| it.file_type().is_file())
            .filter_map(|it| Some(it.path().strip_prefix(&root).ok()?.display().to_string()));
        paths.take(MAX_FILES).collect()
    };
    tokio::task::spawn_blocking(list).await.map_err(Error::internal)
}
