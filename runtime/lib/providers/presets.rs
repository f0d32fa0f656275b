//! The providers that need no configuration.

use std::env;

use super::{Provider, WireApi};

const PRESETS: [(&str, &str, Option<&str>, WireApi); 6] = [
    ("anthropic", "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY"), WireApi::Anthropic),
    ("openai", "https://api.openai.com/v1", Some("OPENAI_API_KEY"), WireApi::Responses),
    ("openrouter", "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY"), WireApi::Chat),
    (
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        Some("GEMINI_API_KEY"),
        WireApi::Chat,
    ),
    ("ollama", "http://127.0.0.1:11434/v1", None, WireApi::Chat),
    ("llama.cpp", "http://127.0.0.1:8080/v1", None, WireApi::Chat),
];

pub(super) fn all() -> impl Iterator<Item = (String, Provider)> {
    let presets = PRESETS.map(|(name, url, key, api)| {
        let url = moved_url(name).unwrap_or_else(|| url.into());
        let mut provider = Provider { env_key: key.map(Into::into), ..Provider::new(url, api) };
        let workspace = variable("ANTHROPIC_WORKSPACE_ID").filter(|_| api == WireApi::Anthropic);
        provider.http_headers.extend(workspace.map(|id| ("anthropic-workspace-id".into(), id)));
        (name.into(), provider)
    });
    presets.into_iter().chain(cloud_presets())
}

fn moved_url(preset: &str) -> Option<String> {
    let of =
        |variable| env::var(variable).ok().map(|url| url.trim().trim_end_matches('/').to_string());
    match preset {
        "anthropic" => of("ANTHROPIC_BASE_URL")
            .filter(|url| !url.is_empty())
            .map(|url| format!("{}/v1", url.trim_end_matches("/v1"))),
        "openai" => of("OPENAI_BASE_URL").filter(|url| !url.is_empty()),
        _ => None,
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Each is there once the environment says where it is.
fn cloud_presets() -> impl Iterator<Item = (String, Provider)> {
    let with_key = |url: String, key: &str| Provider {
        env_key: Some(key.into()),
        ..Provider::new(url, WireApi::Responses)
    };
    let azure = variable("AZURE_OPENAI_ENDPOINT").map(|endpoint| {
        let endpoint = endpoint.trim_end_matches('/').trim_end_matches("/openai/v1");
        with_key(format!("{endpoint}/openai/v1"), "AZURE_OPENAI_API_KEY")
    });
    let bedrock = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).map(|region| {
        with_key(
            format!("https://bedrock-runtime.{region}.amazonaws.com/openai/v1"),
            "AWS_BEARER_TOKEN_BEDROCK",
        )
    });
    let vertex = variable("GOOGLE_CLOUD_PROJECT").map(|project| {
        let url = format!("https://aiplatform.googleapis.com/v1/projects/{project}/locations/global/endpoints/openapi");
        let key_command = ["gcloud", "auth", "print-access-token"].map(Into::into).into();
        Provider { key_command, ..Provider::new(url, WireApi::Chat) }
    });
    let all = [("azure", azure), ("bedrock", bedrock), ("vertex", vertex)];
    all.into_iter().filter_map(|(name, provider)| Some((name.into(), provider?)))
}
