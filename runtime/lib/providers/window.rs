//! Servers that cut a long prompt without a word. No answer to such a prompt may pass for a whole one.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use super::{
    Provider, http,
    wire::{list, text},
};
use crate::{
    Content, ModelName, Request,
    model::{Fault, FaultKind},
};

/// No tokenizer gets more bytes of ordinary text into a token.
const MAX_BYTES_IN_A_TOKEN: u64 = 6;
const SMALLEST_WINDOW: u64 = 2048;
const LOADING_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn is_ollama(model: &ModelName, provider: &Provider) -> bool {
    (model.provider == "ollama" || provider.is_at(":11434")) && !model.name.ends_with("cloud")
}

/// The window that Ollama has given the model, which it tells only once the model is loaded.
pub(super) async fn of_ollama(
    clients: &http::Clients,
    provider: &Provider,
    model: &str,
) -> Option<u64> {
    let base_url = provider.base_url.trim_end_matches('/').trim_end_matches("/v1").into();
    let server = Provider { base_url, ..provider.clone() };
    let of_loaded = async || {
        let loaded = http::get_json(clients, &server, "api/ps").await?;
        let is_it = |name: &str| name == model || name.strip_suffix(":latest") == Some(model);
        list(&loaded["models"]).iter().find(|entry| is_it(text(&entry["name"])))?["context_length"]
            .as_u64()
    };
    if let Some(window) = of_loaded().await {
        return Some(window);
    }
    // A request with no prompt only loads it.
    let load = clients.request(Method::POST, &server, None, "api/generate").ok()?;
    load.body(json!({ "model": model, "stream": false }).to_string())
        .timeout(LOADING_TIMEOUT)
        .send()
        .await
        .ok()?;
    of_loaded().await
}

/// The fewest tokens that the prompt can have.
pub(super) fn fewest_tokens(request: &Request) -> u64 {
    let bytes_of = |piece: &Content| if let Content::Text(text) = piece { text.len() } else { 0 };
    let bytes: usize = request.entries.iter().flat_map(|entry| entry.content()).map(bytes_of).sum();
    (bytes + request.instructions.len()) as u64 / MAX_BYTES_IN_A_TOKEN
}

/// `counted` is what the server says that it read. One that cuts stops at its window, which is a power of two.
pub(super) fn check(fewest: u64, counted: u64, window_of_ollama: Option<u64>) -> Result<(), Fault> {
    let round = counted.next_power_of_two();
    let is_at_a_window = round >= SMALLEST_WINDOW && round - counted <= round / 100;
    if is_at_a_window && fewest > counted || window_of_ollama.is_some_and(|window| fewest > window)
    {
        let words = format!(
            "the server read only {counted} tokens of a longer prompt; give the model a larger window, as with OLLAMA_CONTEXT_LENGTH"
        );
        return Err(Fault::new(FaultKind::ContextLength, words));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn a_count_that_stops_at_a_window_is_a_cut() {
        assert!(check(6000, 4095, None).is_err());
        assert!(check(6000, 1500, Some(4096)).is_err());
        assert!(check(3000, 4096, None).is_ok());
        assert!(check(6000, 9000, None).is_ok());
    }
}
