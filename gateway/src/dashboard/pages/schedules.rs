//! The schedules, and when each runs next.

use askama::Template;
use gateway_core::{
    base::error::{Error, Result},
    ops::{
        agents,
        channels::schedules::{self, ScheduleView},
    },
    store::NO_CONNECTION,
};

use crate::dashboard::{
    page::{Content, Next, Page, no_such_action},
    parts::{Choice, Field, Form},
    visit::{Pairs, Visit, page_of},
};

#[derive(Template)]
#[template(path = "pages/schedules.html")]
pub struct Schedules {
    /// Each with the address of its conversation.
    schedules: Vec<(ScheduleView, Option<String>, [Form; 2])>,
    add: Form,
}

impl Page for Schedules {
    const SECTION: &'static str = "/schedules";

    async fn show(visit: &Visit) -> Result<Content> {
        let with_forms = |it: ScheduleView| {
            let conversation = it.conversation.as_ref().map(|id| page_of("conversations", id.to_string()));
            let forms = [
                visit.form("run", &it.name, "Run now").with([Field::hidden("key", [uuid::Uuid::new_v4()])]),
                visit.form("remove", &it.name, "Remove").dangerous(),
            ];
            (it, conversation, forms)
        };
        let (agents, config) = (visit.read(agents::List {}).await?, visit.gateway.settings.get());
        let or_else = |label: &str, names: Vec<&String>| {
            Vec::from_iter([Choice::new("", label)].into_iter().chain(names.into_iter().map(Choice::from)))
        };
        let mut connections = or_else("As it is, or none if it is new", config.connections.keys().collect());
        connections.push(Choice::new(NO_CONNECTION, "None"));
        let add = visit.form("add", "", "Save schedule").primary().with([
            Field::line("name", "Name")
                .hint("For an existing one, fill in only what changes.")
                .required(true),
            Field::line("every", "Every").hint("Such as `30m`. Give one of these three."),
            Field::line("cron", "Cron pattern").hint("Such as `30 8 * * MON-FRI`"),
            Field::line("at", "Once, at").hint("Such as `2027-03-01T09:00`"),
            Field::line("timezone", "Time zone")
                .hint("Such as `Europe/Berlin`. Leave it empty for the agent's."),
            Field::line("agent", "Agent").select(or_else(
                "As it is, or the connection's if it is new",
                agents.iter().map(|it| &it.name).collect(),
            )),
            Field::line("text", "What the agent is sent").area(),
            Field::line("connection", "Answer on").select(connections),
            Field::line("to", "Chat").hint("The conversation on that connection"),
        ]);
        Content::new(
            "Schedules",
            Self {
                schedules: visit.read(schedules::List {}).await?.into_iter().map(with_forms).collect(),
                add,
            },
        )
    }

    async fn act(visit: &Visit, submitted: &Pairs) -> Result<Next> {
        Ok(Next::Back(match submitted.action() {
            ("run", name) => visit.perform(schedules::Run { name, key: submitted.given("key") }).await?,
            ("remove", name) => visit.perform(schedules::Remove { name }).await?,
            ("add", _) => {
                let name = submitted
                    .given("name")
                    .ok_or_else(|| Error::invalid("A schedule needs a name.").about("name"))?;
                let [every, cron, at, timezone, agent, text, connection, to] =
                    ["every", "cron", "at", "timezone", "agent", "text", "connection", "to"]
                        .map(|key| submitted.given(key));
                let connection =
                    connection.map(|name| if name == NO_CONNECTION { String::new() } else { name });
                visit
                    .perform(schedules::Add { name, every, cron, at, timezone, agent, text, connection, to })
                    .await?
            }
            _ => return Err(no_such_action()),
        }))
    }
}
