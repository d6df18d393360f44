//! The built-in tools. Each is a type for its arguments, whose doc comments the model reads.

mod files;

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use gateway_protocol::messages::{Object, ToolResult, ToolSpec};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    dispatch::{Caller, Tool},
    error::{Code, Error, Result},
    store::Store,
    text::read_located,
};

pub fn all(store: &Store) -> Vec<Arc<dyn Tool>> {
    vec![offer::<files::ReadFile>(store), offer::<files::WriteFile>(store), offer::<files::ListDir>(store)]
}

trait Arguments: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &'static str;

    fn run(self, caller: &Caller, store: &Store) -> impl Future<Output = Result<String>> + Send;
}

struct Builtin<A> {
    spec: ToolSpec,
    store: Store,
    arguments: PhantomData<A>,
}

fn offer<A: Arguments>(store: &Store) -> Arc<dyn Tool> {
    let mut input_schema = schemars::schema_for!(A).as_object().cloned().unwrap_or_default();
    let description = input_schema.get("description").and_then(Value::as_str).unwrap_or_default().into();
    input_schema.retain(|key, _| !["$schema", "title", "description"].contains(&key.as_str()));
    let spec = ToolSpec { name: A::NAME.into(), description, input_schema };
    Arc::new(Builtin::<A> { spec, store: store.clone(), arguments: PhantomData })
}

#[async_trait]
impl<A: Arguments> Tool for Builtin<A> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn system_prompt(&self) -> Option<&str> {
        None
    }

    async fn run(&self, args: Object, caller: &Caller) -> Result<ToolResult> {
        let arguments: A = read_located(args).map_err(Error::invalid)?;
        match arguments.run(caller, &self.store).await {
            Ok(text) => Ok(ToolResult::text(text)),
            // The tool ran and failed, as a plugin's would.
            Err(Error { code: Code::InvalidArgs | Code::NotFound | Code::TooLarge, message, .. }) => {
                Ok(ToolResult::error(message))
            }
            Err(error) => Err(error),
        }
    }
}
