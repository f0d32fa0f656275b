//! Reading threads. None of this loads one.

use selvedge::{Body, Diff, Paging, Query, Thread, TurnId, TurnInfo};
use serde::Deserialize;
use serde_json::json;

use super::{
    Connection, Outcome, blocking, page_of,
    wire::{self, RpcError, params::*},
};

fn everything_as_of(as_of: Option<u64>) -> Paging {
    let mut paging = Paging::default();
    (paging.limit, paging.as_of) = (1000, as_of);
    paging
}

fn turn_with_items(
    thread: &Thread,
    info: &TurnInfo,
    view: &str,
    as_of: Option<u64>,
) -> Outcome<wire::Turn> {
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
    let items = items.into_iter().map(|item| wire::Item::of(item, thread)).collect();
    Ok(wire::Turn { items, items_view: view.into(), ..info.into() })
}

pub async fn all_turns(thread: &Thread, as_of: u64) -> Outcome<Vec<wire::Turn>> {
    let (thread, as_of) = (thread.clone(), Some(as_of));
    let read = move || {
        everything_as_of(as_of)
            .all(|paging| thread.turns(paging))?
            .iter()
            .map(|turn| turn_with_items(&thread, turn, "full", as_of))
            .collect()
    };
    blocking(read).await
}

pub fn turns_page(thread: &Thread, params: &TurnsPage, as_of: Option<u64>) -> Outcome {
    let view = params
        .items_view
        .as_deref()
        .filter(|view| ["notLoaded", "full"].contains(view))
        .unwrap_or("summary");
    let mut paging = params.page.paging(true);
    paging.as_of = as_of;
    page_of(thread.turns(&paging)?, |turn| turn_with_items(thread, &turn, view, as_of))
}

pub async fn read(client: &Connection, params: ThreadRead) -> Outcome {
    let (thread, info) = client.thread(params.thread_id)?;
    let last_seq = info.last_seq;
    let turns = if params.include_turns == Some(true) {
        all_turns(&thread, last_seq).await?
    } else {
        Vec::new()
    };
    Ok(json!({ "thread": wire::Thread { turns, ..client.describe(info) }, "lastSeq": last_seq }))
}

pub async fn list(client: &Connection, params: ThreadList) -> Outcome {
    if let Some(ancestor) = params.parent_thread_id.or(params.ancestor_thread_id) {
        let agents =
            client.thread(ancestor)?.0.descendants()?.into_iter().map(|info| client.describe(info));
        let wanted = agents.filter(|agent| {
            params.parent_thread_id.is_none_or(|parent| agent.parent_thread_id == Some(parent))
        });
        return Ok(json!({ "data": wanted.collect::<Vec<_>>(), "nextCursor": null }));
    }
    let mut query = Query::default();
    query.archived = params.archived == Some(true);
    query.agents = params.source_kinds.is_some_and(|kinds| {
        !kinds.is_empty() && kinds.iter().all(|kind| kind.starts_with("subAgent"))
    });
    query.by_creation = params.sort_key.is_none_or(|key| key == "created_at");
    query.containing = params.search_term;
    let cwds =
        params.cwd.map(|cwd| if cwd.is_array() { cwd } else { json!([cwd]) }).unwrap_or(json!([]));
    let cwds = Vec::<std::path::PathBuf>::deserialize(cwds)
        .map_err(|error| RpcError::new(RpcError::BAD_PARAMS, error))?;
    query.cwds = cwds.into_iter().map(|cwd| cwd.canonicalize().unwrap_or(cwd)).collect();
    let (runtime, paging) = (client.server.runtime.clone(), params.page.paging(true));
    page_of(blocking(move || Ok(runtime.list(&query, &paging)?)).await?, |info| {
        Ok(client.describe(info))
    })
}

