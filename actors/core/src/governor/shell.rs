//! Finds the commands that a bash script would run, as far as that can be told by reading it.

use tree_sitter::{Node, Parser};

const MAX_NESTING: usize = 4;
const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "dash", "ksh"];
/// Programs that run their arguments.
const WRAPPERS: [&str; 20] = [
    "env", "sudo", "doas", "xargs", "nohup", "time", "timeout", "nice", "ionice", "command",
    "builtin", "exec", "setsid", "stdbuf", "watch", "chroot", "flock", "strace", "parallel",
    "busybox",
];
/// Builtins that run text, or change what a name means.
const EVALUATORS: [&str; 9] =
    ["eval", "source", ".", "alias", "trap", "hash", "enable", "coproc", "let"];
const PLAIN_SYNTAX: [&str; 21] = [
    "program",
    "list",
    "pipeline",
    "command",
    "command_name",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "concatenation",
    "comment",
    "subshell",
    "redirected_statement",
    "file_redirect",
    "file_descriptor",
    "negated_command",
    "compound_statement",
    "simple_expansion",
    "variable_name",
    "special_variable_name",
];

/// A word; `None` if its value is known only when the script runs.
pub(super) type Word = Option<String>;

#[derive(Debug, Default)]
pub(super) struct Script {
    /// Every command found, at any depth.
    pub commands: Vec<Vec<Word>>,
    /// Why it may run something that is not in `commands`.
    pub doubt: Option<String>,
    /// Whether it does more than run those commands, such as set variables or write files.
    pub elaborate: bool,
}

impl Script {
    pub fn parse(text: &str) -> Self {
        let mut script = Self::default();
        script.read(text, 0);
        script
    }

    fn doubt(&mut self, reason: impl Into<String>) {
        self.doubt.get_or_insert(reason.into());
    }

    fn read(&mut self, text: &str, nesting: usize) {
        let mut parser = Parser::new();
        let tree = parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .ok()
            .and_then(|()| parser.parse(text, None));
        let Some(tree) = tree.filter(|_| nesting <= MAX_NESTING) else {
            return self.doubt("it nests shells too deeply");
        };
        // The grammar takes a carriage return, and an escaped line end inside a word, for spaces; bash does not.
        let joins_words =
            text.match_indices("\\\n").any(|(at, _)| !text[..at].ends_with([' ', '\t']));
        if tree.root_node().has_error() || joins_words || text.contains(['\r', '\x0b', '\x0c']) {
            self.doubt("it does not parse plainly");
        }
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            self.elaborate |= !PLAIN_SYNTAX.contains(&node.kind());
            match node.kind() {
                "command" => self.command(words_of(node, text), nesting),
                "file_redirect" => self.elaborate |= !is_harmless_redirect(node, text),
                "function_definition" => self.doubt("it defines a function"),
                "heredoc_body"
                    if text[node.byte_range()].contains('`') && !is_quoted_heredoc(node, text) =>
                {
                    self.doubt("a here-document holds a command");
                }
                "word" | "regex" | "extglob_pattern"
                    if text[node.byte_range()].contains('`')
                        || text[node.byte_range()].contains("$(") =>
                {
                    self.doubt("a word may hold a command");
                }
                _ => {}
            }
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            pending.extend(children.into_iter().rev());
        }
    }

    fn command(&mut self, words: Vec<Word>, nesting: usize) {
        let Some(Some(program)) = words.first() else {
            return self.doubt("a command's name is computed");
        };
        let name = base_name(program);
        let runs_arguments = WRAPPERS.contains(&name)
            || name == "find"
                && words
                    .iter()
                    .flatten()
                    .any(|word| word.starts_with("-exec") || word.starts_with("-ok"));
        if SHELLS.contains(&name) {
            match &words[1..] {
                [Some(flags), Some(text)]
                    if ["-c", "-lc", "-ec"].contains(&flags.as_str()) && name == program =>
                {
                    return self.read(text, nesting + 1);
                }
                _ => self.doubt(format!("`{name}` runs a script that cannot be read here")),
            }
        } else if EVALUATORS.contains(&name) {
            self.doubt(format!("`{name}` runs text"));
        } else if runs_arguments {
            self.doubt(format!("`{name}` runs another command"));
            const MAX_OPTIONS: usize = 32;
            self.commands
                .extend((1..words.len().min(MAX_OPTIONS)).map(|start| words[start..].to_vec()));
        }
        self.commands.push(words);
    }
}

pub(super) fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn words_of(command: Node<'_>, text: &str) -> Vec<Word> {
    let mut nodes: Vec<_> = command.child_by_field_name("name").into_iter().collect();
    nodes.extend(command.children_by_field_name("argument", &mut command.walk()));
    // In `git >log push` the grammar gives `push` to the redirection, which may sit above a whole list.
    let ends_with_command = |node: &Node<'_>| node.end_byte() == command.end_byte();
    for body in std::iter::successors(Some(command), Node::parent).take_while(ends_with_command) {
        for redirect in std::iter::successors(body.next_named_sibling(), Node::next_named_sibling) {
            match redirect.kind() {
                "file_redirect" => nodes.extend(
                    redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1),
                ),
                "heredoc_redirect" => {
                    nodes.extend(redirect.children_by_field_name("argument", &mut redirect.walk()))
                }
                _ => break,
            }
        }
    }
    nodes.into_iter().map(|node| literal(&text[node.byte_range()])).collect()
}

fn literal(source: &str) -> Word {
    let mut quote = None;
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (_, '$' | '`') | (None, '*' | '?' | '[' | '{' | '(' | '~') => return None,
            _ => {}
        }
    }
    shlex::split(source).filter(|words| words.len() == 1)?.pop()
}

fn is_quoted_heredoc(body: Node<'_>, text: &str) -> bool {
    let mut earlier = std::iter::successors(body.prev_sibling(), Node::prev_sibling);
    earlier
        .any(|node| node.kind() == "heredoc_start" && text[node.byte_range()].contains(['\'', '"']))
}

fn is_harmless_redirect(redirect: Node<'_>, text: &str) -> bool {
    let source = text[redirect.byte_range()]
        .trim_start_matches(|character: char| character.is_ascii_digit() || character == '&');
    matches!(source.replace(' ', "").as_str(), ">/dev/null" | "</dev/null" | ">&1" | ">&2")
}
