use gateway_protocol::{
    Incoming, RpcError,
    messages::{Interception, InterceptorRun},
};

use crate::{
    Call, InterceptorEvent, Plugin, Result, Value,
    handler::{self, Handler},
    session::Session,
};

pub(crate) type Interceptors = Vec<(InterceptorEvent, Handler<Value, Flow>)>;

/// What an interceptor does with an event.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Flow {
    /// Lets it go on as it is.
    Pass,
    /// Lets it go on with this object as its data.
    Replace(Value),
    /// Stops it, for this reason.
    Block(String),
}

impl Plugin {
    /// Adds an interceptor, which sees an event's data and may change or block it.
    ///
    /// Those of one event run in the order added, each seeing the last one's changes. One that
    /// returns an error is logged and skipped; a panic fails the whole call.
    ///
    /// ```
    /// use gateway_plugin_sdk::{Flow, InterceptorEvent, Plugin};
    ///
    /// let plugin = Plugin::new().intercept(InterceptorEvent::ToolExecuteBefore, |data, _| async move {
    ///     Ok(match data["args"]["path"].as_str() {
    ///         Some(path) if path.ends_with(".env") => Flow::Block("That file holds secrets.".into()),
    ///         _ => Flow::Pass,
    ///     })
    /// });
    /// ```
    pub fn intercept<Fut>(
        mut self,
        event: InterceptorEvent,
        handler: impl Fn(Value, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Flow>> + Send + 'static,
    {
        self.interceptors.push((event, handler::boxed(handler)));
        if !self.declared.interceptors.contains(&event) {
            self.declared.interceptors.push(event);
        }
        self
    }
}

pub(crate) async fn run(
    session: &Session,
    request: InterceptorRun,
    incoming: Incoming,
) -> Result<Interception, RpcError> {
    let InterceptorRun { event, data: original, ctx } = request;
    if !session.plugin.declared.interceptors.contains(&event) {
        return Err(RpcError::invalid_params(format!("this plugin does not intercept `{event}`")));
    }
    let call = session.call(incoming, ctx);
    let mut replaced = None;
    for (_, interceptor) in session.plugin.interceptors.iter().filter(|(wanted, _)| *wanted == event) {
        let data = replaced.as_ref().unwrap_or(&original).clone();
        match interceptor(Value::Object(data), call.clone()).await {
            Ok(Flow::Pass) => {}
            Ok(Flow::Replace(Value::Object(data))) => replaced = Some(data),
            Ok(Flow::Replace(_)) => eprintln!("An interceptor of {event} was skipped: its data is no object"),
            Ok(Flow::Block(reason)) => return Ok(Interception { data: None, block: Some(reason) }),
            Err(error) => eprintln!("An interceptor of {event} was skipped: {error}"),
        }
    }
    Ok(Interception { data: replaced.filter(|data| *data != original), block: None })
}
