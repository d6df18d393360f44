//! Routes each MCP message to its method's handler.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use futures_util::future::join_all;
use rmcp::model::{
    DiscoverResult, ErrorCode, ErrorData, Implementation, InitializeResult, ProtocolVersion,
    ServerCapabilities,
};
use serde_json::{Value, json, value::RawValue};

use super::{
    Answer, McpCaller, McpServer,
    changes::LISTS,
    headers::{self, VERSIONS},
    message::{self, Generation, Message, Params},
};
use crate::{
    app::CallerNames,
    base::{
        error::{ErrorKind, Result},
        text::clip,
    },
    engine::context::Caller,
};

const MAX_BATCH: usize = 256;

/// A request that is well formed.
pub struct ValidRequest<'a> {
    pub id: &'a RawValue,
    pub params: Params,
    pub generation: Generation,
    pub caller: Caller,
    pub headers: Option<&'a HeaderMap>,
    pub client: &'a McpCaller,
}

impl McpServer {
    pub(super) async fn answer_one(
        self: &Arc<Self>,
        body: &[u8],
        client: &McpCaller,
        headers: Option<&HeaderMap>,
    ) -> Answer {
        let (id, method, params) = match Message::parse(body) {
            Ok(Message::Request { id, method, params }) => (id, method, params),
            // Over stdio, an older client is notified of changes without subscribing.
            Ok(Message::Notification(method))
                if method == "notifications/initialized" && headers.is_none() =>
            {
                return Answer::Stream(self.list_changes(client.agent.clone(), LISTS.into(), json!({})));
            }
            Ok(Message::Notification(_)) => return Answer::Nothing,
            Ok(Message::Response { id, result }) => {
                Box::pin(self.take_response(id, result, client)).await;
                return Answer::Nothing;
            }
            Err(refusal) => return refusal,
        };
        let params = match Params::read(params).await {
            Ok(params) => params,
            Err(fault) => return Answer::Whole(StatusCode::OK, message::error(Some(id), &fault)),
        };
        let generation = match headers::generation_of(&method, &params, headers) {
            Ok(generation) => generation,
            Err(fault) => return message::refusal(Some(id), fault),
        };
        let answer = match self.caller_of(client).await {
            Ok(caller) => {
                let request = ValidRequest { id, params, generation, caller, headers, client };
                match method == "tools/call" {
                    true => self.call_tool(request).await,
                    false => Box::pin(self.serve(&method, request)).await,
                }
            }
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::InvalidArgs) => {
                Err(ErrorData::invalid_request(error.message, None))
            }
            Err(error) => Err(ErrorData::internal_error(error.message, None)),
        };
        answer.unwrap_or_else(|fault| {
            let status = match fault.code {
                ErrorCode::METHOD_NOT_FOUND if generation == Generation::Stateless => StatusCode::NOT_FOUND,
                ErrorCode::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            Answer::Whole(status, message::error(Some(id), &fault))
        })
    }

