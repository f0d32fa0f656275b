//! What threads have spent, and the limits that they share.

pub(crate) mod today;
pub(crate) mod tree;
