//! The schema of an answer, in the form that each API takes. The owner checks the user's own schema.

use serde_json::{Value, json};

/// What Anthropic refuses.
const BOUNDS: [&str; 15] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "format",
    "pattern",
    "$schema",
];
/// Neither API's strict form has these.
const CONDITIONS: [&str; 8] = [
    "not",
    "if",
    "oneOf",
    "allOf",
    "patternProperties",
    "prefixItems",
    "contains",
    "dependentRequired",
];

/// Calls `visit` on `schema` and on each schema in it.
fn each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|inner| each_schema(inner, visit));
            }
            ("anyOf", Value::Array(all)) => {
                for inner in all.iter_mut() {
                    each_schema(inner, visit);
                }
            }
            ("items", inner) => each_schema(inner, visit),
            _ => {}
        }
    }
}

fn holds_throughout(schema: &Value, condition: impl Fn(&Value) -> bool) -> bool {
    let mut holds = true;
    each_schema(&mut schema.clone(), &mut |inner| holds &= condition(inner));
    holds
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object" || super::wire::list(&schema["type"]).contains(&json!("object"))
}

fn is_plain(schema: &Value) -> bool {
    let says_what_it_is = ["type", "anyOf", "$ref", "enum", "const"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some());
    says_what_it_is && CONDITIONS.iter().all(|keyword| schema.get(keyword).is_none())
}

/// Whether OpenAI takes it with `strict`. Any other is sent as guidance.
pub(super) fn is_strict(schema: &Value) -> bool {
    is_object(schema)
        && holds_throughout(schema, |inner| {
            let mut names =
                inner["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
            let is_closed = inner["additionalProperties"] == false
                && names.all(|name| super::wire::list(&inner["required"]).contains(&json!(name)));
            let has_odd_format = inner["format"].as_str().is_some_and(|format| {
                format.contains("int") || ["float", "double", "uri"].contains(&format)
            });
            is_plain(inner) && !has_odd_format && (is_closed || !is_object(inner))
        })
}

/// OpenAI takes no other, with `strict` or without.
pub(super) fn fits_openai(schema: &Value) -> bool {
    schema["type"] == "object"
}

/// `None` if no form that Anthropic takes would allow the same answers.
pub(super) fn for_anthropic(schema: &Value) -> Option<Value> {
    let is_map = |inner: &Value| {
        is_object(inner)
            && (inner["additionalProperties"].is_object() || inner.get("properties").is_none())
    };
    // Only a definition that refers on, or a reference to the top, can make a circle.
    let may_recur = schema.to_string().contains(r##""$ref":"#""##)
        || ["$defs", "definitions"]
            .iter()
            .any(|place| schema[place].to_string().contains(r#""$ref""#));
    if may_recur || !holds_throughout(schema, |inner| is_plain(inner) && !is_map(inner)) {
        return None;
    }
    let mut fitted = schema.clone();
    each_schema(&mut fitted, &mut |inner| {
        if is_object(inner) {
            inner["additionalProperties"] = false.into();
        }
        if let Some(keywords) = inner.as_object_mut() {
            keywords.retain(|keyword, _| !BOUNDS.contains(&keyword.as_str()));
        }
    });
    Some(fitted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordinary() -> Value {
        json!({ "type": "object", "properties": { "minimum": { "type": "integer", "minimum": 1 } } })
    }

    #[test]
    fn only_a_closed_schema_is_strict() {
        let mut schema = ordinary();
        assert!(!is_strict(&schema));
        schema["additionalProperties"] = false.into();
        assert!(!is_strict(&schema));
        schema["required"] = json!(["minimum"]);
        assert!(is_strict(&schema));
    }

    #[test]
    fn anthropic_gets_it_closed_and_without_bounds() {
        let wanted = json!({ "type": "object", "properties": { "minimum": { "type": "integer" } }, "additionalProperties": false });
        assert_eq!(for_anthropic(&ordinary()), Some(wanted));
        assert_eq!(for_anthropic(&json!({ "type": "array", "items": { "$ref": "#" } })), None);
    }
}
