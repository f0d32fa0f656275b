//! Full-text search. The index is a projection: it catches up before each search, and is rebuilt
//! if it is missing or unreadable.

use std::{collections::HashSet, fs, path::PathBuf, sync::Arc};

use anyhow::Result;
use parking_lot::Mutex;
use tantivy::{
    Index, IndexWriter, TantivyDocument, Term,
    collector::TopDocs,
    directory::MmapDirectory,
    doc,
    query::{BooleanQuery, PhraseQuery},
    schema::{
        Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
    },
    snippet::SnippetGenerator,
    tokenizer::{LowerCaser, RegexTokenizer, TextAnalyzer},
};

use crate::{
    Body, Content, Paging, Runtime, ThreadId,
    history::{Item, ThreadInfo},
    store::Query,
};

/// Scripts without spaces are indexed by the character, and found as phrases.
const WORDS: &str = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]|[\p{L}\p{N}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]{1,64}";
const WRITER_BYTES: usize = 16 << 20;
const MAX_HITS: usize = 2000;
const MAX_WORDS: usize = 32;
/// How many words one beginning stands for, in each part of the index.
const MAX_COMPLETIONS: usize = 200;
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
        let _alone = self.alone.lock();
        drop(fs::remove_dir_all(&self.folder));
    }

    /// The best threads first.
    pub fn find(&self, words: &str, archived: bool, limit: usize) -> Result<Vec<Found>> {
        let _alone = self.alone.lock();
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
            query.archived = archived;
            query.agents = agents;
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
                let key = format!("{} {}", thread.id(), turn.id);
                let text = items
                    .into_iter()
                    .filter_map(|item| text_of(item, &thread))
                    .collect::<Vec<_>>()
                    .join("\n");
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
        let searcher = open
            .index
            .reader_builder()
            .reload_policy(tantivy::ReloadPolicy::Manual)
            .try_into()?
            .searcher();
        let mut analyzer = open.index.tokenizer_for_field(open.text)?;
        let mut parts: Vec<Box<dyn tantivy::query::Query>> = Vec::new();
        for word in words.split_whitespace().take(MAX_WORDS) {
            let mut tokens = Vec::new();
            analyzer.token_stream(word).process(&mut |token| tokens.push(token.text.clone()));
            match &tokens[..] {
                [] => {}
                [beginning] => parts.push(Box::new(words_from(beginning, &searcher, open.text)?)),
                phrase => {
                    let terms = phrase.iter().map(|token| Term::from_field_text(open.text, token));
                    parts.push(Box::new(PhraseQuery::new(terms.collect())));
                }
            }
        }
        let query = BooleanQuery::intersection(parts);
        let snippets = SnippetGenerator::create(&searcher, &query, open.text)?;
        let mut found = Vec::new();
        let mut seen = HashSet::new();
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

/// Any word that starts with `beginning`. The words are listed, so that a snippet can show them.
fn words_from(beginning: &str, searcher: &tantivy::Searcher, field: Field) -> Result<BooleanQuery> {
    let mut words = std::collections::BTreeSet::new();
    for segment in searcher.segment_readers() {
        let index = segment.inverted_index(field)?;
        let mut stream = index.terms().range().ge(beginning).into_stream()?;
        for _ in 0..MAX_COMPLETIONS {
            match stream.next() {
                Some((word, _)) if word.starts_with(beginning.as_bytes()) => {
                    words.insert(String::from_utf8_lossy(word).into_owned())
                }
                _ => break,
            };
        }
    }
    Ok(BooleanQuery::new_multiterms_query(
        words.iter().map(|word| Term::from_field_text(field, word)).collect(),
    ))
}

fn newest_while<T>(
    read: impl Fn(&Paging) -> crate::Result<crate::store::Page<T>>,
    wanted: impl Fn(&T) -> bool,
) -> crate::Result<Vec<T>> {
    Paging::newest(64).all(|paging| {
        let mut page = read(paging)?;
        page.next.take_if(|_| !page.entries.iter().all(&wanted));
        page.entries.retain(&wanted);
        Ok(page)
    })
}

fn text_of(item: Item, thread: &crate::Thread) -> Option<String> {
    match item.body {
        Body::UserMessage { content, .. } | Body::Tool { result: content, .. } => {
            Some(Content::text_of(&content))
        }
        Body::AgentMessage(text) | Body::Report { text, .. } => Some(text),
        Body::Command { command, output, full_output, .. } => {
            let whole = full_output.and_then(|id| thread.output(&id.to_string()).ok());
            Some(format!("{command}\n{}", whole.unwrap_or(output)))
        }
        Body::FileChange(files) => Some(
            files.iter().map(|file| format!("{}\n{}", file.path.display(), file.hunks)).collect(),
        ),
        _ => None,
    }
}
