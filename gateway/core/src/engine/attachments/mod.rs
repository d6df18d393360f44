//! Turns the files that a user sends into what a model can take: an image or a PDF beside the text, a transcript, or a
//! file in the workspace.
//!
//! Start with [`Intake`], below. `incoming.rs` finds a file's bytes, and `kind.rs` tells what they are. What a model is
//! shown of the stored ones is decided in `dispatch/model/media.rs`.

mod incoming;
mod kind;
mod photo;
mod transcription;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use gateway_protocol::messages::{Audio, Base64, ChatAttachment, Stage, ToolResult};

pub use self::incoming::{IncomingFile, Location, check_body};
use self::kind::FileKind;
use super::{context::Caller, parts::Engine};
use crate::base::{
    config::Notice,
    error::{Error, ErrorKind, Result, Retry},
};

/// Takes in the files of one message.
pub struct Intake<'a> {
    pub engine: &'a Engine,
    pub caller: &'a Caller,
    /// Whether a failure that may pass fails the turn. Otherwise the file is given up, and the rest is answered.
    pub may_wait: bool,
}

#[derive(Default)]
pub struct Admitted {
    /// A line or a transcript for each file. It is the user's text, and has passed no guard yet.
    pub text: String,
    pub attachments: Vec<ChatAttachment>,
    /// Kept for the operator alone, as no hook can read them.
    pub withheld: Vec<ChatAttachment>,
    /// What the user must be told of the files that could not be used.
    pub notices: Vec<Notice>,
    pub has_usable: bool,
}

/// What became of one file.
struct Outcome {
    note: String,
    attachment: Option<ChatAttachment>,
    notice: Option<Notice>,
}

impl Outcome {
    fn note(note: String) -> Self {
        Self { note, attachment: None, notice: None }
    }

    fn unused(notice: Notice, file: &IncomingFile, why: &str) -> Self {
        Self {
            notice: Some(notice),
            ..Self::note(format!("[Attached: {}. It could not be used, as {why}.]", file.label()))
        }
    }
}

