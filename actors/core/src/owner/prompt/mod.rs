//! What the model sees. Between two rewrites it only grows.
//!
//! | From | On | To |
//! |---|---|---|
//! | no system prompt, or a stale one | `Gathered` | a current one |
//! | a current one | other settings, `Rewritten` | a stale one |
//! | any | a message's item ends, `Responded`, a call's `Returned` | one entry longer |
//! | any | `Noted`, `InstructionFileAdded` | one entry longer, when the model is next asked |
//! | any | `Rewritten` | other entries |

mod apply;
mod facts;
mod state;

pub use self::facts::PromptFact;
pub(super) use self::{apply::apply, facts::pictures_in, state::Prompt};
