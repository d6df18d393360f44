//! Checks a value against a schema within a budget, whatever the schema.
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
use jsonschema::{Draft, Keyword, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use super::patterns;
use crate::base::text::clip;

const STEP_KEYWORD: &str = "x-gateway-step";
/// A step takes well under a microsecond.
const QUICK_STEPS: u64 = 2000;
/// Bytes of text, times the size of a pattern. At worst each takes about ten nanoseconds.
const QUICK_MATCHING: usize = 200_000;
/// For a pattern whose time grows with the square of the text.
const MAX_RESCANNED_BYTES: usize = 16 << 10;
/// A fault holds a copy of these, or there is one for each of their entries.
const QUOTED_BY_FAULTS: [&str; 5] = ["const", "dependentRequired", "enum", "not", "required"];
/// Each step may find a fault, which takes memory.
const FAULT_STEPS: u64 = 20_000;
/// The processor time for a whole check, and for each part of the value on top.
const BASE_TIME: Duration = Duration::from_secs(1);
const TIME_PER_PART: Duration = Duration::from_micros(2);
const STEPS_PER_CLOCK_READING: u64 = 16;
const MAX_BACKTRACKS: usize = 100_000;
const MAX_FAULTS: usize = 5;
/// How much of each list is searched for faults, if the whole has too many.
const PREVIEW_ITEMS: usize = 50;

pub struct Checker {
    validator: Validator,
    /// The largest [`patterns::size_of`] its patterns. `None` if one of them may backtrack.
    pattern_size: Option<usize>,
    has_unions: bool,
}

pub enum Verdict {
    Fits,
    /// The first few faults. There are none if they could not be found within the budget.
    Unfit(Vec<Fault>),
    TooCostly,
}

pub struct Fault {
    /// A JSON Pointer.
    pub path: String,
    pub message: String,
    /// The top-level property that it is about.
    pub property: Option<String>,
}

#[derive(Clone, Copy)]
struct Budget {
    steps: u64,
    /// On this thread's processor clock.
    deadline: Option<Duration>,
    collects_faults: bool,
}

struct Step {
    /// What the faults of its subschema may take in memory.
    fault_cost: u64,
    /// It comes before a pattern that [`patterns::rescans`].
    limits_text: bool,
}

struct Spent;

thread_local! {
    static BUDGET: Cell<Budget> = const { Cell::new(Budget { steps: u64::MAX, deadline: None, collects_faults: false }) };
}

impl Checker {
    /// Takes a normalised schema. `format` is not validated.
    pub fn new(schema: &Object) -> Result<Self, String> {
        let (mut schema, mut pattern_size, mut has_unions) = (Value::Object(schema.clone()), Some(0), false);
        for_each_subschema(&mut schema, &mut |subschema| {
            let names = subschema
                .get("patternProperties")
                .and_then(Value::as_object)
                .into_iter()
                .flat_map(Object::keys);
            for pattern in names.map(String::as_str).chain(subschema.get("pattern").and_then(Value::as_str)) {
                pattern_size =
                    pattern_size.and_then(|size: usize| Some(size.max(patterns::size_of(pattern)?)));
            }
            has_unions |= subschema.contains_key("anyOf") || subschema.contains_key("oneOf");
            add_steps(subschema);
        });
        let options = jsonschema::options()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(false)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
            .with_keyword(STEP_KEYWORD, |subschema, value, _| Ok(Box::new(Step::of(subschema, value))));
        Ok(Self {
            validator: options.build(&schema).map_err(|fault| fault.to_string())?,
            pattern_size,
            has_unions,
        })
    }

    /// True if it is quick to tell that the value fits. Otherwise, ask [`Checker::check`].
    pub fn surely_fits(&self, value: &Value) -> bool {
        let mut room = (QUICK_STEPS as usize, QUICK_MATCHING);
        self.pattern_size.is_some_and(|size| fits_in(value, size.max(1), &mut room).is_some())
            && within(Budget::of(QUICK_STEPS, None), || self.validator.is_valid(value)) == Some(true)
    }

    /// It may take seconds, so call it off the serving thread.
    pub fn check(&self, value: &Value) -> Verdict {
        let deadline = Some(processor_time() + BASE_TIME + TIME_PER_PART * parts_of(value));
        match within(Budget::of(u64::MAX, deadline), || self.validator.is_valid(value)) {
            Some(true) => return Verdict::Fits,
            None => return Verdict::TooCostly,
            Some(false) => {}
        }
        let faults_of = |value: &Value, is_whole: bool| {
            let find = || {
                // What is said of a list as a whole may be untrue of one that has been cut.
                let is_true = |fault: &ValidationError| {
                    is_whole
                        || !fault.instance().is_array()
                        || matches!(fault.kind(), ValidationErrorKind::Type { .. })
                };
                let faults = self.validator.iter_errors(value).filter(|fault| is_true(most_telling(fault)));
                Vec::from_iter(faults.take(MAX_FAULTS).map(|fault| Fault::of(&fault)))
            };
            within(Budget::for_faults(FAULT_STEPS, deadline), find).filter(|faults| !faults.is_empty())
        };
        // The first fault of a union holds every fault of every branch.
        let steps = if self.has_unions { FAULT_STEPS } else { u64::MAX };
        let first = || {
            within(Budget::for_faults(steps, deadline), || {
                Vec::from_iter(self.validator.validate(value).err().iter().map(Fault::of))
            })
        };
        Verdict::Unfit(
            faults_of(value, true)
                .or_else(|| faults_of(&preview(value), false))
                .or_else(first)
                .unwrap_or_default(),
        )
    }
}

impl Fault {
    fn of(fault: &ValidationError) -> Self {
        let property = match (fault.instance_path().as_str().split('/').nth(1), fault.kind()) {
            (None, ValidationErrorKind::Required { property }) => property.as_str().map(Into::into),
            (property, _) => property.map(Into::into),
        };
        let fault = most_telling(fault);
        let message = match fault.kind() {
            ValidationErrorKind::BacktrackLimitExceeded { .. } => {
                "the text is too long or too intricate for its pattern".into()
            }
            _ => fault.masked_with("the value").to_string().replace(&format!("\"{STEP_KEYWORD}\":true,"), ""),
        };
        Self { path: fault.instance_path().to_string(), message: clip(&message, 300).into(), property }
    }
}

impl Budget {
    fn of(steps: u64, deadline: Option<Duration>) -> Self {
        Self { steps, deadline, collects_faults: false }
    }

    fn for_faults(steps: u64, deadline: Option<Duration>) -> Self {
        Self { steps, deadline, collects_faults: true }
    }
}

impl Step {
    fn of(subschema: &Object, value: &Value) -> Self {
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

fn add_steps(subschema: &mut Object) {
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

/// Takes the value's parts, and the matching of its texts, out of the `room` for each. `None` once either runs out.
fn fits_in(value: &Value, pattern_size: usize, room: &mut (usize, usize)) -> Option<()> {
    let take = |text: &str, (parts, matching): &mut (usize, usize)| {
        (*parts, *matching) =
            (parts.checked_sub(1)?, matching.checked_sub(text.len().saturating_mul(pattern_size))?);
        Some(())
    };
    match value {
        Value::Array(items) => {
            take("", room).and_then(|()| items.iter().try_for_each(|item| fits_in(item, pattern_size, room)))
        }
        Value::Object(fields) => take("", room).and_then(|()| {
            fields.iter().try_for_each(|(name, field)| {
                take(name, room)?;
                fits_in(field, pattern_size, room)
            })
        }),
        scalar => take(scalar.as_str().unwrap_or_default(), room),
    }
}

/// `None` if `work` has spent the budget.
fn within<T>(budget: Budget, work: impl FnOnce() -> T) -> Option<T> {
    BUDGET.set(budget);
    catch_unwind(AssertUnwindSafe(work)).ok()
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn for_each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    let Value::Object(schema) = schema else { return };
    for (keyword, value) in schema.iter_mut() {
        match (keyword.as_str(), value) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(members)) => {
                members.iter_mut().for_each(|member| for_each_subschema(member, visit));
            }
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(members),
            ) => {
                members.values_mut().for_each(|member| for_each_subschema(member, visit));
            }
            (keyword, member) if super::HOLD_ONE_SCHEMA.contains(&keyword) => {
                for_each_subschema(member, visit)
            }
            _ => {}
        }
    }
    visit(schema);
}

fn parts_of(value: &Value) -> u32 {
    match value {
        Value::String(text) => 1 + (text.len() / 64) as u32,
        Value::Array(items) => 1 + items.iter().map(parts_of).sum::<u32>(),
        Value::Object(fields) => 1 + fields.values().map(parts_of).sum::<u32>(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}

fn preview(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().take(PREVIEW_ITEMS).map(preview).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), preview(field))).collect(),
        scalar => scalar.clone(),
    }
}

