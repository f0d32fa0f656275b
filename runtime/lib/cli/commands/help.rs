//! `selvedge --help`, with the commands grouped by what a person wants to do.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Give work", &["run", "chat", "send", "review", "schedule"]),
    (
        "Follow and answer",
        &[
            "ls",
            "attach",
            "wait",
            "approvals",
            "approve",
            "deny",
            "interrupt",
            "retry",
            "agents",
            "forward",
        ],
    ),
    ("Take the result", &["report", "diff", "merge", "discard", "undo"]),
    ("Look back", &["show", "receipts", "search", "usage", "export", "thread"]),
    ("Use another front end", &["web", "codex", "acp", "app-server", "schema"]),
    ("Set up", &["demo", "doctor", "trust", "models", "mcp", "policy", "completions"]),
    ("Run the service", &["daemon", "store", "fleet", "worker"]),
];

/// clap has headings for flags and none for commands, so their list goes into its template.
pub fn grouped(program: clap::Command) -> clap::Command {
    let heading_style = *program.get_styles().get_header();
    let mut list = String::new();
    for (heading, names) in GROUPS {
        _ = writeln!(list, "{heading_style}{heading}:{heading_style:#}");
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            _ = writeln!(list, "  {:13}{about}", command.get_name());
        }
        list.push('\n');
    }
    let options = format!("{heading_style}Options:{heading_style:#}\n{{options}}");
    program.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_in_a_group() {
        for command in
            super::super::program().get_subcommands().filter(|command| !command.is_hide_set())
        {
            let name = command.get_name();
            assert!(super::GROUPS.iter().any(|(_, names)| names.contains(&name)), "{name}");
        }
    }
}
