//! Reading a page as text. This runs inside the sandbox, as any other client of the proxy.

use std::time::Duration;

use reqwest::{header::CONTENT_TYPE, redirect::Policy};

use crate::Failure;

const MAX_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 10;
const STALL: Duration = Duration::from_secs(60);
const WIDTH: usize = 200;

/// Prints the page, and returns an exit status.
pub fn fetch(url: &str) -> i32 {
    drop(std::sync::Arc::unwrap_or_clone(crate::cryptography()).install_default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Failure::from).and_then(|runtime| runtime.block_on(read(url))) {
        Ok((is_success, text)) => {
            println!("{text}");
            i32::from(!is_success)
        }
        Err(error) => {
            let causes = std::iter::successors(error.source(), |cause| (*cause).source());
            println!(
                "{}",
                causes.fold(error.to_string(), |words, cause| format!("{words}: {cause}"))
            );
            1
        }
    }
}

async fn read(url: &str) -> Result<(bool, String), Failure> {
    let client = reqwest::Client::builder()
        .redirect(Policy::limited(MAX_REDIRECTS))
        .user_agent(concat!("selvedge/", env!("CARGO_PKG_VERSION")));
    let mut response = client.build()?.get(url).send().await?;
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let kind = kind.unwrap_or("text/plain").to_lowercase();
    let mut head = format!("{} {}", response.status(), response.url());
    if !["text/", "json", "xml", "javascript", "yaml", "toml"]
        .iter()
        .any(|text| kind.contains(text))
    {
        return Err(
            format!("{head} is {kind}, which is no text; download it with a command").into()
        );
    }
    let mut bytes = Vec::new();
    while let Some(more) = tokio::time::timeout(STALL, response.chunk()).await?? {
        bytes.extend(more);
        if bytes.len() > MAX_BYTES {
            bytes.truncate(MAX_BYTES);
            head += &format!("\n[Only its first {MAX_BYTES} bytes were read.]");
            break;
        }
    }
    let label = kind.split_once("charset=").map(|(_, label)| label.trim_matches(['"', ' ', ';']));
    let encoding = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    let mut text = encoding.unwrap_or(encoding_rs::UTF_8).decode(&bytes).0.into_owned();
    if kind.contains("html") {
        text = html2text::config::plain()
            .allow_width_overflow()
            .string_from_read(text.as_bytes(), WIDTH)?;
    }
    Ok((response.status().is_success(), format!("{head}\n\n{text}")))
}
