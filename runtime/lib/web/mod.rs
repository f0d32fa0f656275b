//! The web page: its files, and a way to the daemon for whoever has the token.

mod markdown;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, header},
    middleware,
    response::Response,
    routing::{MethodRouter, get, post},
};

use crate::auth;

const MAX_MARKDOWN_BYTES: usize = 4 << 20;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)*) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("page/", $name))),)+)*]
    };
}

const FILES: &[(&str, &str, &str)] = &files! {
    "text/css; charset=utf-8": "theme.css", "layout.css", "timeline.css", "review.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8": "app.js", "approvals.js", "board.js", "changes.js", "new_job.js", "steps.js", "composer.js", "costs.js",
        "diff.js", "items.js", "link.js", "markdown.js", "output.js", "overview.js", "receipt.js", "report.js",
        "schedules.js", "sidebar.js", "state.js", "thread.js", "timeline.js", "transcript.js", "words.js";
};

/// The page, which reaches the protocol through `socket`. Its addresses are relative, so it can be nested.
pub fn page(token: &str, socket: MethodRouter) -> Router {
    let outline = post(async |text: String| markdown::outline(&text).to_string());
    let private = Router::new()
        .route("/socket", socket)
        .route("/markdown", outline.layer(DefaultBodyLimit::max(MAX_MARKDOWN_BYTES)))
        .route_layer(middleware::from_fn_with_state(Arc::from(token), auth::bearer));
    let index = ["/", "/index.html"]
        .map(|path| (path, "text/html; charset=utf-8", include_str!("page/index.html")));
    let libraries =
        ("/libraries.js", "text/javascript; charset=utf-8", include_str!("vendor/libraries.js"));
    let router = FILES.iter().copied().chain(index).chain([libraries]).fold(
        private,
        |router, (path, kind, text)| {
            router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
        },
    );
    router.layer(middleware::map_response(harden))
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
