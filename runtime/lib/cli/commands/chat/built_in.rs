//! The slash commands that only the chat has.

use crate::cli::ui::slash;

pub(super) const OWN: [(&str, &str); 4] = [
    ("new", "· start a new thread, with this one's settings"),
    ("resume", "[THREAD] · list this project's threads, or go on with one"),
    ("help", "· list the keys and commands"),
    ("quit", "· leave"),
];

/// A skill of such a name is left out, so that a project cannot change what a command does.
pub fn is_built_in(name: &str) -> bool {
    slash::is_command(name) || OWN.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
}
