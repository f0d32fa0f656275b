//! OAuth. The tokens of each server's address are in a file that commands cannot read.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::{McpServer, attached, failure::Failure};

const TIMEOUT: Duration = Duration::from_secs(300);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 64 << 10;
const NO_LOGIN: &str = "this server offers no login. If it wants a token, name the variable that holds it in the server's `bearer_token_env_var`";
const THANKS: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\nYou can close this page.\n";

pub(super) struct TokenFile {
    folder: PathBuf,
    name: String,
}

impl TokenFile {
    pub fn of(logins: &Path, url: &str) -> Self {
        Self { folder: logins.into(), name: blake3::hash(url.as_bytes()).to_string() }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }
}

fn failed(error: io::Error) -> AuthError {
    AuthError::InternalError(format!("the tokens cannot be stored: {error}"))
}

#[async_trait::async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(fs::read(self.path()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let text = serde_json::json!(credentials).to_string();
        attached::write(&self.folder, &self.name, text.as_bytes()).map_err(failed)
    }

    /// A refresh token may be good for one use, and each job has a client of its own.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let folder = fs::File::open(&self.folder).map_err(failed)?;
        let locking = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder));
        let locked =
            locking.await.map_err(io::Error::other).and_then(|locked| locked).map_err(failed)?;
        Ok(Some(CredentialRefreshGuard::new(locked)))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        if self.path().exists() { fs::remove_file(self.path()).map_err(failed) } else { Ok(()) }
    }
}

async fn manager(logins: &Path, url: &str) -> Result<AuthorizationManager, Failure> {
    crate::providers::prepare_tls();
    let mut manager = AuthorizationManager::new_allowing_private_addresses(url).await?;
    manager.set_credential_store(TokenFile::of(logins, url));
    Ok(manager)
}

/// `None` if the user has not logged in there.
pub(super) async fn stored(
    logins: Option<&Path>,
    url: &str,
) -> Result<Option<AuthorizationManager>, Failure> {
    let Some(logins) = logins.filter(|folder| TokenFile::of(folder, url).path().exists()) else {
        return Ok(None);
    };
    let mut manager = manager(logins, url).await?;
    Ok(manager.initialize_from_store().await?.then_some(manager))
}

/// `show` gets the address that the user has to open.
pub(super) async fn log_in(
    logins: &Path,
    server: &McpServer,
    url: &str,
    show: impl FnOnce(&str),
) -> Result<(), Failure> {
    let own = server.oauth.clone().unwrap_or_default();
    let listener = TcpListener::bind(("127.0.0.1", own.callback_port.unwrap_or(0))).await?;
    let origin = format!("http://localhost:{}", listener.local_addr()?.port());
    let mut manager = manager(logins, url).await?;
    let found = manager.resolve_metadata().await?;
    manager.set_metadata(found.metadata);
    let mut request =
        AuthorizationRequest::new(format!("{origin}/callback")).with_client_name("Selvedge");
    if !server.scopes.is_empty() {
        request = request.with_scopes(server.scopes.clone());
    }
    if let Some(id) = own.client_id {
        request = request.with_preregistered_client(id);
    }
    let session = match AuthorizationSession::new(manager, request).await {
        Ok(session) => session,
        Err((_, error)) if found.source.is_discovered() => return Err(error.into()),
        // With nothing published, the addresses were only a guess.
        Err(_) => return Err(NO_LOGIN.into()),
    };
    show(session.get_authorization_url());
    let target = timeout(TIMEOUT, callback(listener)).await.map_err(|_| "nobody logged in")??;
    session.handle_callback_url(&format!("{origin}{target}")).await?;
    Ok(())
}

/// The path and query that the browser is sent back to. Browsers also open connections that they never use.
async fn callback(listener: TcpListener) -> io::Result<String> {
    loop {
        let (mut stream, _) = listener.accept().await?;
        if let Ok(Ok(target)) = timeout(REQUEST_TIMEOUT, target_of(&mut stream)).await
            && target.starts_with("/callback")
        {
            stream.write_all(THANKS.as_bytes()).await?;
            return Ok(target);
        }
    }
}

async fn target_of(stream: &mut TcpStream) -> io::Result<String> {
    let mut lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    Ok(first.split(' ').nth(1).unwrap_or_default().into())
}
