//! Checks and repairs one tool's arguments. Only what is known to be quick runs on the serving thread.

use std::sync::Arc;

use gateway_protocol::messages::Object;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::base::{
    error::{Error, Result},
    schema::{self, Checker, Verdict},
};

pub struct Arguments {
    tool: String,
    schema: Value,
    checker: Checker,
    /// A tool has one thread for its costly checks, so that they hold up no other tool's.
    thread: Arc<Mutex<()>>,
}

impl Arguments {
    pub fn of(tool: &str, schema: &Object) -> Result<Self> {
        let checker = Checker::new(schema).map_err(Error::internal)?;
        Ok(Self { tool: tool.into(), schema: schema.clone().into(), checker, thread: Arc::default() })
    }

    pub async fn repair(self: &Arc<Self>, args: Object) -> Object {
        let has_unknown_names = args.keys().any(|name| self.schema["properties"].get(name).is_none());
        let args = Value::Object(args);
        if !has_unknown_names && self.checker.surely_fits(&args) {
            return object_of(args);
        }
        let repair = move |this: &Self| {
            let mut args = object_of(args);
            if has_unknown_names {
                schema::restore_names(&mut args, &this.schema);
            }
            let args = Value::Object(args);
            let is_unfit = matches!(this.checker.check(&args), Verdict::Unfit(_));
            let mut args = object_of(args);
            if is_unfit {
                schema::repair(&mut args, &this.schema);
            }
            args
        };
        Box::pin(self.off_thread(repair)).await.unwrap_or_default()
    }

    /// The error lists the first few faults, so that the operator or the model can correct the call.
    pub async fn validate(self: &Arc<Self>, args: Object) -> Result<Object> {
        let args = Value::Object(args);
        match self.checker.surely_fits(&args) {
            true => Ok(object_of(args)),
            false => Box::pin(self.off_thread(move |this| this.validate_fully(args))).await?,
        }
    }

    fn validate_fully(&self, args: Value) -> Result<Object> {
        let tool = &self.tool;
        let faults = match self.checker.check(&args) {
            Verdict::Fits => return Ok(object_of(args)),
            Verdict::Unfit(faults) => faults,
            Verdict::TooCostly => {
                let cause = format!("checking the arguments against the schema of `{tool}` takes too long");
                return Err(Error::invalid(format!(
                    "{cause}; send fewer or shorter values, or simplify the schema"
                )));
            }
        };
        let listed = match &faults[..] {
            [] => "finding where would take too long".into(),
            faults => {
                Vec::from_iter(faults.iter().map(|it| format!("args{}: {}", it.path, it.message))).join("; ")
            }
        };
        let argument = faults.first().and_then(|fault| fault.property.as_deref()).unwrap_or_default();
        Err(Error::invalid(format!("the arguments do not fit the schema of `{tool}`: {listed}"))
            .about(format!("args.{argument}")))
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let (this, thread) = (self.clone(), self.thread.clone().lock_owned().await);
        let work = move || {
            let _until_done = thread;
            work(&this)
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)
    }
}

fn object_of(args: Value) -> Object {
    if let Value::Object(args) = args { args } else { Object::new() }
}
