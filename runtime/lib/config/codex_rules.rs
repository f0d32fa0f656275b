//! Codex's `.rules` files. They are Starlark, of which only calls with literal arguments are understood.

use std::iter::Peekable;

use serde_json::Value;

use crate::{Decision, policy::Rule};

const MAX_RULES: usize = 10_000;
const MAX_DEPTH: usize = 4;

#[derive(PartialEq)]
enum Token {
    Name(String),
    Text(String),
    Mark(char),
}

type Tokens = Peekable<std::vec::IntoIter<Token>>;

fn tokens(source: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut letters = source.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '#' => while letters.next_if(|next| *next != '\n').is_some() {},
            '"' | '\'' => {
                let mut text = String::new();
                loop {
                    match letters.next()? {
                        '\\' => text.push(letters.next()?),
                        end if end == letter => break,
                        other => text.push(other),
                    }
                }
                tokens.push(Token::Text(text));
            }
            _ if letter.is_alphanumeric() => {
                let rest = std::iter::from_fn(|| {
                    letters.next_if(|next| next.is_alphanumeric() || *next == '_')
                });
                tokens.push(Token::Name([letter].into_iter().chain(rest).collect()));
            }
            _ if letter.is_whitespace() => {}
            _ => tokens.push(Token::Mark(letter)),
        }
    }
    Some(tokens)
}

fn take(tokens: &mut Tokens, mark: char) -> bool {
    tokens.next_if_eq(&Token::Mark(mark)).is_some()
}

fn value(tokens: &mut Tokens, depth: usize) -> Option<Value> {
    match tokens.next()? {
        Token::Text(text) => Some(text.into()),
        Token::Mark('[') if depth < MAX_DEPTH => {
            let mut items = Vec::new();
            while !take(tokens, ']') {
                items.push(value(tokens, depth + 1)?);
                take(tokens, ',');
            }
            Some(items.into())
        }
        _ => None,
    }
}

/// The function's name, and its arguments by theirs.
fn call(tokens: &mut Tokens) -> Option<(String, Value)> {
    let Token::Name(function) = tokens.next()? else { return None };
    take(tokens, '(').then_some(())?;
    let mut arguments = serde_json::Map::new();
    while !take(tokens, ')') {
        let name = match tokens.next_if(|token| matches!(token, Token::Name(_))) {
            Some(Token::Name(name)) => take(tokens, '=').then_some(name)?,
            _ => ["pattern", "decision"].get(arguments.len())?.to_string(),
        };
        arguments.insert(name, value(tokens, 0)?);
        take(tokens, ',');
    }
    Some((function, arguments.into()))
}

/// A list in a pattern stands for any one of its words.
fn prefixes(pattern: &Value) -> Option<Vec<Vec<&str>>> {
    let mut prefixes = vec![Vec::new()];
    for part in pattern.as_array().filter(|parts| !parts.is_empty())? {
        let words = part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice);
        let words: Vec<_> = words.iter().map(Value::as_str).collect::<Option<_>>()?;
        if prefixes.len() * words.len() > MAX_RULES {
            return None;
        }
        prefixes = prefixes
            .iter()
            .flat_map(|start| words.iter().map(|word| [&start[..], &[*word]].concat()))
            .collect();
    }
    Some(prefixes)
}

/// `None` if any of it is not understood.
pub(super) fn parse(source: &str) -> Option<Vec<Rule>> {
    let mut tokens = tokens(source)?.into_iter().peekable();
    let mut rules = Vec::new();
    while tokens.peek().is_some() && rules.len() <= MAX_RULES {
        let (function, arguments) = call(&mut tokens)?;
        let decision = match (function.as_str(), arguments["decision"].as_str()) {
            ("host_executable", _) => continue,
            ("prefix_rule", None | Some("allow")) => Decision::Allow,
            ("prefix_rule", Some("prompt")) => Decision::Ask,
            ("prefix_rule", Some("forbidden")) => Decision::Deny,
            _ => return None,
        };
        rules.extend(
            prefixes(&arguments["pattern"])?.into_iter().map(|words| Rule::prefix(decision, words)),
        );
    }
    (rules.len() <= MAX_RULES).then_some(rules)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_alternative_is_a_rule() {
        let source = "# No pushing\nprefix_rule(\n pattern = ['git', [\"push\", \"pull\"]],\n decision = 'forbidden', match = [['git', 'push']],\n)";
        let rules = super::parse(source).unwrap();
        assert_eq!(
            Vec::from_iter(rules.iter().map(ToString::to_string)),
            ["deny `git push`", "deny `git pull`"]
        );
    }

    #[test]
    fn a_program_is_not_understood() {
        assert_eq!(super::parse("for name in NAMES:\n  prefix_rule(pattern = [name])"), None);
    }
}