/// Of alternatives such as "a number up to 10, or null", only one has the value's type, and that one's fault says most.
fn most_telling<'a>(fault: &'a ValidationError<'a>) -> &'a ValidationError<'a> {
    let ValidationErrorKind::AnyOf { context } = fault.kind() else { return fault };
    let is_of_other_type = |it: &ValidationError| {
        matches!(it.kind(), ValidationErrorKind::Type { .. }) && it.instance_path() == fault.instance_path()
    };
    let mut fitting = context.iter().filter(|faults| !faults.iter().any(is_of_other_type));
    match (fitting.next().and_then(|faults| faults.first()), fitting.next()) {
        (Some(only), None) => most_telling(only),
        _ => fault,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn checker(schema: &Value) -> Checker {
        Checker::new(schema.as_object().unwrap()).unwrap()
    }

    fn faults(schema: &Value, value: &Value) -> Vec<String> {
        let Verdict::Unfit(faults) = checker(schema).check(value) else { panic!("it must not fit") };
        faults.into_iter().map(|fault| fault.path).collect()
    }

    #[test]
    fn references_that_multiply_end_with_the_right_verdict_or_none() {
        for (combinator, last) in [("allOf", "integer"), ("anyOf", "string"), ("oneOf", "string")] {
            let level = |depth: usize| {
                let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
                (
                    depth.to_string(),
                    if depth < 40 { json!({combinator: [next, next]}) } else { json!({"type": last}) },
                )
            };
            let checker =
                checker(&json!({"$ref": "#/$defs/0", "$defs": Object::from_iter((0..=40).map(level))}));
            match checker.check(&json!(1)) {
                Verdict::Fits => assert_eq!(combinator, "allOf"),
                Verdict::Unfit(_) => assert_ne!(combinator, "allOf"),
                Verdict::TooCostly => {}
            }
        }
    }

    #[test]
    fn many_costly_matches_run_out_of_budget() {
        let schema =
            json!({"items": {"anyOf": [{"pattern": r"^(?!admin)(\w+\s?)+(?<!\s)$"}, {"type": "string"}]}});
        let names = Value::from_iter((0..20_000).map(|number| format!("{number:040}!")));
        assert!(matches!(checker(&schema).check(&names), Verdict::TooCostly));
    }

    #[test]
    fn the_first_faults_of_a_long_list_are_found_and_none_is_made_up() {
        let strings = json!({"type": "array", "minItems": 100, "items": {"type": "string"}});
        let (all_wrong, mut last_wrong) = (json!(vec![1; 30_000]), json!(vec!["a"; 30_000]));
        last_wrong[29_999] = 1.into();
        assert_eq!(faults(&strings, &all_wrong), ["/0", "/1", "/2", "/3", "/4"]);
        assert_eq!(faults(&strings, &last_wrong), ["/29999"]);
        let optional = json!({"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]});
        assert_eq!(faults(&optional, &all_wrong), ["/0"]);
    }

    #[test]
    fn only_a_small_value_and_a_regular_pattern_are_checked_quickly() {
        let quick =
            |pattern: &str, text: String| checker(&json!({"pattern": pattern})).surely_fits(&text.into());
        assert!(quick(r"^(?:\w+\s?)+$", "a b".into()));
        assert!(
            !quick("^a+$", "a".repeat(1 << 20))
                && !quick("^(?!b)a$", "a".into())
                && !quick(r"(a)\1", "aa".into())
        );
    }

    #[test]
    fn a_large_pattern_leaves_the_serving_thread_for_a_shorter_text() {
        let text = Value::from("a".repeat(2000) + "c");
        let is_quick = |pattern: &str| checker(&json!({"pattern": pattern})).surely_fits(&text);
        assert_eq!(["a[ab]{9}c", "a[ab]{900}c", "a([ab]{30}){30}c"].map(is_quick), [true, false, false]);
    }

    #[test]
    fn only_the_text_that_would_be_rescanned_must_be_short() {
        let checker = checker(
            &json!({"properties": {"pin": {"pattern": "(?=.*[0-9])[a-z]"}, "note": {"pattern": r"^(?!\s)"}}}),
        );
        let long = "a".repeat(MAX_RESCANNED_BYTES + 1);
        assert!(matches!(checker.check(&json!({"pin": "a1", "note": long})), Verdict::Fits));
        assert!(
            matches!(checker.check(&json!({"pin": "a"})), Verdict::Unfit(faults) if faults[0].path == "/pin")
        );
        assert!(matches!(checker.check(&json!({"pin": long})), Verdict::TooCostly));
    }

    #[test]
    fn faults_count_against_the_budget_by_their_size() {
        let names = Vec::from_iter((0..100).map(|number| number.to_string()));
        let (schema, list) = (json!({"items": {"required": names}}), json!(vec![json!({}); 9000]));
        let collect = || checker(&schema).validator.iter_errors(&list).count();
        assert_eq!(within(Budget::for_faults(FAULT_STEPS, None), collect), None);
        assert_eq!(faults(&schema, &list), ["/0"; 5]);
    }
}
