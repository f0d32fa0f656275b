//! A confined command's only way to the network. It enforces a list and reports; it decides nothing.
//!
//! This crate is a part of `selvedge`, which holds the stable API.

mod authority;
mod dial;
mod fetch;
mod filter;
mod mailbox;
mod plan;
mod relay;
mod server;
pub mod tcp_table;
mod tokens;

pub use self::{
    authority::CertificateAuthority,
    fetch::fetch,
    mailbox::ProxyMailbox,
    plan::{Interception, Plan, Token, Upstream},
    server::serve,
};

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
)]
fn cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
