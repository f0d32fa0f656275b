use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Digest, error::Error};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $noun:literal,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub(crate) Uuid);

        impl From<u128> for $name {
            fn from(bits: u128) -> Self {
                Self(uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                text.trim().parse().map(Self).map_err(|_| Error::Invalid(format!("{text:?} is not the id of {}", $noun)))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                String::json_schema(generator)
            }
        }
    )*};
}

ids! {
    /// Names a thread.
    ThreadId "a thread",
    /// Names a turn.
    TurnId "a turn",
    /// Names an item. The id of a call's item is also that call's idempotency key.
    ItemId "an item",
    /// Names an approval or a question.
    AskId "an approval or a question",
    /// Names a command's spool.
    SpoolId "a spool",
}

/// Names a call. It is the id of the call's item.
pub type CallId = ItemId;

/// Names one of a thread's background terminals.
pub type SessionId = u32;

impl ThreadId {
    /// The last eight digits, which is how people and models name a thread.
    pub fn short(&self) -> String {
        format!("{:08x}", self.0.as_u128() as u32)
    }
}

impl ThreadId {
    /// The id that these bytes spell. No thread need have it.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    /// Its bytes, which sort as the ids do.
    pub fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }
}

/// Names a long text that is kept in full.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OutputId(pub(crate) Digest);

impl OutputId {
    /// The name under which `text` is kept in full.
    pub fn of(text: &str) -> Self {
        Self(blake3::hash(text.as_bytes()))
    }
}

impl std::fmt::Display for OutputId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.to_string()[..16])
    }
}
