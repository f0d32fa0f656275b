//! Full-text search. The index is a projection: it catches up before each search, and is rebuilt
//! if it is missing or unreadable.

use std::{
    collections::HashSet,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use crate::{Body, Content, Item, Paging, Query, Runtime, ThreadId, ThreadInfo};
use anyhow::Result;
use tantivy::{
    Index, IndexWriter, TantivyDocument, Term,
    collector::TopDocs,
    directory::MmapDirectory,
    doc,
    query::{BooleanQuery, PhraseQuery, TermQuery},
    schema::{
        Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
    },
    snippet::SnippetGenerator,
    tokenizer::{LowerCaser, RegexTokenizer, TextAnalyzer},
};

use super::lock;

/// Scripts without spaces are indexed by the character, and found as phrases.
const WORDS: &str = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]|[\p{L}\p{N}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]{1,64}";
const WRITER_BYTES: usize = 16 << 20;
const MAX_HITS: usize = 2000;
const MAX_WORDS: usize = 32;
/// Covers commits that were decided before a catch-up and became visible after it.
const OVERLAP_MS: u64 = 5000;

#[derive(Clone)]
pub struct Search {
    runtime: Runtime,
    folder: PathBuf,
    alone: Arc<Mutex<()>>,
}

pub struct Found {
    pub info: ThreadInfo,
    pub snippet: String,
    pub turn: Option<crate::TurnId>,
}

struct Open {
    index: Index,
    turn: Field,
    text: Field,
}

impl Search {
    pub fn new(runtime: Runtime, folder: PathBuf) -> Self {
        Self { folder, runtime, alone: Arc::default() }
    }

    fn open(&self) -> Result<Open> {
        let mut schema = Schema::builder();
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("words")
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let turn = schema.add_text_field("turn", STRING | STORED);
        let text = schema.add_text_field(
            "text",
            TextOptions::default().set_indexing_options(indexing).set_stored(),
        );
        fs::create_dir_all(&self.folder)?;
        let index = Index::open_or_create(MmapDirectory::open(&self.folder)?, schema.build())?;
        index.tokenizers().register(
            "words",
            TextAnalyzer::builder(RegexTokenizer::new(WORDS)?).filter(LowerCaser).build(),
        );
        Ok(Open { index, turn, text })
    }

    /// Drops the index, and with it all text of threads that are gone.
    pub fn clear(&self) {
        let _alone = lock(&self.alone);
        drop(fs::remove_dir_all(&self.folder));
    }

    /// The best threads first.
    pub fn find(&self, words: &str, archived: bool, limit: usize) -> Result<Vec<Found>> {
        let _alone = lock(&self.alone);
        let attempt = || {
            self.open().and_then(|open| {
                self.catch_up(&open).and_then(|()| self.query(&open, words, archived, limit))
            })
        };
        attempt().or_else(|error| {
            tracing::warn!(%error, "rebuilding the search index");
            drop(fs::remove_dir_all(&self.folder));
            attempt()
        })
    }

    fn catch_up(&self, open: &Open) -> Result<()> {
        let since = open
            .index
            .load_metas()?
            .payload
            .and_then(|time| time.parse().ok())
            .unwrap_or(0u64)
            .saturating_sub(OVERLAP_MS);
        let began = jiff::Timestamp::now().as_millisecond();
        let mut writer: IndexWriter = open.index.writer_with_num_threads(1, WRITER_BYTES)?;
        let mut changed = self.runtime.unfinished()?;
        for (archived, agents) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut query = Query::default();
            (query.archived, query.agents) = (archived, agents);
            changed.extend(newest_while(
                |paging| self.runtime.list(&query, paging),
                |info| info.updated_at >= since,
            )?);
        }
        for thread in
            changed.iter().filter(|info| !info.ephemeral).map(|info| self.runtime.thread(info.id))
        {
            for turn in newest_while(
                |paging| thread.turns(paging),
                |turn| turn.ended_at.is_none_or(|at| at >= since),
            )? {
                let items = Paging::default().all(|paging| thread.items(Some(&turn), paging))?;
                let (key, text) = (
                    format!("{} {}", thread.id(), turn.id),
                    items.into_iter().filter_map(text_of).collect::<Vec<_>>().join("\n"),
                );
                writer.delete_term(Term::from_field_text(open.turn, &key));
                writer.add_document(doc!(open.turn => key, open.text => text))?;
            }
        }
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(&began.to_string());
        commit.commit()?;
        Ok(writer.wait_merging_threads()?)
    }

    fn query(&self, open: &Open, words: &str, archived: bool, limit: usize) -> Result<Vec<Found>> {
        let mut analyzer = open.index.tokenizer_for_field(open.text)?;
        let phrases = words.split_whitespace().take(MAX_WORDS).filter_map(
            |word| -> Option<Box<dyn tantivy::query::Query>> {
                let mut terms = Vec::new();
                analyzer.token_stream(word).process(&mut |token| {
                    terms.push(Term::from_field_text(open.text, &token.text))
                });
                Some(if terms.len() > 1 {
                    Box::new(PhraseQuery::new(terms))
                } else {
                    Box::new(TermQuery::new(terms.pop()?, IndexRecordOption::WithFreqs))
                })
            },
        );
        let query = BooleanQuery::intersection(phrases.collect());
        let searcher = open
            .index
            .reader_builder()
            .reload_policy(tantivy::ReloadPolicy::Manual)
            .try_into()?
            .searcher();
        let snippets = SnippetGenerator::create(&searcher, &query, open.text)?;
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for (_, address) in
            searcher.search(&query, &TopDocs::with_limit(MAX_HITS).order_by_score())?
        {
            let hit: TantivyDocument = searcher.doc(address)?;
            let Some((thread, turn)) =
                hit.get_first(open.turn).and_then(|key| key.as_str()?.split_once(' '))
            else {
                continue;
            };
            let thread = self.runtime.thread(thread.parse::<ThreadId>()?);
            // The turn may have been reverted since it was indexed.
            if !seen.contains(&thread.id())
                && let (Ok(info), Ok(turn)) = (thread.info(), thread.turn(turn.parse()?))
                && info.archived == archived
            {
                seen.insert(info.id);
                found.push(Found {
                    info,
                    snippet: snippets.snippet_from_doc(&hit).fragment().into(),
                    turn: Some(turn.id),
                });
            }
            if found.len() >= limit {
                break;
            }
        }
        Ok(found)
    }
}

fn newest_while<T>(
    read: impl Fn(&Paging) -> crate::Result<crate::Page<T>>,
    wanted: impl Fn(&T) -> bool,
) -> crate::Result<Vec<T>> {
    Paging::newest(64).all(|paging| {
        let mut page = read(paging)?;
        page.next.take_if(|_| !page.entries.iter().all(&wanted));
        page.entries.retain(&wanted);
        Ok(page)
    })
}

fn text_of(item: Item) -> Option<String> {
    match item.body {
        Body::UserMessage { content, .. } | Body::Tool { result: content, .. } => {
            Some(Content::text_of(&content))
        }
        Body::AgentMessage(text) | Body::Report { text, .. } => Some(text),
        Body::Command { command, output, .. } => Some(format!("{command}\n{output}")),
        Body::FileChange(files) => Some(
            files.iter().map(|file| format!("{}\n{}", file.path.display(), file.hunks)).collect(),
        ),
        _ => None,
    }
}
