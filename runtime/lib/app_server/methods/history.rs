//! Reading threads. None of this loads one.

use super::{Connection, Outcome, blocking, describe_as_of_now, page_of};
use crate::{
    Body, Paging, Thread, ThreadId, TurnId,
    app_server::{AppServer, search::Found},
    history::{Diff, TurnInfo},
    protocol::{self, Item, Receipt, RpcError, Turn, params::*, replies::*},
    store::Query,
};

const MAX_PAGE: usize = 1000;
const SEARCH_PAGE: usize = 25;

fn everything_as_of(as_of: Option<u64>) -> Paging {
    let mut paging = Paging::default();
    paging.limit = MAX_PAGE;
    paging.as_of = as_of;
    paging
}

fn turn_with_items(
    thread: &Thread,
    info: &TurnInfo,
    view: &str,
    as_of: Option<u64>,
) -> Outcome<Turn> {
    let mut items = if view == "notLoaded" {
        Vec::new()
    } else {
        everything_as_of(as_of).all(|paging| thread.items(Some(info), paging))?
    };
    if view == "summary" {
        let last_answer = items
            .iter()
            .rfind(|item| matches!(item.body, Body::AgentMessage(_)))
            .map(|item| item.id);
        items.retain(|item| {
            matches!(item.body, Body::UserMessage { .. } | Body::Report { .. })
                || Some(item.id) == last_answer
        });
    }
    let items = items.into_iter().map(|item| Item::of(item, thread)).collect();
    Ok(Turn { items, items_view: view.into(), ..info.into() })
}

pub async fn all_turns(thread: &Thread, as_of: u64) -> Outcome<Vec<Turn>> {
    let thread = thread.clone();
    let as_of = Some(as_of);
    blocking(move || {
        let turns = everything_as_of(as_of).all(|paging| thread.turns(paging))?;
        turns.iter().map(|turn| turn_with_items(&thread, turn, "full", as_of)).collect()
    })
    .await
}

pub fn turns_page(
    thread: &Thread,
    params: &TurnsPage,
    as_of: Option<u64>,
) -> Outcome<Listed<Turn>> {
    let named = params.items_view.as_deref();
    let view = named.filter(|view| ["notLoaded", "full"].contains(view)).unwrap_or("summary");
    let mut paging = params.page.paging(true);
    paging.as_of = as_of;
    page_of(thread.turns(&paging)?, |turn| turn_with_items(thread, &turn, view, as_of))
}

pub async fn read(client: &Connection, params: ThreadRead) -> Outcome<ThreadAsRead> {
    let thread = client.server.runtime.thread(params.thread_id);
    let info = thread.info()?;
    let mut read = ThreadAsRead { last_seq: info.last_seq, thread: client.describe(info) };
    if params.include_turns == Some(true) {
        read.thread.turns = all_turns(&thread, read.last_seq).await?;
    }
    Ok(read)
}

pub async fn list(client: &Connection, params: ThreadList) -> Outcome<Listed<protocol::Thread>> {
    if let Some(ancestor) = params.parent_thread_id.or(params.ancestor_thread_id) {
        let agents = client.thread(ancestor)?.descendants()?;
        let is_wanted = |agent: &protocol::Thread| {
            params.parent_thread_id.is_none_or(|parent| agent.parent_thread_id == Some(parent))
        };
        return Ok(agents
            .into_iter()
            .map(|info| client.describe(info))
            .filter(is_wanted)
            .collect());
    }
    let mut query = Query::default();
    query.archived = params.archived == Some(true);
    query.agents = params.source_kinds.is_some_and(|kinds| {
        !kinds.is_empty() && kinds.iter().all(|kind| kind.starts_with("subAgent"))
    });
    query.by_creation = params.sort_key.is_none_or(|key| key == "created_at");
    query.containing = params.search_term;
    query.under = params.under;
    let folders = match params.cwd {
        Some(Folders::One(folder)) => vec![folder],
        Some(Folders::Several(folders)) => folders,
        None => Vec::new(),
    };
    query.cwds = folders.into_iter().map(|cwd| cwd.canonicalize().unwrap_or(cwd)).collect();
    let runtime = client.server.runtime.clone();
    let paging = params.page.paging(true);
    let page = blocking(move || Ok(runtime.list(&query, &paging)?)).await?;
    let mut data = Vec::new();
    for info in page.entries {
        data.push(describe_as_of_now(&client.server.runtime, info).await);
    }
    Ok(Listed { data, next_cursor: page.next, backwards_cursor: page.first })
}

pub async fn loaded(client: &Connection, params: Page) -> Outcome<Listed<ThreadId>> {
    let mut data = client.server.runtime.loaded().await?;
    data.retain(|id| params.cursor.as_ref().is_none_or(|cursor| id.to_string() >= *cursor));
    data.sort();
    let rest = data.split_off(params.limit.unwrap_or(usize::MAX).max(1).min(data.len()));
    Ok(Listed { data, next_cursor: rest.first().map(ToString::to_string), backwards_cursor: None })
}

