use selvedge_core::{
    Result, invalid,
    owner::turn::fault_in_schema,
    types::{Budget, Content, Goal, Settings, Submission, TurnOptions, UserRequest},
};
use serde_json::Value;

use super::picture;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_PIECES: usize = 64;
pub(crate) const MAX_KEY_BYTES: usize = 1024;

/// Text and pictures, from a user or a tool. Any string converts into one.
#[derive(Debug, Clone, Default)]
pub struct Message {
    pieces: Vec<Piece>,
    key: Option<String>,
    options: TurnOptions,
    pub(crate) settings: Option<Box<Settings>>,
}

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Image(Vec<u8>),
}

impl Message {
    /// Adds text. A user's message holds up to 1 MiB.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.pieces.push(Piece::Text(text.into()));
        self
    }

    /// Adds a PNG, JPEG, GIF or WebP picture of up to 20 MiB. A large one is scaled down.
    pub fn image(mut self, bytes: Vec<u8>) -> Self {
        self.pieces.push(Piece::Image(bytes));
        self
    }

    /// Makes sending it twice to one thread the same as sending it once.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets limits for the turn that it starts or joins.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Has the turn that it starts or joins answer with JSON of this schema, or else fail.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.options.output_schema = Some(schema);
        self
    }

    /// Makes the sandbox read-only for the turn that it starts or joins.
    pub fn read_only(mut self) -> Self {
        self.options.read_only = true;
        self
    }

    /// Sets the thread's goal along with the message, which is to say what the goal's objective does.
    pub fn goal(mut self, goal: Goal) -> Self {
        self.options.goal = Some(goal);
        self
    }

    /// Gives the thread these settings along with the message: both take effect, or neither.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = Some(Box::new(settings));
        self
    }

    pub(crate) fn has_pictures(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Image(_)))
    }

    /// The content, and the bytes of its pictures.
    pub(crate) fn into_content(self) -> Result<(Vec<Content>, Vec<Vec<u8>>)> {
        let mut content = Vec::new();
        let mut blobs = Vec::new();
        for piece in self.pieces {
            match piece {
                Piece::Text(text) if text.trim().is_empty() => {}
                Piece::Text(text) => content.push(Content::Text(text)),
                Piece::Image(bytes) => {
                    let (image, bytes) = picture::fit(bytes)?;
                    content.push(Content::Image(image));
                    blobs.push(bytes);
                }
            }
        }
        Ok((content, blobs))
    }

    pub(crate) fn into_request(mut self) -> Result<(UserRequest, Vec<Vec<u8>>)> {
        let key = self.key.take().filter(|key| !key.is_empty());
        if key.as_ref().is_some_and(|key| key.len() > MAX_KEY_BYTES) {
            return invalid(format!(
                "the idempotency key is longer than {MAX_KEY_BYTES} bytes; send a hash of it"
            ));
        }
        if let Some(fault) = self.options.output_schema.as_ref().and_then(fault_in_schema) {
            return invalid(format!("the output schema is no JSON Schema: {fault}"));
        }
        let options = std::mem::take(&mut self.options).into();
        let settings = self.settings.take().map(|settings| (*settings).into());
        let (content, blobs) = self.into_content()?;
        if content.is_empty() {
            return invalid("the message is empty");
        }
        if content.len() > MAX_PIECES || Content::text_of(&content).len() > MAX_TEXT_BYTES {
            return invalid(format!(
                "a message holds up to {MAX_PIECES} pieces and {MAX_TEXT_BYTES} bytes of \
                    text; put the rest in a file and name that"
            ));
        }
        let submission = Submission::new(crate::random().into(), key, content);
        Ok((UserRequest { submission, options, settings }, blobs))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::default().text(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::default().text(text)
    }
}
