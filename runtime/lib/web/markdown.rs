//! Markdown as steps that build elements, so that the page never parses markup.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

/// A string is text; `[name, attributes]` opens an element; `null` closes the last.
pub fn outline(markdown: &str) -> Value {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let steps = |event| match event {
        Event::Start(tag) => vec![opening(tag)],
        Event::End(_) => vec![Value::Null],
        Event::Code(text) => vec![json!(["code"]), json!(*text), Value::Null],
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => vec![json!(*text)],
        Event::HardBreak => vec![json!(["br"]), Value::Null],
        Event::Rule => vec![json!(["hr"]), Value::Null],
        Event::TaskListMarker(done) => vec![json!(if done { "☑ " } else { "☐ " })],
        _ => vec![json!("\n")],
    };
    Parser::new_ext(markdown, options).flat_map(steps).collect()
}

fn opening(tag: Tag<'_>) -> Value {
    match tag {
        // A picture is only linked: fetching it would tell its host what the model put in the address.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if ["http://", "https://"].iter().any(|scheme| dest_url.starts_with(scheme)) =>
        {
            json!(["a", {
                "href": *dest_url,
                "title": *dest_url,
                "target": "_blank",
                "rel": "noopener noreferrer",
            }])
        }
        // The page cannot open a file, so it shows the path after the link's text.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            json!(["span", { "data-path": *dest_url }])
        }
        Tag::Heading { level, .. } => json!([format!("h{}", (level as usize + 2).min(6))]),
        Tag::List(Some(start)) => json!(["ol", { "start": start }]),
        plain => json!([match plain {
            Tag::Paragraph => "p",
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
            Tag::List(_) => "ul",
            Tag::Item => "li",
            Tag::Table(_) => "table",
            Tag::TableHead | Tag::TableRow => "tr",
            Tag::TableCell => "td",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "s",
            _ => "span",
        }]),
    }
}
