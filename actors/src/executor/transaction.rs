//! Changing several files, all or none. Running it again finishes a run that was cut short.

use std::{
    io,
    path::{Path, PathBuf},
};

use selvedge_sandbox::{Files, failpoint};

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file's bytes and mode; `None` for no file.
pub(super) type Content = Option<(Vec<u8>, Option<u32>)>;

pub(super) struct Swap {
    pub path: PathBuf,
    pub before: Content,
    pub after: Content,
}

pub(super) struct Failure {
    pub cause: String,
    /// The files that could not be put back.
    pub left_changed: Vec<PathBuf>,
    /// The files that an earlier run may have written, and that someone else has changed since.
    pub in_doubt: Vec<PathBuf>,
}

pub(super) fn read(files: &Files, path: &Path) -> io::Result<Content> {
    Ok(files.read(path, MAX_FILE_BYTES)?.map(|(bytes, mode)| (bytes, Some(mode))))
}

fn bytes(content: &Content) -> Option<&[u8]> {
    content.as_ref().map(|content| &content.0[..])
}

/// `resumed` says that an earlier run may have written some of the files, the last one only in part.
pub(super) fn run(files: &Files, swaps: &[Swap], resumed: bool) -> Result<(), Failure> {
    let (mut touched, mut foreign) = (Vec::new(), Vec::new());
    // Files are written in order, so an earlier run finished those before this one.
    let mut reached = 0;
    for (at, swap) in swaps.iter().enumerate() {
        let begins = |now: &Content, whole: &Content| {
            bytes(now).zip(bytes(whole)).is_some_and(|(now, whole)| whole.starts_with(now))
        };
        match read(files, &swap.path) {
            Ok(now) if bytes(&now) == bytes(&swap.before) => {}
            Ok(now)
                if resumed
                    && (bytes(&now) == bytes(&swap.after)
                        || begins(&now, &swap.after)
                        || begins(&now, &swap.before)) =>
            {
                touched.push(swap);
                // A mere start of the old content may be the user's doing.
                if bytes(&now) == bytes(&swap.after) || !begins(&now, &swap.before) {
                    reached = at + 1;
                }
            }
            _ => foreign.push(at),
        }
    }
    let mut folders = Vec::new();
    let cause = if foreign.iter().all(|at| *at < reached) {
        let ours = swaps.iter().enumerate().filter(|(at, _)| !foreign.contains(at));
        let failed = ours.map(|(_, swap)| swap).find_map(|swap| {
            failpoint("patch.before_file");
            touched.push(swap);
            put(files, &swap.path, &swap.after, &mut folders)
                .err()
                .map(|error| format!("{} could not be written: {error}", swap.path.display()))
        });
        failpoint("patch.after_files");
        let Some(cause) = failed else { return Ok(()) };
        cause
    } else {
        let names: Vec<_> = foreign.iter().map(|at| swaps[*at].path.to_string_lossy()).collect();
        format!("{} changed meanwhile", names.join(", "))
    };
    let restored = |swap: &Swap| {
        read(files, &swap.path).is_ok_and(|now| now == swap.before)
            || put(files, &swap.path, &swap.before, &mut Vec::new()).is_ok()
    };
    let left_changed =
        touched.iter().rev().filter(|swap| !restored(swap)).map(|swap| swap.path.clone()).collect();
    for folder in folders.iter().rev() {
        drop(files.remove_folder(folder));
    }
    let in_doubt = foreign
        .iter()
        .filter(|at| resumed && **at <= reached)
        .map(|at| swaps[*at].path.clone())
        .collect();
    Err(Failure { cause, left_changed, in_doubt })
}

fn put(files: &Files, path: &Path, content: &Content, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let Some((bytes, mode)) = content else {
        return if path.symlink_metadata().is_ok() { files.remove(path) } else { Ok(()) };
    };
    let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        files.create_folder(folder)?;
        made.push(folder.into());
    }
    files.write(path, bytes, *mode)
}
