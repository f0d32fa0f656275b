//! The YAML at the top of a skill or a role.

use std::collections::BTreeMap;

use yaml_rust2::{
    Yaml, YamlLoader,
    scanner::{Scanner, TokenType},
};

const MAX_DEPTH: usize = 32;

pub(super) struct Document<'a> {
    /// By lower-case name. A list is joined with commas.
    pub fields: BTreeMap<String, String>,
    pub body: &'a str,
}

pub(super) fn parse(text: &str) -> Result<Document<'_>, String> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let opening = lines.next().filter(is_fence);
    let opening =
        opening.ok_or("it must start with a name and a description between lines of ---")?;
    let head: String = lines.clone().take_while(|line| !is_fence(line)).collect();
    let closing = lines.find(is_fence).ok_or("the --- at its start has no second one")?;
    let body = text[opening.len() + head.len() + closing.len()..].trim();
    let fields = as_yaml(&head).unwrap_or_else(|| as_lines(&head));
    Ok(Document { fields, body })
}

/// Aliases can grow a few lines into gigabytes, and nesting can use up the stack. No such file needs either.
fn is_plain(head: &str) -> bool {
    let mut depth = 0_usize;
    Scanner::new(head.chars()).all(|token| {
        match token.1 {
            TokenType::BlockMappingStart
            | TokenType::BlockSequenceStart
            | TokenType::FlowMappingStart
            | TokenType::FlowSequenceStart => depth += 1,
            TokenType::BlockEnd | TokenType::FlowMappingEnd | TokenType::FlowSequenceEnd => {
                depth = depth.saturating_sub(1)
            }
            TokenType::Alias(_) => return false,
            _ => {}
        }
        depth <= MAX_DEPTH
    })
}

fn as_yaml(head: &str) -> Option<BTreeMap<String, String>> {
    if !is_plain(head) {
        return None;
    }
    let documents = YamlLoader::load_from_str(head).ok()?;
    let fields = documents.first()?.as_hash()?.iter();
    Some(
        fields
            .filter_map(|(name, value)| Some((text(name)?.to_lowercase(), text(value)?)))
            .collect(),
    )
}

fn text(value: &Yaml) -> Option<String> {
    Some(match value {
        Yaml::String(text) | Yaml::Real(text) => text.trim().into(),
        Yaml::Integer(number) => number.to_string(),
        Yaml::Boolean(flag) => flag.to_string(),
        Yaml::Array(items) => Vec::from_iter(items.iter().filter_map(text)).join(", "),
        _ => return None,
    })
}

/// Claude Code writes descriptions with `: ` in them and no quotes, which is not YAML.
fn as_lines(head: &str) -> BTreeMap<String, String> {
    let pairs = head.lines().rev().filter_map(|line| line.split_once(':'));
    pairs.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn aliases_and_deep_nesting_are_not_unfolded() {
        for written in ["*a".into(), format!("\n  {}x", "- ".repeat(30_000))] {
            let text = format!("---\nother:\t&a [x]\nname: {written}\n---\n");
            assert_ne!(super::parse(&text).unwrap().fields["name"], "x");
        }
    }

    #[test]
    fn a_description_may_be_folded_quoted_or_hold_a_colon() {
        for written in [">\n  Use: when\n  asked", "'Use: when asked'", "Use: when asked"] {
            let text = format!("--- \nName: a\ndescription: {written}\n---\n\nbody\n---\nmore");
            let document = super::parse(&text).unwrap();
            assert_eq!(Vec::from_iter(document.fields.values()), ["Use: when asked", "a"]);
            assert_eq!(document.body, "body\n---\nmore");
        }
    }
}