/// There are more than `most` if there are more to be had.
fn find(server: &AppServer, words: String, archived: bool, most: usize) -> Outcome<Vec<Found>> {
    let mut found =
        server.search.find(&words, archived, most.saturating_add(1)).map_err(RpcError::internal)?;
    // Names are not in the index, and a part of a word finds them too.
    let mut by_name = Query::default();
    by_name.archived = archived;
    by_name.containing = Some(words);
    for info in server.runtime.list(&by_name, &Paging::newest(SEARCH_PAGE))?.entries {
        if found.iter().all(|other| other.info.id != info.id) {
            found.push(Found { snippet: info.preview.clone(), info, turn: None });
        }
    }
    Ok(found)
}

pub async fn search(client: &Connection, params: ThreadSearch) -> Outcome<Listed<Hit>> {
    let skip = params.page.cursor.as_deref().map_or(Ok(0), str::parse::<usize>);
    let skip = skip.map_err(|_| RpcError::refused("that is not a cursor of a search"))?;
    let end = skip.saturating_add(params.page.limit.unwrap_or(SEARCH_PAGE).clamp(1, MAX_PAGE));
    let server = client.server.clone();
    let archived = params.archived == Some(true);
    let found = blocking(move || find(&server, params.search_term, archived, end)).await?;
    let next_cursor = (found.len() > end).then(|| end.to_string());
    let hit = |found: Found| Hit {
        thread: client.describe(found.info),
        snippet: found.snippet,
        turn_id: found.turn,
    };
    Ok(Listed { next_cursor, ..found.into_iter().take(end).skip(skip).map(hit).collect() })
}

pub async fn turns(client: &Connection, params: TurnsList) -> Outcome<Listed<Turn>> {
    turns_page(&client.thread(params.thread_id)?, &params.turns, params.as_of)
}

pub async fn items(client: &Connection, params: ItemsList) -> Outcome<Listed<ItemInTurn>> {
    let thread = client.thread(params.thread_id)?;
    let turn = params.turn_id.map(|id| thread.turn(id)).transpose()?;
    let mut paging = params.page.paging(false);
    paging.as_of = params.as_of;
    page_of(thread.items(turn.as_ref(), &paging)?, |item| {
        Ok(ItemInTurn { turn_id: item.turn, item: Item::of(item, &thread) })
    })
}

pub async fn receipts(client: &Connection, params: PagedOfThread) -> Outcome<Listed<Receipt>> {
    let thread = client.thread(params.thread_id)?;
    blocking(move || {
        page_of(thread.receipts(&params.page.paging(false))?, |receipt| Ok(receipt.into()))
    })
    .await
}

pub async fn output(client: &Connection, params: OutputRead) -> Outcome<Text> {
    Ok(Text { text: client.thread(params.thread_id)?.output(&params.output_id)? })
}

/// Of `turn`, or else of the latest turn that changed files.
pub fn diff_of(thread: &Thread, turn: Option<TurnId>) -> Outcome<Option<(TurnId, Diff)>> {
    let turns = match turn {
        Some(turn) => vec![turn],
        None => {
            thread.turns(&Paging::newest(MAX_PAGE))?.entries.iter().map(|turn| turn.id).collect()
        }
    };
    for turn in turns {
        if let Some(diff) = thread.diff(turn)?.filter(|diff| *diff != Diff::default()) {
            return Ok(Some((turn, diff)));
        }
    }
    Ok(None)
}

/// What the running turn has changed so far, unless another turn is `wanted`.
async fn running_diff(
    thread: &Thread,
    wanted: Option<TurnId>,
) -> Outcome<Option<crate::job::TurnChanges>> {
    if thread.info()?.status == crate::history::Status::Idle {
        return Ok(None);
    }
    let latest = thread.changes().await?.pop();
    Ok(latest.filter(|latest| latest.is_running && wanted.is_none_or(|turn| turn == latest.turn)))
}

pub async fn diff(client: &Connection, params: DiffRead) -> Outcome<TurnDiff> {
    let thread = client.thread(params.turn.thread_id)?;
    let (turn_id, diff) = match params.all {
        Some(true) => (None, Some(thread.whole_diff().await?)),
        _ => match running_diff(&thread, params.turn.turn_id).await? {
            Some(running) => (Some(running.turn), Some(running.diff)),
            None => diff_of(&thread, params.turn.turn_id)?.unzip(),
        },
    };
    let diff = diff.unwrap_or_default();
    Ok(TurnDiff { turn_id, diff: diff.unified, skipped: diff.skipped })
}

/// Of the thread and its sub-agents, oldest first.
pub async fn changes(client: &Connection, params: OfThread) -> Outcome<Listed<TurnChanges>> {
    let agents = client.thread(params.thread_id)?.descendants()?;
    let mut all = Vec::new();
    for thread_id in agents.iter().map(|agent| agent.id).chain([params.thread_id]) {
        let turns = client.server.runtime.thread(thread_id).changes().await?;
        all.extend(turns.into_iter().map(|changes| TurnChanges {
            thread_id,
            turn_id: changes.turn,
            prompt: changes.prompt,
            is_running: changes.is_running,
            at_ms: changes.at,
            diff: changes.diff.unified,
            skipped: changes.diff.skipped,
            is_undone: changes.is_undone,
        }));
    }
    all.sort_by_key(|turn| turn.at_ms);
    Ok(all.into_iter().collect())
}
