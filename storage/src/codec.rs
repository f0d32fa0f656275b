//! A stored value is one byte of format version, then bincode.
//!
//! bincode is positional: a stored enum may gain variants at its end, and any other change to a
//! stored type needs a new version. JSON is stored as text.

use bincode::config::{Config, standard};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Digest, Error, Result};

/// The format that this release writes.
pub const FORMAT: u8 = 3;
const MAX_VALUE_BYTES: usize = 64 << 20;
/// bincode counts decoded sizes, in which a one-byte integer takes eight.
const MAX_DECODED_BYTES: usize = 8 * MAX_VALUE_BYTES;

fn config() -> impl Config {
    standard().with_limit::<MAX_DECODED_BYTES>()
}

/// Encodes `value`, refusing what is too large to be read back.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    encode_as(FORMAT, value)
}

/// A digest of `value` that no new format changes, so that it can be compared with a stored one.
pub fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<Digest> {
    Ok(blake3::hash(&encode_as(1, value)?))
}

/// The format that `bytes` were written in.
pub fn format_of(bytes: &[u8]) -> Option<u8> {
    bytes.first().copied()
}

fn encode_as<T: Serialize + ?Sized>(format: u8, value: &T) -> Result<Vec<u8>> {
    let mut bytes = vec![format];
    bincode::serde::encode_into_std_write(value, &mut bytes, config())
        .map_err(|error| Error::Value(error.to_string()))?;
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(Error::Value(format!("it is larger than {MAX_VALUE_BYTES} bytes")));
    }
    Ok(bytes)
}

/// Decodes what [`encode`] wrote, in this format or an earlier one. Whoever changes a stored type
/// must rewrite its old values before anything reads them as the new type.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes {
        [1..=FORMAT, body @ ..] => match bincode::serde::decode_from_slice(body, config()) {
            Ok((value, used)) if used == body.len() => Ok(value),
            Ok(_) => Err(Error::Value("bytes follow its end".into())),
            Err(error) => Err(Error::Value(error.to_string())),
        },
        [newer, ..] if *newer > FORMAT => Err(Error::NewerFormat(newer.to_string())),
        _ => Err(Error::Value("it has no format version".into())),
    }
}
