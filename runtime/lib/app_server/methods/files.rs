//! Finding files by a few letters of their paths.

use std::{cmp::Reverse, path::Path};

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};

use super::{Outcome, blocking};
use crate::{
    app_server::connection::Connection,
    protocol::editing::{FileSearch, FoundFile, FoundFiles},
};

const MAX_ENTRIES: usize = 200_000;
const MAX_FOUND: usize = 50;
const MAX_ROOTS: usize = 16;

fn find_in(root: &Path, pattern: &Pattern) -> Vec<FoundFile> {
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut characters = Vec::new();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git");
    let found = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(root).ok()?.to_str()?;
        let mut indices = Vec::new();
        let score =
            pattern.indices(Utf32Str::new(path, &mut characters), &mut matcher, &mut indices)?;
        indices.sort_unstable();
        indices.dedup();
        Some(FoundFile {
            root: root.into(),
            path: path.into(),
            file_name: entry.file_name().to_str()?.into(),
            match_type: if entry.file_type()?.is_dir() { "directory" } else { "file" }.into(),
            score,
            indices,
        })
    };
    walk.build().flatten().skip(1).take(MAX_ENTRIES).filter_map(found).collect()
}

pub async fn search(client: &Connection, params: FileSearch) -> Outcome<FoundFiles> {
    let folder = client.folder();
    blocking(move || {
        let pattern = Pattern::new(
            &params.query,
            CaseMatching::Ignore,
            Normalization::Smart,
            AtomKind::Fuzzy,
        );
        let roots = params.roots.iter().take(MAX_ROOTS);
        let mut files: Vec<_> =
            roots.flat_map(|root| find_in(&folder.join(root), &pattern)).collect();
        files.sort_by_cached_key(|file| (Reverse(file.score), file.path.len(), file.path.clone()));
        files.truncate(MAX_FOUND);
        Ok(FoundFiles { files })
    })
    .await
}
