//! Storing a path that need not be UTF-8. bincode writes bytes as it writes a string, so this also
//! reads the paths that were stored as strings.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serializer};

/// For `#[serde(with)]`. Text for people gets the path as it is displayed.
pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.serialize_str(&path.to_string_lossy())
    } else {
        serializer.serialize_bytes(path.as_os_str().as_bytes())
    }
}

/// For `#[serde(with)]`.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    if deserializer.is_human_readable() {
        return PathBuf::deserialize(deserializer);
    }
    Ok(OsString::from_vec(Vec::deserialize(deserializer)?).into())
}

/// `path` as receipts and diffs hold it: with U+FFFD for the bytes that are not UTF-8.
pub fn displayable(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}
