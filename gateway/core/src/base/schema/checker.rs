//! Checks a value against a schema within a budget, whatever the schema.

use std::time::Duration;

use gateway_protocol::messages::Object;
use jsonschema::{Draft, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

use super::{
    budget::{Budget, STEP_KEYWORD, Step, add_steps, parts_of, processor_time, remove_steps},
    patterns,
};
use crate::base::text::clip;

/// A step takes well under a microsecond.
const QUICK_STEPS: u64 = 2000;
/// Bytes of text, times the size of a pattern. At worst each takes about ten nanoseconds.
const QUICK_MATCHING: usize = 200_000;
/// Each step may find a fault, which takes memory.
const FAULT_STEPS: u64 = 20_000;
/// The processor time for a whole check, and for each part of the value on top.
const BASE_TIME: Duration = Duration::from_secs(1);
const TIME_PER_PART: Duration = Duration::from_micros(2);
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
            && Budget::of(QUICK_STEPS, None).run(|| self.validator.is_valid(value)) == Some(true)
    }

    /// It may take seconds, so call it off the serving thread.
    pub fn check(&self, value: &Value) -> Verdict {
        let deadline = Some(processor_time() + BASE_TIME + TIME_PER_PART * parts_of(value));
        match Budget::of(u64::MAX, deadline).run(|| self.validator.is_valid(value)) {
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
            Budget::for_faults(FAULT_STEPS, deadline).run(find).filter(|faults| !faults.is_empty())
        };
        // The first fault of a union holds every fault of every branch.
        let steps = if self.has_unions { FAULT_STEPS } else { u64::MAX };
        let first = || {
            Budget::for_faults(steps, deadline)
                .run(|| Vec::from_iter(self.validator.validate(value).err().iter().map(Fault::of)))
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
            ValidationErrorKind::Not { schema } => {
                let mut schema = schema.clone();
                for_each_subschema(&mut schema, &mut remove_steps);
                format!("{schema} is not allowed for the value")
            }
            _ => fault.masked_with("the value").to_string(),
        };
        Self { path: fault.instance_path().to_string(), message: clip(&message, 300).into(), property }
    }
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
    use crate::base::schema::budget::MAX_RESCANNED_BYTES;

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
    fn a_fault_quotes_its_schema_without_the_steps() {
        let schema = json!({"not": {"$ref": "#/$defs/text"}, "$defs": {"text": {"type": "string"}}});
        let Verdict::Unfit(faults) = checker(&schema).check(&json!("a")) else { panic!("it must not fit") };
        assert_eq!(faults[0].message, r##"{"$ref":"#/$defs/text"} is not allowed for the value"##);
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
        assert_eq!(Budget::for_faults(FAULT_STEPS, None).run(collect), None);
        assert_eq!(faults(&schema, &list), ["/0"; 5]);
    }
}
