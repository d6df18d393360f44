//! Puts a question to one process, in the dialect that it speaks.

use gateway_protocol::{
    CallError, Extras, Request,
    messages::{Ping, Shutdown, ToolCall, ToolResult},
};

use super::process::Link;

pub trait Ask: Sync {
    const METHOD: &'static str;
    /// Whether any of the plugin's workers may answer, and not only its first process.
    const IS_SHARED: bool = false;
    type Reply;

    fn ask(&self, link: &Link, extras: Extras)
    -> impl Future<Output = Result<Self::Reply, CallError>> + Send;
}

impl<R: Request> Ask for R {
    const METHOD: &'static str = R::METHOD;
    type Reply = R::Reply;

    fn ask(&self, link: &Link, extras: Extras) -> impl Future<Output = Result<R::Reply, CallError>> + Send {
        link.peer.request_with(self, extras)
    }
}

/// The one question that an MCP server is asked too.
pub struct RunTool(pub ToolCall);

impl Ask for RunTool {
    const METHOD: &'static str = <ToolCall as Request>::METHOD;
    const IS_SHARED: bool = true;
    type Reply = ToolResult;

    async fn ask(&self, link: &Link, extras: Extras) -> Result<ToolResult, CallError> {
        match &link.mcp {
            Some(session) => session.call_tool(&link.peer, &self.0, extras).await,
            None => link.peer.request_with(&self.0, extras).await,
        }
    }
}

impl Link {
    /// Returns at any answer, an error too.
    pub(super) async fn ping(&self) {
        match &self.mcp {
            Some(session) => _ = session.ping(&self.peer).await,
            None => _ = self.peer.request(&Ping {}).await,
        }
    }

    /// An MCP server is told only by the end of its input.
    pub(super) async fn announce_shutdown(&self) {
        if self.mcp.is_none() {
            _ = self.peer.request(&Shutdown {}).await;
        }
    }
}