impl Intake<'_> {
    pub async fn admit(&self, files: &[IncomingFile]) -> Result<Admitted> {
        let (mut admitted, is_withheld) =
            (Admitted::default(), self.engine.providers.tables().hooks.withhold_attachments(self.caller));
        for file in files {
            let Outcome { note, attachment, notice } = match self.take(file, is_withheld).await {
                Ok(outcome) => outcome,
                Err(error) => self.give_up(error, Notice::FileUnusable, file)?,
            };
            admitted.text.extend(["\n", &note]);
            if is_withheld { &mut admitted.withheld } else { &mut admitted.attachments }.extend(attachment);
            admitted.has_usable |= notice.is_none();
            admitted.notices.extend(notice.filter(|notice| !admitted.notices.contains(notice)));
        }
        Ok(admitted)
    }

    /// Keeps the images of a tool's result, which has passed the exit. One that cannot be used is left out.
    pub async fn images_in(&self, result: &ToolResult) -> Vec<ChatAttachment> {
        let (limits, mut kept) = (&self.engine.settings.get().limits.agents, Vec::new());
        let payloads = result.content.iter().flatten().filter_map(|block| match block["type"].as_str()? {
            "image" => block["data"].as_str(),
            _ => block["resource"]["blob"].as_str().filter(|_| is_image_type(&block["resource"]["mimeType"])),
        });
        for payload in Vec::from_iter(payloads.take(limits.attachments.get() as usize)) {
            let data = BASE64_STANDARD.decode(payload).ok().filter(|data| data.len() <= limits.attachment.0);
            let Some(image) = for_model(data.unwrap_or_default().into()).await else { continue };
            kept.extend(
                self.keep(image)
                    .await
                    .inspect_err(|error| tracing::warn!("a tool's image is left out: {error}")),
            );
        }
        kept
    }

    async fn take(&self, file: &IncomingFile, is_withheld: bool) -> Result<Outcome> {
        let Self { engine, caller, .. } = *self;
        let Some((data, _memory)) = file.load(engine, caller).await? else {
            return Ok(Outcome::unused(Notice::FileTooLarge, file, "it is too large, or one too many"));
        };
        let label = file.label();
        match FileKind::of(&data, &file.media_type) {
            FileKind::Empty => Ok(Outcome::unused(Notice::FileUnusable, file, "it is empty")),
            FileKind::Image(_) | FileKind::Pdf if is_withheld => {
                let attachment = match for_model(data).await {
                    Some(attachment) => Some(self.keep(attachment).await?),
                    None => None,
                };
                Ok(Outcome {
                    attachment,
                    ..Outcome::note(format!("[Attached: {label}. You may not see it, so ask what it shows.]"))
                })
            }
            FileKind::Image(_) | FileKind::Pdf => match for_model(data).await {
                Some(shown) => Ok(Outcome {
                    attachment: Some(self.keep(shown).await?),
                    ..Outcome::note(format!("[Attached: {label}]"))
                }),
                None => Ok(Outcome::unused(Notice::FileTooLarge, file, "it is too large")),
            },
            FileKind::Audio(media_type) => {
                match transcription::transcribe(Audio { media_type, data: Base64(data) }, engine, caller)
                    .await
                {
                    Ok(Some(text)) if !text.trim().is_empty() => {
                        Ok(Outcome::note(format!("[Voice note] {}", text.trim())))
                    }
                    Ok(_) => Ok(Outcome::unused(Notice::Voice, file, "no words could be made out")),
                    Err(error) => self.give_up(error, Notice::Voice, file),
                }
            }
            FileKind::Unviewable => {
                Ok(Outcome { notice: Some(Notice::FileUnusable), ..self.save(file, data).await? })
            }
            FileKind::Other => self.save(file, data).await,
        }
    }

    async fn keep(&self, mut attachment: ChatAttachment) -> Result<ChatAttachment> {
        let session = self
            .caller
            .scope
            .session
            .as_ref()
            .ok_or_else(|| Error::internal("an attachment needs a session"))?;
        let (data, person) = (attachment.data.take().unwrap_or_default(), &self.caller.identity.person);
        Ok(ChatAttachment {
            id: self.engine.store.keep_attachment(&session.key, person, &data.0).await?,
            ..attachment
        })
    }

    /// The model reads a file through a tool, so a hook that is only for a user's text would never see it.
    async fn save(&self, file: &IncomingFile, data: Bytes) -> Result<Outcome> {
        let Self { engine, caller, .. } = *self;
        let hooks = &engine.providers.tables().hooks;
        let sees_results = |hook| hooks.at(Stage::ToolResult, caller).any(|other| other == hook);
        if hooks.withhold_attachments(caller) && !hooks.at(Stage::Inbound, caller).all(sees_results) {
            return Ok(Outcome::unused(Notice::FileUnusable, file, "you may not read files"));
        }
        let path = engine.workspace(caller)?.save_attachment(&file.name, data).await?;
        Ok(Outcome::note(format!("[Attached: a file, which is in your workspace as {path}]")))
    }

    fn give_up(&self, error: Error, notice: Notice, file: &IncomingFile) -> Result<Outcome> {
        if error.kind == ErrorKind::StoreUnavailable || (self.may_wait && error.retry != Retry::Never) {
            return Err(error);
        }
        let agent = self.caller.identity.agent_name().unwrap_or_default();
        let cause = self.caller.with_unscreened(|| file.name.clone()).scope.mask_for_log(error.to_string());
        tracing::warn!(%agent, "an attachment was given up: {cause}");
        self.engine.alerts.raise(
            format!("attachments of {agent}"),
            format!("Agent `{agent}` could not use an attachment: {cause}"),
        );
        Ok(Outcome::unused(notice, file, "it could not be opened"))
    }
}

/// An image or a PDF in a form that every provider takes. `None` for anything else, and for an image that is too large.
pub async fn for_model(data: Bytes) -> Option<ChatAttachment> {
    let (media_type, data) = match FileKind::of(&data, "") {
        FileKind::Image(media_type) => photo::shrink(media_type, data).await?,
        FileKind::Pdf => ("application/pdf", data),
        FileKind::Empty | FileKind::Audio(_) | FileKind::Unviewable | FileKind::Other => return None,
    };
    Some(ChatAttachment {
        id: String::new(),
        media_type: media_type.into(),
        size: data.len(),
        data: Some(Base64(data)),
    })
}

fn is_image_type(media_type: &serde_json::Value) -> bool {
    media_type.as_str().is_some_and(|it| it.starts_with("image/"))
}
