//! A folder on its way to a worker: an archive, cut where its content says, so that a change moves few cuts.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    chunks::{AT_ONCE, Chunks, MAX_CHUNK_BYTES, digest},
    nats::{Refused, retry_until_answered},
};

const MAX_WORKSPACE_BYTES: u64 = 8 << 30;

fn archive(folder: &Path, into: impl Write) -> Result<()> {
    let mut builder = tar::Builder::new(io::BufWriter::new(into));
    builder.mode(tar::HeaderMode::Deterministic);
    builder.follow_symlinks(false);
    builder.sparse(false);
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut bytes = 0;
    for entry in walk.build().skip(1) {
        let entry = entry?;
        bytes += entry.metadata()?.len();
        ensure!(
            bytes <= MAX_WORKSPACE_BYTES,
            "it is larger than {MAX_WORKSPACE_BYTES} bytes; have git ignore more"
        );
        builder.append_path_with_name(entry.path(), entry.path().strip_prefix(folder)?)?;
    }
    Ok(builder.into_inner()?.flush()?)
}

/// Sends the chunks that the engine lacks, and returns the digests of all.
pub(super) async fn send(chunks: &Chunks<'_>, folder: PathBuf) -> Result<Vec<String>> {
    let mut stored = HashSet::<String>::from_iter(retry_until_answered(|| chunks.digests()).await?);
    let (reader, writer) = io::pipe()?;
    let (new, mut unsent) = mpsc::channel(AT_ONCE);
    let archiving = spawn_blocking(move || archive(&folder, writer));
    let cutting = spawn_blocking(move || -> Result<_> {
        let mut digests = Vec::new();
        for chunk in fastcdc::v2020::StreamCDC::new(
            reader,
            MAX_CHUNK_BYTES / 8,
            MAX_CHUNK_BYTES / 2,
            MAX_CHUNK_BYTES,
        ) {
            let bytes = Bytes::from(chunk?.data);
            let name = digest(&bytes);
            if stored.insert(name.clone()) {
                new.blocking_send(bytes)?;
            }
            digests.push(name);
        }
        Ok(digests)
    });
    let unsent = stream::poll_fn(|cx| unsent.poll_recv(cx)).map(Ok);
    unsent
        .try_for_each_concurrent(AT_ONCE, async |bytes| chunks.put(bytes).await.map(drop))
        .await?;
    archiving
        .await?
        .map_err(|error| Refused(format!("the workspace cannot be sent: {error:#}")))?;
    cutting.await?
}

/// The chunks that a worker has fetched lately.
pub(super) struct Cache {
    pub folder: PathBuf,
    pub keep: Duration,
}

impl Cache {
    async fn get(&self, chunks: &Chunks<'_>, wanted: String) -> Result<Bytes> {
        let path = self.folder.join(digest(wanted.as_bytes()));
        if let Some(bytes) =
            tokio::fs::read(&path).await.ok().filter(|bytes| digest(bytes) == wanted)
        {
            drop(File::open(&path).and_then(|file| file.set_modified(SystemTime::now())));
            return Ok(bytes.into());
        }
        let bytes = chunks.get(wanted).await?;
        drop(tokio::fs::write(path, &bytes).await);
        Ok(bytes)
    }

    pub fn prune(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age >= self.keep) {
                drop(fs::remove_file(entry.path()));
            }
        }
    }

    /// Writes nothing outside `folder`, and nothing into a `.git`.
    pub async fn fetch(
        &self,
        chunks: &Chunks<'_>,
        digests: Vec<String>,
        folder: PathBuf,
    ) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::tempfile_in(&self.folder)?;
        let mut pieces =
            stream::iter(digests).map(|digest| self.get(chunks, digest)).buffered(AT_ONCE);
        while let Some(piece) = pieces.try_next().await? {
            file.write_all(&piece)?;
        }
        file.rewind()?;
        spawn_blocking(move || unpack(file, &folder))
            .await?
            .context("the workspace cannot be unpacked")
    }
}

fn unpack(archive: impl io::Read, folder: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(io::BufReader::new(archive));
    let mut links = HashSet::new();
    archive.set_preserve_mtime(false);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let kind = entry.header().entry_type();
        let is_plain = path.components().all(is_plain_name);
        // An entry beneath a link could be written outside the folder.
        let is_through_link = path.ancestors().any(|above| links.contains(above));
        ensure!(
            is_plain && !is_through_link && (kind.is_file() || kind.is_dir() || kind.is_symlink()),
            "{} is not allowed in a workspace's archive",
            path.display()
        );
        if kind.is_symlink() {
            links.insert(path);
        }
        entry.unpack_in(folder)?;
    }
    Ok(())
}

fn is_plain_name(part: std::path::Component<'_>) -> bool {
    matches!(part, std::path::Component::Normal(name) if !name.eq_ignore_ascii_case(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_reaches_neither_git_nor_through_a_link() {
        for file in [".git/config", "a/.GIT/config", "link/config"] {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join(".git")).unwrap();
            let mut builder = tar::Builder::new(Vec::new());
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            header.set_entry_type(tar::EntryType::Symlink);
            builder.append_link(&mut header.clone(), "link", ".git").unwrap();
            header.set_entry_type(tar::EntryType::Regular);
            builder.append_data(&mut header, file, io::empty()).unwrap();
            let refusal = unpack(&builder.into_inner().unwrap()[..], folder.path()).unwrap_err();
            assert_eq!(
                refusal.to_string(),
                format!("{file} is not allowed in a workspace's archive")
            );
        }
    }
}
