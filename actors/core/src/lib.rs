//! Selvedge's rules. Nothing here touches the world: time, ids and results are inputs.
//!
//! This crate is a part of `selvedge`, which holds the stable API.

pub mod check_output;
pub mod governor;
pub mod owner;
pub mod text;
pub mod tools;
pub mod types;

pub use types::error::{Error, Result, invalid};
