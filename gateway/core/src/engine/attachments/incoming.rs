//! A file that a user has sent, until its turn takes it in.

use std::{fs::File, io::Write, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;
use gateway_protocol::messages::{ChannelFetch, InboundAttachment};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{sync::OwnedSemaphorePermit, task::spawn_blocking};

use crate::{
    base::{
        config::{Home, Limits},
        error::{Error, ErrorKind, IoContext, Result},
        secrets::HeldSecrets,
        text::one_line,
    },
    engine::{attachment_memory, context::Caller, dispatch::ReadyConnection, parts::Engine},
    package::secret_values,
};

const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct IncomingFile {
    pub name: String,
    /// As its sender states it.
    pub media_type: String,
    pub size: Option<u64>,
    pub location: Location,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// The id of a stored inbox file.
    Inbox(String),
    /// What its channel needs to fetch it.
    Channel(Value),
    /// For a client's turn, which is not queued.
    #[serde(skip)]
    Temporary(Arc<File>),
    /// It is past a limit, and was not kept.
    Refused,
}

impl IncomingFile {
    /// Applies the limits to a message's attachments. `hold` is given the bytes of each that has some.
    pub fn all_of(
        attachments: Vec<InboundAttachment>,
        limits: &Limits,
        mut hold: impl FnMut(Bytes) -> Result<Location>,
    ) -> Result<Vec<Self>> {
        let (most, max_bytes) = (limits.agents.attachments.get() as usize, limits.agents.attachment.0 as u64);
        // One past the limit stands for all the rest.
        let files = attachments.into_iter().take(most + 1).enumerate().map(|(position, attachment)| {
            let InboundAttachment { name, media_type, data, source, size } = attachment;
            let size = data.as_ref().map(|data| data.0.len() as u64).or(size);
            let location = match (data, source) {
                _ if position == most || size > Some(max_bytes) => Location::Refused,
                (None, Some(source)) => Location::Channel(source),
                (data, _) => hold(data.unwrap_or_default().0)?,
            };
            Ok(Self {
                name: one_line(&name, MAX_NAME_BYTES),
                media_type: one_line(&media_type, MAX_NAME_BYTES),
                size,
                location,
            })
        });
        files.collect()
    }

    /// Moves a client's attachments out of memory, as their turn may have to wait.
    pub async fn spool(
        attachments: Vec<InboundAttachment>,
        limits: &Limits,
        home: &Home,
    ) -> Result<Vec<Self>> {
        if let Some(position) = attachments.iter().position(|attachment| attachment.data.is_none()) {
            return Err(Error::invalid(format!("`attachments[{position}]` needs `data`, in base64")));
        }
        let (limits, folder) = (limits.clone(), home.run());
        let write = move |data: Bytes| {
            let file =
                tempfile::tempfile_in(&folder).and_then(|mut file| file.write_all(&data).map(|()| file));
            Ok(Location::Temporary(file.cannot("write in", &folder)?.into()))
        };
        match attachments.is_empty() {
            true => Ok(Vec::new()),
            false => spawn_blocking(move || Self::all_of(attachments, &limits, write))
                .await
                .map_err(Error::internal)?,
        }
    }

    pub(super) fn label(&self) -> &str {
        [&*self.name, &*self.media_type].into_iter().find(|text| !text.is_empty()).unwrap_or("a file")
    }

    /// The bytes, with their part of the connection's share of memory. `None` if the file is past a limit.
    pub(super) async fn load(
        &self,
        engine: &Engine,
        caller: &Caller,
    ) -> Result<Option<(Bytes, OwnedSemaphorePermit)>> {
        let connection = caller.identity.principal.conversation().map_or("", |it| &it.connection);
        let max_bytes = engine.settings.get().limits.agents.attachment.0;
        let most = match self.location {
            Location::Channel(_) => max_bytes,
            Location::Inbox(_) | Location::Temporary(_) => self.size.unwrap_or(0) as usize,
            Location::Refused => 0,
        };
        let mut memory = engine.attachment_memory.take(connection, most).await;
        let data = match &self.location {
            Location::Refused => None,
            Location::Inbox(id) => Some(
                engine
                    .store
                    .inbox_file(id)
                    .await?
                    .ok_or_else(|| Error::not_found("its bytes are not in the store"))?
                    .into(),
            ),
            Location::Temporary(file) => {
                let (file, mut data) = (file.clone(), vec![0; most]);
                let read = spawn_blocking(move || file.read_exact_at(&mut data, 0).map(|()| data)).await;
                Some(read.map_err(Error::internal)?.map_err(Error::internal)?.into())
            }
            Location::Channel(source) => fetch(source, connection, max_bytes, engine).await?,
        };
        let data = data.filter(|data: &Bytes| data.len() <= max_bytes);
        attachment_memory::shrink(&mut memory, data.as_ref().map_or(0, Bytes::len));
        Ok(data.map(|data| (data, memory)))
    }
}

async fn fetch(source: &Value, name: &str, max_bytes: usize, engine: &Engine) -> Result<Option<Bytes>> {
    let settings = engine.settings.get();
    let connection = settings
        .connections
        .get(name)
        .ok_or_else(|| Error::not_found(format!("there is no connection `{name}`")))?;
    let ReadyConnection { channel, config } = engine.channels.connection(name, connection).await?;
    let secrets = HeldSecrets::of(secret_values(&channel.spec().config, &config));
    let request =
        ChannelFetch { name: connection.provider.clone(), config, source: source.clone(), max_bytes };
    let fetched = channel.fetch(request).await;
    fetched.map_err(|error| error.hiding(&secrets).within(format!("connection `{name}` could not fetch it")))
}

/// A request may be as large as `limits.upload`, but only its `attached` bytes may take it past `limits.body`.
pub fn check_body(body_bytes: usize, attached: usize, limits: &Limits) -> Result<()> {
    if body_bytes.saturating_sub(attached.div_ceil(3) * 4) <= limits.server.body.0 {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::TooLarge,
        format!("the request's body is over {} (`limits.body`)", limits.server.body),
    ))
}
