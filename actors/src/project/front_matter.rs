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
    /// `None` if there is no such field. It is `BadValue` if it cannot be read.
    pub hooks: Option<Yaml>,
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
    let mut document = Document { fields: BTreeMap::new(), hooks: None, body };
    for entry in entries(&head) {
        let Some((name, written)) = entry.split_once(':') else { continue };
        let name = name.trim().trim_matches(['"', '\'']).to_lowercase();
        let value = as_yaml(&entry);
        if name == "hooks" {
            document.hooks = Some(value.unwrap_or(Yaml::BadValue));
            continue;
        }
        // Claude Code writes descriptions with `: ` in them and no quotes, which is not YAML.
        let as_written = || Vec::from_iter(written.lines().map(str::trim)).join("\n");
        document
            .fields
            .entry(name)
            .or_insert(value.as_ref().and_then(self::text).unwrap_or_else(as_written));
    }
    Ok(document)
}

/// Each field with the lines beneath it. They are read one by one, so that a fault in one costs no other.
fn entries(head: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    let indent = head
        .lines()
        .find(|line| !line.trim().is_empty())
        .map_or(0, |line| line.len() - line.trim_start_matches(' ').len());
    for line in head.split_inclusive('\n') {
        let line = line.strip_prefix(&" ".repeat(indent)).unwrap_or(line);
        let is_start = line.contains(':')
            && line.starts_with(|first: char| first.is_alphanumeric() || "\"'".contains(first));
        match entries.last_mut() {
            Some(entry) if !is_start => entry.push_str(line),
            _ => entries.push(line.into()),
        }
    }
    entries.retain(|entry| !entry.starts_with('#'));
    entries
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

/// The value of an entry's one field.
fn as_yaml(entry: &str) -> Option<Yaml> {
    if !is_plain(entry) {
        return None;
    }
    YamlLoader::load_from_str(entry).ok()?.pop()?.into_hash()?.pop_front().map(|(_, value)| value)
}

fn text(value: &Yaml) -> Option<String> {
    Some(match value {
        Yaml::String(text) | Yaml::Real(text) => text.trim().into(),
        Yaml::Integer(number) => number.to_string(),
        Yaml::Null => String::new(),
        Yaml::Boolean(flag) => flag.to_string(),
        Yaml::Array(items) => Vec::from_iter(items.iter().filter_map(text)).join(", "),
        _ => return None,
    })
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
