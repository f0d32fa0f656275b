//! Changing a file's lines, and no other byte of it.

use std::{borrow::Cow, ops::Range};

use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use super::{Hunk, Line};

/// Ways to compare two lines, from the strictest on.
const LENIENCIES: [fn(&str) -> Cow<'_, str>; 4] =
    [|line| line.into(), |line| line.trim_end().into(), |line| line.trim().into(), plain];

fn plain(line: &str) -> Cow<'_, str> {
    let ascii = |character| match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        other => other,
    };
    line.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .map(ascii)
        .collect::<String>()
        .into()
}

/// Runs `change` on the file's body, without its byte-order mark and in an encoding that has ASCII in it.
fn through_encoding(
    file: &[u8],
    adds_only_ascii: bool,
    change: impl FnOnce(&[u8]) -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    let (encoding, mark_bytes) = Encoding::for_bom(file).unwrap_or((UTF_8, 0));
    let (mark, body) = file.split_at(mark_bytes);
    let text = encoding.decode_without_bom_handling_and_without_replacement(body);
    let changed = match (encoding == UTF_8, text) {
        (true, None) if !adds_only_ascii => {
            return Err("it is not UTF-8, so only ASCII can be added; convert it first".into());
        }
        (true, _) => change(body)?,
        (false, None) => return Err("it is not valid UTF-16".into()),
        (false, Some(text)) => {
            let unit = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            String::from_utf8_lossy(&change(text.as_bytes())?)
                .encode_utf16()
                .flat_map(unit)
                .collect()
        }
    };
    Ok([mark, &changed].concat())
}

fn split_end(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(text.len())
}

