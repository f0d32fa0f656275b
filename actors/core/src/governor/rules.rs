use super::shell::{Word, base_name};
use crate::types::{Rule, Target, name_matches, wildcard_matches};

/// Programs that cannot write or start another, whatever their arguments.
const READERS: [&str; 22] = [
    "cat", "cd", "cut", "df", "du", "echo", "false", "grep", "head", "id", "ls", "nl", "pwd",
    "realpath", "seq", "stat", "tail", "tr", "true", "uname", "wc", "which",
];

#[derive(PartialEq)]
pub(super) enum Match {
    No,
    Perhaps,
    Yes,
}

impl Rule {
    pub(super) fn is_for_commands(&self) -> bool {
        matches!(self.target, Target::Prefix(_) | Target::Pattern(_))
    }

    pub(super) fn matches_tool(&self, tool: &str) -> bool {
        matches!(&self.target, Target::Tool(pattern) if name_matches(pattern, tool))
    }

    /// A rule that restricts also catches `/usr/bin/git`, and perhaps `git -C x push`; one that allows does not.
    pub(super) fn matches(&self, words: &[Word]) -> Match {
        let prefix = match &self.target {
            Target::Prefix(prefix) => prefix,
            Target::Pattern(pattern) => return self.matches_pattern(pattern, words),
            Target::Tool(_) | Target::Host(_) => return Match::No,
        };
        for (at, wanted) in prefix.iter().enumerate() {
            match words.get(at) {
                Some(None) => return Match::Perhaps,
                Some(Some(word)) if word == wanted => {}
                Some(Some(word)) if at == 0 && self.restricts() && base_name(word) == wanted => {}
                Some(Some(word)) if at > 0 && self.restricts() && word.starts_with('-') => {
                    let comes_later = |wanted: &String| {
                        words[at..]
                            .iter()
                            .any(|word| word.as_ref().is_none_or(|known| known == wanted))
                    };
                    return if prefix[at..].iter().all(comes_later) {
                        Match::Perhaps
                    } else {
                        Match::No
                    };
                }
                _ => return Match::No,
            }
        }
        Match::Yes
    }

    fn matches_pattern(&self, pattern: &str, words: &[Word]) -> Match {
        let mut known: Vec<_> = words.iter().map_while(Option::as_deref).collect();
        let as_typed = known.join(" ");
        if let Some(program) = known.first_mut().filter(|_| self.restricts()) {
            *program = base_name(program);
        }
        let forms = [as_typed, known.join(" ")];
        let start = pattern.split('*').next().unwrap_or_default();
        if known.len() == words.len() {
            if forms.iter().any(|form| wildcard_matches(pattern, form)) {
                Match::Yes
            } else {
                Match::No
            }
        } else if forms.iter().any(|form| form.starts_with(start) || start.starts_with(form)) {
            Match::Perhaps
        } else {
            Match::No
        }
    }
}

pub(super) fn only_reads(words: &[Word]) -> bool {
    let Some(Some(program)) = words.first() else { return false };
    let none_starts_with = |options: &[&str]| {
        words.iter().all(|word| {
            word.as_ref().is_some_and(|word| !options.iter().any(|option| word.starts_with(option)))
        })
    };
    match program.as_str() {
        "rg" => none_starts_with(&["--pre", "--hostname-bin"]),
        "find" => none_starts_with(&["-delete", "-fprint", "-fls"]),
        other => READERS.contains(&other),
    }
}
