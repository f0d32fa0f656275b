//! Why a server cannot be used.

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;
