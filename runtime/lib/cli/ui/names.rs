//! From what the user typed to a thread or a turn.

use std::{cmp::Reverse, path::PathBuf};

use anyhow::{Context, Result, bail};

use super::text::brief;
use crate::{
    ThreadId, TurnId,
    client::Client,
    protocol::{
        method,
        params::{Folders, ThreadList, TurnsList},
    },
};

const MAX_CANDIDATES: usize = 1000;
const MAX_RECENT: usize = 100;

/// The one that was last given a message, so that work in the background does not change the answer.
pub async fn latest(client: &mut Client, cwd: Option<PathBuf>) -> Result<ThreadId> {
    let params = ThreadList {
        sort_key: Some("updated_at".into()),
        cwd: Some(Folders::One(cwd.map_or_else(std::env::current_dir, Ok)?)),
        ..Default::default()
    };
    let found = client.list(method::ThreadList, params, MAX_RECENT).await?;
    found
        .iter()
        .min_by_key(|thread| Reverse(thread.last_message_at_ms))
        .map(|thread| thread.id)
        .context("no thread has worked in this folder; name one from `selvedge ls`")
}

/// A whole name wins over a piece of an id.
pub fn fitting<T>(
    all: Vec<T>,
    wanted: &str,
    name_and_id: fn(&T) -> (Option<&str>, ThreadId),
) -> Vec<T> {
    let is_named =
        |candidate: &T| name_and_id(candidate).0.is_some_and(|name| name.to_lowercase() == wanted);
    let (named, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_named);
    others.retain(|candidate| name_and_id(candidate).1.to_string().contains(wanted));
    if named.is_empty() { others } else { named }
}

pub async fn thread(client: &mut Client, typed: &str) -> Result<ThreadId> {
    let wanted = typed.trim().to_lowercase();
    match (wanted.parse(), wanted.as_str()) {
        (Ok(id), _) => return Ok(id),
        (_, ".") => return latest(client, None).await,
        (_, "") => bail!("the thread's name is empty; is a variable unset?"),
        _ => {}
    }
    let mut candidates = Vec::new();
    for (archived, kind) in
        [(false, "appServer"), (false, "subAgent"), (true, "appServer"), (true, "subAgent")]
    {
        let params = ThreadList {
            search_term: Some(wanted.clone()),
            archived: Some(archived),
            source_kinds: Some(vec![kind.into()]),
            ..Default::default()
        };
        candidates.extend(client.list(method::ThreadList, params, MAX_CANDIDATES).await?);
    }
    let found = fitting(candidates, &wanted, |thread| (thread.name.as_deref(), thread.id));
    only(found, typed, "thread", "selvedge ls", |thread| {
        format!("{}  {}", thread.id, brief(thread.title(), 60))
    })
    .map(|thread| thread.id)
}

pub async fn threads(client: &mut Client, typed: &[String]) -> Result<Vec<ThreadId>> {
    let mut threads = Vec::new();
    for name in typed {
        threads.push(thread(client, name).await?);
    }
    Ok(threads)
}

pub async fn turn(client: &mut Client, thread: ThreadId, typed: &str) -> Result<TurnId> {
    let mut turns =
        client.list(method::TurnsList, TurnsList::without_items(thread), usize::MAX).await?;
    turns.retain(|turn| turn.id.to_string().contains(&typed.to_lowercase()));
    only(turns, typed, "turn", "selvedge show", |turn| turn.id.to_string()).map(|turn| turn.id)
}

pub fn only<T>(
    mut found: Vec<T>,
    typed: &str,
    noun: &str,
    listing: &str,
    describe: impl Fn(&T) -> String,
) -> Result<T> {
    if found.len() > 1 {
        bail!(
            "more than one {noun} fits; give more of its id:{}",
            found
                .iter()
                .take(10)
                .map(|candidate| format!("\n  {}", describe(candidate)))
                .collect::<String>()
        );
    }
    found.pop().with_context(|| format!("no {noun} fits {typed:?}; see `{listing}`"))
}
