use serde::{Deserialize, Serialize};

use crate::types::{Control, Cursor, Json, Usage, Usd};

/// Something that became true of the thread's task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum RemoteFact {
    /// Until the task ends, its tree counts the thread as having cost this much.
    Reserved { cost: Usd },
    /// Its worker is to be told this.
    Ordered { control: Json<Control> },
    /// Its records are taken in up to here. `usage` is all of that attempt's.
    Imported { cursor: Cursor, attempt: u32, usage: Json<Usage> },
}