/// Applies `hunks`, or says which one does not fit and why.
pub fn update(file: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, String> {
    let ascii = hunks
        .iter()
        .flat_map(|hunk| &hunk.lines)
        .all(|line| !matches!(line, Line::Added(text) if !text.is_ascii()));
    through_encoding(file, ascii, |body| {
        let old: Vec<_> = body.split_inclusive(|byte| *byte == b'\n').map(split_end).collect();
        let texts: Vec<_> = old.iter().map(|line| String::from_utf8_lossy(line.0)).collect();
        let end_near = |at: usize| {
            old[..old.len().min(at + 1)]
                .iter()
                .map(|line| line.1)
                .rfind(|end| !end.is_empty())
                .unwrap_or(b"\n")
        };
        let mut new = Vec::new();
        let mut next = 0;
        for (hunk, number) in hunks.iter().zip(1..) {
            let start = locate(&texts, next, hunk)
                .map_err(|cause| format!("hunk {number} does not fit: {cause}"))?;
            new.extend_from_slice(&old[next..start]);
            next = start;
            for line in &hunk.lines {
                match line {
                    Line::Added(text) => {
                        new.push((text.as_bytes(), end_near(next.saturating_sub(1))))
                    }
                    Line::Context(_) => new.push(old[next]),
                    Line::Removed(_) => {}
                }
                next += usize::from(!matches!(line, Line::Added(_)));
            }
        }
        new.extend_from_slice(&old[next..]);
        new.iter_mut()
            .filter(|line| line.1.is_empty())
            .for_each(|line| line.1 = end_near(old.len()));
        if let (Some((_, [])), Some(last)) = (old.last(), new.last_mut()) {
            last.1 = b"";
        }
        Ok(new.into_iter().flat_map(<[&[u8]; 2]>::from).flatten().copied().collect())
    })
}

/// Where the hunk's first old line is.
fn locate(lines: &[Cow<'_, str>], mut from: usize, hunk: &Hunk) -> Result<usize, String> {
    let mut after_anchors = None;
    for anchor in &hunk.anchors {
        let start = after_anchors.unwrap_or(from);
        let partly = || (start..lines.len()).find(|at| lines[*at].contains(anchor.as_str()));
        from = find(lines, start, &[anchor])
            .or_else(partly)
            .ok_or_else(|| format!("there is no line {anchor:?} after line {start}"))?;
        after_anchors = Some(from + 1);
    }
    let wanted = hunk.lines.iter().filter_map(|line| {
        if let Line::Context(text) | Line::Removed(text) = line { Some(text) } else { None }
    });
    let wanted: Vec<_> = wanted.collect();
    if wanted.is_empty() {
        return Ok(after_anchors.filter(|_| !hunk.at_end).unwrap_or(lines.len()));
    }
    let last_place = hunk.at_end.then(|| lines.len().saturating_sub(wanted.len()).max(from));
    last_place.into_iter().chain([from]).find_map(|from| find(lines, from, &wanted)).ok_or_else(
        || match wanted.iter().find(|line| find(lines, from, &[line]).is_none()) {
            Some(line) => format!("there is no line {line:?} after line {from}"),
            None => format!(
                "its lines, from {:?} on, are not together in that order after line {from}",
                wanted[0]
            ),
        },
    )
}

fn find(lines: &[Cow<'_, str>], from: usize, wanted: &[&String]) -> Option<usize> {
    LENIENCIES.iter().find_map(|lenient| {
        let wanted: Vec<_> = wanted.iter().map(|line| lenient(line)).collect();
        let fits = |window: &[Cow<'_, str>]| {
            window.iter().zip(&wanted).all(|(line, wanted)| lenient(line) == *wanted)
        };
        lines[from..].windows(wanted.len()).position(fits).map(|at| from + at)
    })
}

/// Replaces `old`, which must occur once unless `everywhere`.
pub fn replace(file: &[u8], old: &str, new: &str, everywhere: bool) -> Result<Vec<u8>, String> {
    through_encoding(file, new.is_ascii(), |body| {
        // Models write \n whatever the file has, and a file may have both kinds of line end.
        let old = old.replace("\r\n", "\n");
        let new = new.replace("\r\n", "\n");
        let places = places_of(&old, body);
        if places.is_empty() {
            return Err(explain_miss(&String::from_utf8_lossy(body), &old));
        }
        if places.len() > 1 && !everywhere {
            return Err(format!(
                "old_string occurs {} times; give more of its surroundings, or set replace_all",
                places.len()
            ));
        }
        let ends = line_ends(body);
        let mut changed = Vec::new();
        let mut next = 0;
        for place in places {
            changed.extend_from_slice(&body[next..place.start]);
            // Each new line ends as the one that it replaces, or else as the last of those.
            let first = ends.partition_point(|(at, _)| *at < place.start);
            let last =
                ends.partition_point(|(at, _)| *at < place.end).min(ends.len().saturating_sub(1));
            for (number, line) in new.split('\n').enumerate() {
                if number > 0 {
                    let end = ends.get((first + number - 1).min(last));
                    changed.extend_from_slice(end.map_or(b"\n", |(_, end)| end));
                }
                changed.extend_from_slice(line.as_bytes());
            }
            next = place.end;
        }
        changed.extend_from_slice(&body[next..]);
        Ok(changed)
    })
}

/// Shows the lines of `text` that are most like `old`.
fn explain_miss(text: &str, old: &str) -> String {
    const MAX_LINES_SHOWN: usize = 30;
    const MAX_LINES_SEARCHED: usize = 200_000;
    let bare = |text: &str| String::from_iter(text.split_whitespace());
    let cause = match bare(text).contains(&bare(old)) {
        true => "old_string is not in it, and only its whitespace differs",
        false => "old_string is not in it",
    };
    let lines: Vec<_> = text.lines().take(MAX_LINES_SEARCHED).collect();
    let words: std::collections::HashSet<_> = old.split_whitespace().collect();
    let shared = |line: &&str| {
        line.split_whitespace().filter(|word| words.contains(word)).map(str::len).sum()
    };
    let scores: Vec<usize> = lines.iter().map(shared).collect();
    let height = old.lines().count().min(MAX_LINES_SHOWN).min(lines.len()).max(1);
    let windows = scores.windows(height).map(|window| window.iter().sum::<usize>()).enumerate();
    match windows.rev().max_by_key(|(_, score)| *score).filter(|(_, score)| *score > 0) {
        Some((first, _)) => {
            let nearest = lines[first..first + height].join("\n");
            format!(
                "{cause}. The nearest text is at line {}:\n{}\n",
                first + 1,
                selvedge_core::text::abridge(&nearest, 4096)
            )
        }
        None => format!("{cause}; read the file and copy the text exactly"),
    }
}

/// Where each line's end starts, and what it is.
fn line_ends(body: &[u8]) -> Vec<(usize, &[u8])> {
    let end_at = |feed: usize| {
        let start = feed - usize::from(body[..feed].ends_with(b"\r"));
        (start, &body[start..=feed])
    };
    memchr::memchr_iter(b'\n', body).map(end_at).collect()
}

/// Where `text` is in `body`, if \r\n counts as \n.
fn places_of(text: &str, body: &[u8]) -> Vec<Range<usize>> {
    let mut plain = Vec::with_capacity(body.len());
    let mut dropped_at = Vec::new();
    for line in body.split_inclusive(|byte| *byte == b'\n') {
        let (text, end) = split_end(line);
        plain.extend_from_slice(text);
        if end == b"\r\n" {
            dropped_at.push(plain.len());
        }
        plain.extend(end.last());
    }
    let in_body = |at: usize| at + dropped_at.partition_point(|dropped| *dropped < at);
    memchr::memmem::find_iter(&plain, text)
        .map(|at| in_body(at)..in_body(at + text.len()))
        .collect()
}
