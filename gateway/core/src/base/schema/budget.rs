//! Limits the work of one check.
//!
//! The validator cannot be interrupted. So every subschema gets a keyword of ours, which counts the work and unwinds
//! the stack once the budget is spent. The validator runs such a keyword last, and only if the others hold, so what must
//! come before costly work goes into an `allOf`.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Duration,
};

use gateway_protocol::messages::Object;
use jsonschema::{Keyword, ValidationError};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use super::patterns;

pub const STEP_KEYWORD: &str = "x-gateway-step";
/// For a pattern whose time grows with the square of the text.
pub const MAX_RESCANNED_BYTES: usize = 16 << 10;
/// A fault holds a copy of these, or there is one for each of their entries.
const QUOTED_BY_FAULTS: [&str; 5] = ["const", "dependentRequired", "enum", "not", "required"];
const STEPS_PER_CLOCK_READING: u64 = 16;

#[derive(Clone, Copy)]
pub struct Budget {
    steps: u64,
    /// On this thread's processor clock.
    deadline: Option<Duration>,
    collects_faults: bool,
}

pub struct Step {
    /// What the faults of its subschema may take in memory.
    fault_cost: u64,
    /// It comes before a pattern that [`patterns::rescans`].
    limits_text: bool,
}

struct Spent;

thread_local! {
    static BUDGET: Cell<Budget> = const { Cell::new(Budget { steps: u64::MAX, deadline: None, collects_faults: false }) };
}

impl Budget {
    pub fn of(steps: u64, deadline: Option<Duration>) -> Self {
        Self { steps, deadline, collects_faults: false }
    }

    pub fn for_faults(steps: u64, deadline: Option<Duration>) -> Self {
        Self { steps, deadline, collects_faults: true }
    }

    /// `None` if `work` has spent it.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> Option<T> {
        BUDGET.set(self);
        catch_unwind(AssertUnwindSafe(work)).ok()
    }
}

impl Step {
    pub fn of(subschema: &Object, value: &Value) -> Self {
        let quoted = QUOTED_BY_FAULTS.iter().filter_map(|keyword| subschema.get(*keyword));
        Self { fault_cost: quoted.map(parts_of).sum::<u32>().into(), limits_text: value == "short" }
    }
}

impl<'i> Keyword<'i> for Step {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Ok(())
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let cost = match instance {
            Value::String(text) => text.len() / 64,
            Value::Array(items) => items.len(),
            Value::Object(fields) => fields.len(),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        };
        let budget @ Budget { steps, deadline, collects_faults } = BUDGET.get();
        let left = steps.saturating_sub(1 + cost as u64 + if collects_faults { self.fault_cost } else { 0 });
        let is_too_long =
            self.limits_text && instance.as_str().is_some_and(|text| text.len() > MAX_RESCANNED_BYTES);
        let reads_clock = left / STEPS_PER_CLOCK_READING != steps / STEPS_PER_CLOCK_READING;
        if left == 0
            || is_too_long
            || deadline.is_some_and(|deadline| reads_clock && processor_time() > deadline)
        {
            // Unlike a panic, this prints nothing.
            resume_unwind(Box::new(Spent));
        }
        BUDGET.set(Budget { steps: left, ..budget });
        true
    }
}

pub fn add_steps(subschema: &mut Object) {
    let mut early = Vec::new();
    if subschema.get("pattern").and_then(Value::as_str).is_some_and(patterns::rescans) {
        early.extend([json!({STEP_KEYWORD: "short"}), json!({"pattern": subschema.shift_remove("pattern")})]);
    }
    // Only references can multiply the work, and a branch that fails reaches no later step.
    if subschema.contains_key("$ref") {
        early.push(json!({STEP_KEYWORD: true}));
    }
    if !early.is_empty()
        && let Value::Array(all) = subschema.entry("allOf").or_insert(json!([]))
    {
        all.extend(early);
    }
    subschema.shift_insert(0, STEP_KEYWORD.into(), true.into());
}

pub fn remove_steps(subschema: &mut Object) {
    subschema.shift_remove(STEP_KEYWORD);
    if let Some(Value::Array(all)) = subschema.get_mut("allOf") {
        all.retain(|member| *member != json!({}));
        if all.is_empty() {
            subschema.shift_remove("allOf");
        }
    }
}

pub fn parts_of(value: &Value) -> u32 {
    match value {
        Value::String(text) => 1 + (text.len() / 64) as u32,
        Value::Array(items) => 1 + items.iter().map(parts_of).sum::<u32>(),
        Value::Object(fields) => 1 + fields.values().map(parts_of).sum::<u32>(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}

pub fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