    pub(super) fn caller_of<'a>(
        &'a self,
        client: &'a McpCaller,
    ) -> impl Future<Output = Result<Caller>> + 'a {
        let named =
            CallerNames { agent: client.agent.as_deref(), user: client.user.as_deref(), session: None };
        self.gateway.mcp_caller(&client.bearer, named, client.process.as_deref())
    }

    /// Only version 2025-03-26 has batches. A request with no version is assumed to use it.
    pub(super) async fn answer_batch(
        self: &Arc<Self>,
        body: &[u8],
        client: &McpCaller,
        headers: Option<&HeaderMap>,
    ) -> Answer {
        let batch: Vec<&RawValue> = match serde_json::from_slice(body) {
            Ok(batch) => batch,
            Err(fault) => return message::unreadable(fault),
        };
        let has_batches =
            headers::version_in(headers).is_none_or(|it| it == ProtocolVersion::V_2025_03_26.as_str());
        if !has_batches || !(1..=MAX_BATCH).contains(&batch.len()) {
            let rule =
                format!("a batch has 1 to {MAX_BATCH} messages, and only version 2025-03-26 has batches");
            return message::refusal(None, ErrorData::invalid_request(rule, None));
        }
        if let Err(excess) = batch.iter().skip(1).try_for_each(|_| client.bearer.check_rate_limit()) {
            let excess = ErrorData::invalid_request(excess.message, None);
            return Answer::Whole(StatusCode::TOO_MANY_REQUESTS, message::error(None, &excess));
        }
        // With empty headers, no answer is streamed and every message is treated as the older generation.
        let no_headers = HeaderMap::new();
        let answers =
            join_all(batch.iter().map(|it| self.answer_one(it.get().as_bytes(), client, Some(&no_headers))));
        let answers = Vec::from_iter(answers.await.into_iter().filter_map(|answer| match answer {
            Answer::Whole(_, message) | Answer::NewSession(message) => Some(message),
            Answer::Nothing | Answer::Stream(_) => None,
        }));
        if answers.is_empty() {
            Answer::Nothing
        } else {
            Answer::Whole(StatusCode::OK, format!("[{}]", answers.join(",")))
        }
    }

    async fn serve(self: &Arc<Self>, method: &str, request: ValidRequest<'_>) -> Result<Answer, ErrorData> {
        let gateway = Implementation::new("gateway", env!("CARGO_PKG_VERSION"));
        let result = match (method, request.generation) {
            ("initialize", Generation::Handshaking) => {
                let missing = || ErrorData::invalid_params("`params` needs a `protocolVersion`", None);
                let wanted = request.params.protocol_version.ok_or_else(missing)?;
                let mut result = InitializeResult::new(capabilities(request.headers.is_none()));
                let is_supported =
                    wanted.has_initialize() && ProtocolVersion::KNOWN_VERSIONS.contains(&wanted);
                result.protocol_version =
                    if is_supported { wanted } else { ProtocolVersion::LATEST_WITH_INITIALIZE };
                result.server_info = gateway;
                if message::takes_forms(request.params.capabilities.as_deref()) {
                    return Ok(Answer::NewSession(message::result(request.id, result)));
                }
                json!(result)
            }
            ("ping", Generation::Handshaking) => json!({}),
            ("server/discover", _) => {
                json!(DiscoverResult::new(VERSIONS.into(), capabilities(true)).with_server_info(gateway))
            }
            ("subscriptions/listen", Generation::Stateless) => return self.listen(request),
            ("tools/list", _) => request.page("tools", self.list_tools(&request).await?)?,
            ("resources/list", _) => {
                request.page("resources", self.list_resources(&request.caller).await?.listed())?
            }
            ("resources/templates/list", _) => {
                request.page("resourceTemplates", self.list_resources(&request.caller).await?.templates())?
            }
            ("prompts/list", _) => request.page("prompts", self.list_prompts(&request.caller).await?)?,
            ("resources/read", _) => return self.read_resource(request).await,
            ("prompts/get", _) => return self.get_prompt(request).await,
            _ => {
                let message = format!(
                    "there is no method `{}`; the gateway offers tools, resources and prompts",
                    clip(method, 100)
                );
                return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None));
            }
        };
        Ok(Answer::Whole(StatusCode::OK, message::result(request.id, result)))
    }
}

impl ValidRequest<'_> {
    /// The result of a method that lists.
    fn page(&self, field: &str, entries: Vec<Value>) -> Result<Value, ErrorData> {
        if self.params.cursor.is_some() {
            return Err(ErrorData::invalid_params("the list has one page, so no cursor is valid", None));
        }
        Ok(self.generation.uncached(json!({field: entries})))
    }
}

/// An older client over HTTP could be notified of changes only within an MCP session, and the gateway keeps none.
fn capabilities(notifies_changes: bool) -> ServerCapabilities {
    let offer = json!({"listChanged": notifies_changes});
    serde_json::from_value(json!({"tools": offer, "resources": offer, "prompts": offer}))
        .expect("those are capabilities")
}