pub async fn loaded(client: &Connection, params: Page) -> Outcome {
    let mut ids: Vec<_> =
        client.server.runtime.loaded().await?.iter().map(ToString::to_string).collect();
    ids.retain(|id| params.cursor.as_ref().is_none_or(|cursor| id >= cursor));
    ids.sort();
    let rest = ids.split_off(params.limit.unwrap_or(usize::MAX).max(1).min(ids.len()));
    Ok(json!({ "data": ids, "nextCursor": rest.first() }))
}

pub async fn search(client: &Connection, params: ThreadSearch) -> Outcome {
    let skip: usize = params
        .page
        .cursor
        .as_deref()
        .map_or(Ok(0), str::parse)
        .map_err(|_| "that is not a cursor of a search".to_string())?;
    let (server, end) = (
        client.server.clone(),
        skip.saturating_add(params.page.limit.unwrap_or(25).clamp(1, 1000)),
    );
    let find = move || {
        let archived = params.archived == Some(true);
        let mut query = Query::default();
        (query.archived, query.containing) = (archived, Some(params.search_term.clone()));
        let mut found = server
            .search
            .find(&params.search_term, archived, end.saturating_add(1))
            .map_err(|error| RpcError::new(RpcError::INTERNAL, error))?;
        // Names are not in the index, and a part of a word finds them too.
        for info in server.runtime.list(&query, &Paging::newest(25))?.entries {
            if found.iter().all(|(other, _)| other.id != info.id) {
                found.push((info.clone(), info.preview));
            }
        }
        Ok(found)
    };
    let found = blocking(find).await?;
    let next = (found.len() > end).then(|| end.to_string());
    let data = found
        .into_iter()
        .take(end)
        .skip(skip)
        .map(|(info, snippet)| json!({ "thread": client.describe(info), "snippet": snippet }));
    Ok(json!({ "data": data.collect::<Vec<_>>(), "nextCursor": next }))
}

pub async fn turns(client: &Connection, params: TurnsList) -> Outcome {
    turns_page(&client.thread(params.thread_id)?.0, &params.turns, params.as_of)
}

pub async fn items(client: &Connection, params: ItemsList) -> Outcome {
    let (thread, _) = client.thread(params.thread_id)?;
    let (turn, mut paging) =
        (params.turn_id.map(|id| thread.turn(id)).transpose()?, params.page.paging(false));
    paging.as_of = params.as_of;
    page_of(thread.items(turn.as_ref(), &paging)?, |item| {
        Ok(json!({ "turnId": item.turn, "item": wire::Item::of(item, &thread) }))
    })
}

pub async fn receipts(client: &Connection, params: PagedOfThread) -> Outcome {
    let (thread, _) = client.thread(params.thread_id)?;
    blocking(move || {
        page_of(thread.receipts(&params.page.paging(false))?, |receipt| {
            Ok(wire::Receipt::from(receipt))
        })
    })
    .await
}

pub async fn output(client: &Connection, params: OutputRead) -> Outcome {
    Ok(json!({ "text": client.thread(params.thread_id)?.0.output(&params.output_id)? }))
}

pub fn diff_of(thread: &Thread, turn: Option<TurnId>) -> Outcome<Option<(TurnId, Diff)>> {
    let turns = turn.map_or_else(
        || {
            thread
                .turns(&Paging::newest(1000))
                .map(|page| page.entries.iter().map(|turn| turn.id).collect())
        },
        |turn| Ok(vec![turn]),
    )?;
    for turn in turns {
        if let Some(diff) = thread.diff(turn)?.filter(|diff| *diff != Diff::default()) {
            return Ok(Some((turn, diff)));
        }
    }
    Ok(None)
}

pub async fn diff(client: &Connection, params: OfTurn) -> Outcome {
    let (turn, diff) = diff_of(&client.thread(params.thread_id)?.0, params.turn_id)?.unzip();
    let diff = diff.unwrap_or_default();
    Ok(json!({ "turnId": turn, "diff": diff.unified, "skipped": diff.skipped }))
}
