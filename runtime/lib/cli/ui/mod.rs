//! What the commands share: flags, names, and text on a terminal.

pub mod asks;
pub mod conversation;
pub mod exit;
pub mod flags;
pub mod job_flags;
pub mod message;
pub mod names;
pub mod prompt;
pub mod render;
pub mod screen;
pub mod slash;
pub mod terminal;
pub mod text;
pub mod time;
pub mod turns;
pub mod usage;
pub mod watch;
