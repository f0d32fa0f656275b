//! A request as bytes. A prompt only grows, so each thread keeps what it has encoded, and sends it again uncopied.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Provider, WireApi, anthropic, chat, quirks::Quirk, responses};
use crate::{Entry, ModelName, Request, model::ModelInfo};

/// The encoded prompt is shared in blocks of about this size.
const BLOCK_BYTES: usize = 32 << 10;

/// All that a request's bytes depend on.
pub(super) struct Body<'a> {
    pub request: &'a Request,
    pub provider: &'a Provider,
    pub info: ModelInfo,
    pub quirks: &'a [Quirk],
}

/// What an entry's bytes depend on, beside itself.
#[derive(PartialEq, Default)]
struct Dialect {
    model: ModelName,
    api: WireApi,
    base_url: String,
    quirks: Vec<Quirk>,
}

/// The start of a prompt, which later entries cannot change.
#[derive(Default)]
struct Encoded {
    dialect: Dialect,
    entries: Vec<Arc<Entry>>,
    /// Those that are in it with their bytes. A newer picture may crowd one out.
    pictures: Vec<crate::history::Image>,
    /// Each message has a comma behind it.
    blocks: Vec<Bytes>,
    open_block: Vec<u8>,
}

/// One side's entries in a row are encoded together.
fn runs(entries: &[Arc<Entry>]) -> impl DoubleEndedIterator<Item = &[Arc<Entry>]> {
    entries.chunk_by(|one, next| one.parts().is_empty() == next.parts().is_empty())
}

fn write(into: &mut Vec<u8>, messages: &[Value]) {
    for message in messages {
        serde_json::to_writer(&mut *into, message).expect("a value is written to memory");
        into.push(b',');
    }
}

impl Encoded {
    fn holds_for(&self, request: &Request, dialect: &Dialect) -> bool {
        self.dialect == *dialect
            && self.entries.len() < request.entries.len()
            && self.entries.iter().zip(&request.entries).all(|(old, new)| Arc::ptr_eq(old, new))
            && self.entries.last().is_none_or(|last| {
                last.parts().is_empty() != request.entries[self.entries.len()].parts().is_empty()
            })
            && self.pictures.iter().all(|picture| request.image(picture).is_some())
    }

    fn extend(&mut self, body: &Body<'_>, run: &[Arc<Entry>]) {
        write(&mut self.open_block, &body.messages(run));
        if self.open_block.len() >= BLOCK_BYTES {
            self.blocks.push(std::mem::take(&mut self.open_block).into_boxed_slice().into());
        }
        for piece in run.iter().flat_map(|entry| entry.content()) {
            if let crate::Content::Image(picture) = piece
                && body.request.image(picture).is_some()
            {
                self.pictures.push(picture.clone());
            }
        }
        self.entries.extend_from_slice(run);
    }
}

