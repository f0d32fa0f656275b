//! What the three APIs share in writing a request and in reading a reply.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Content, Entry, Request,
    model::{Fault, FaultKind, Part},
};

/// Text, or a picture as its media type and base64.
pub(super) enum Piece<'a> {
    Text(&'a str),
    Image(&'a str, String),
}

pub(super) fn pieces<'a>(
    request: &'a Request,
    content: &'a [Content],
) -> impl Iterator<Item = Piece<'a>> {
    content.iter().map(|piece| match piece {
        Content::Text(text) => Piece::Text(text),
        Content::Image(image) if request.image(image).is_some() => Piece::Image(
            &image.mime,
            BASE64_STANDARD.encode(request.image(image).unwrap_or_default()),
        ),
        _ => Piece::Text("[an earlier picture, which is left out]"),
    })
}

pub(super) fn has_image(content: &[Content]) -> bool {
    content.iter().any(|piece| matches!(piece, Content::Image(_)))
}

/// A part's stored form, if `entry` came from the model that is being asked: no other can read it.
pub(super) fn verbatim(request: &Request, entry: &Entry, part: &Part) -> Option<Value> {
    let same_model = matches!(entry, Entry::Assistant { model, .. } if *model == request.model);
    serde_json::from_str(part.verbatim.as_ref().filter(|_| same_model)?)
        .ok()
        .filter(Value::is_object)
}

/// Arguments that were cut short or are no object would have the whole prompt refused.
pub(super) fn arguments_object(arguments: &str) -> Value {
    serde_json::from_str(arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Some servers send arguments as an object, not as the text of one.
pub(super) fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

/// OpenRouter's. With a key of the user's own behind it, the upstream's bill comes on top.
pub(super) fn reported_cost(usage: &Value) -> Option<crate::Usd> {
    let upstream = usage["cost_details"]["upstream_inference_cost"]
        .as_f64()
        .filter(|_| usage["is_byok"] == true);
    (usage["cost"].as_f64()? + upstream.unwrap_or_default()).try_into().ok()
}

pub(super) fn part(said: crate::Said, verbatim: Option<&Value>) -> Part {
    let mut part = Part::from(said);
    part.verbatim = verbatim.map(Value::to_string);
    part
}

pub(super) fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Fault> {
    serde_json::from_str(data).map_err(|error| {
        Fault::new(
            FaultKind::Transient,
            format!("the provider sent an event that cannot be read: {error}"),
        )
    })
}