impl Body<'_> {
    pub fn path(&self) -> &'static str {
        match self.provider.wire_api {
            WireApi::Responses => "responses",
            WireApi::Chat => "chat/completions",
            WireApi::Anthropic => "messages",
        }
    }

    fn list_name(&self) -> &'static str {
        if self.provider.wire_api == WireApi::Responses { "input" } else { "messages" }
    }

    fn with_quirks(&self, mut body: Value) -> Value {
        for quirk in self.quirks.iter() {
            quirk.apply(&mut body);
        }
        body
    }

    /// Every field but the tools and the conversation.
    fn fields(&self) -> Value {
        let request = self.request;
        let provider = self.provider;
        let mut fields = match provider.wire_api {
            WireApi::Responses => responses::fields(request, provider),
            WireApi::Chat => chat::fields(request, provider),
            WireApi::Anthropic => anthropic::fields(request, provider, &self.info),
        };
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != json!({}));
        }
        self.with_quirks(fields)
    }

    fn messages(&self, run: &[Arc<Entry>]) -> Vec<Value> {
        let messages = match self.provider.wire_api {
            WireApi::Responses => responses::items(self.request, run),
            WireApi::Chat => chat::messages(self.request, self.provider, run),
            WireApi::Anthropic => vec![anthropic::message(self.request, run)],
        };
        let mut holder = json!({});
        holder[self.list_name()] = messages.into();
        match self.with_quirks(holder)[self.list_name()].take() {
            Value::Array(messages) => messages,
            _ => Vec::new(),
        }
    }

    /// What a quirk can change. It is slow, and needed only after a rejection.
    pub fn changeable(&self) -> Value {
        let mut body = self.fields();
        body[self.list_name()] =
            runs(&self.request.entries).flat_map(|run| self.messages(run)).collect();
        body
    }

    /// Up to the conversation's first message.
    fn opening(&self) -> Vec<u8> {
        let request = self.request;
        let api = self.provider.wire_api;
        let mut opening = self.fields().to_string().into_bytes();
        opening.pop();
        if !request.tools.is_empty() {
            opening.extend(b",\"tools\":");
            let written = match api {
                WireApi::Responses => {
                    serde_json::to_writer(&mut opening, &responses::tools(request))
                }
                WireApi::Chat => serde_json::to_writer(&mut opening, &chat::tools(request)),
                WireApi::Anthropic => {
                    serde_json::to_writer(&mut opening, &anthropic::tools(request))
                }
            };
            written.expect("tools are written to memory");
        }
        opening.extend(format!(",\"{}\":[", self.list_name()).bytes());
        if api == WireApi::Chat {
            write(&mut opening, &[json!({ "role": "system", "content": request.instructions })]);
        }
        opening
    }

    pub fn encode(&self) -> Vec<Bytes> {
        let request = self.request;
        let dialect = Dialect {
            model: request.model.clone(),
            api: self.provider.wire_api,
            base_url: self.provider.base_url.clone(),
            quirks: self.quirks.into(),
        };
        let earlier = request
            .model_cache()
            .take::<Encoded>()
            .filter(|encoded| encoded.holds_for(request, &dialect));
        let mut encoded = earlier.unwrap_or_else(|| Encoded { dialect, ..Encoded::default() });
        let mut new = runs(&request.entries[encoded.entries.len()..]);
        // The next entry may join the last run.
        let last = new.next_back();
        new.for_each(|run| encoded.extend(self, run));
        let mut closing = encoded.open_block.clone();
        last.inspect(|run| write(&mut closing, &self.messages(run)));

        let mut pieces = vec![Bytes::from(self.opening())];
        pieces.extend(encoded.blocks.iter().cloned().chain([closing.into()]));
        pieces.retain(|piece| !piece.is_empty());
        if let Some(last) = pieces.last_mut().filter(|piece| piece.ends_with(b",")) {
            last.truncate(last.len() - 1);
        }
        pieces.push(Bytes::from_static(b"]}"));
        request.model_cache().put(encoded);
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(random: &mut fastrand::Rng) -> Arc<Entry> {
        let text = "é\"".repeat(random.usize(..8000));
        let call = json!({ "said": { "Call": { "id": "a", "name": "f", "arguments": "{}" } } });
        let entry = match random.u8(..3) {
            0 => json!({ "User": [{ "Text": text }] }),
            1 => {
                json!({ "Result": { "call": "a", "content": [{ "Text": text }], "failed": false } })
            }
            _ => json!({ "Assistant": { "model": ModelName::default(), "parts": [call] } }),
        };
        Arc::new(serde_json::from_value(entry).unwrap())
    }

    #[test]
    fn what_is_kept_never_shows_in_the_bytes() {
        let mut random = fastrand::Rng::with_seed(20);
        let mut request = Request::default();
        let mut provider = Provider::default();
        let mut quirks = Vec::new();
        for _ in 0..300 {
            let length = request.entries.len();
            match random.u8(..30) {
                0 | 1 => {
                    provider.wire_api =
                        [WireApi::Responses, WireApi::Chat, WireApi::Anthropic][random.usize(..3)]
                }
                2 => {
                    quirks =
                        Vec::from_iter(quirks.is_empty().then_some(Quirk::WantsReasoningContent))
                }
                3..6 => request.entries.truncate(random.usize(..=length)),
                6..9 => request.entries.insert(random.usize(..=length), entry(&mut random)),
                _ => request.entries.push(entry(&mut random)),
            }
            let body = Body {
                request: &request,
                provider: &provider,
                info: ModelInfo::default(),
                quirks: &quirks,
            };
            let mut sent: Value = serde_json::from_slice(&body.encode().concat()).unwrap();
            if provider.wire_api == WireApi::Chat {
                sent["messages"].as_array_mut().unwrap().remove(0);
            }
            assert!(sent == body.changeable());
        }
    }
}
