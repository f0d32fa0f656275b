//! An Agent Client Protocol agent. It is a client of the daemon, so work goes on when the editor closes.

mod options;
mod session;
mod translate;

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{
    Agent, Error, Stdio, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::schema::{
        AgentCapabilities, CancelNotification, Implementation, InitializeRequest,
        InitializeResponse, ListSessionsRequest, LoadSessionRequest, LoadSessionResponse,
        McpCapabilities, McpServer, NewSessionRequest, NewSessionResponse, PromptCapabilities,
        PromptRequest, SessionCapabilities, SessionId, SessionListCapabilities,
        SetSessionConfigOptionRequest, SetSessionConfigOptionResponse, SetSessionModeRequest,
        SetSessionModeResponse,
    },
};
use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use self::session::{Editor, Order, Session};
use crate::{
    ThreadId,
    cli::connect,
    client::{Client, Follower},
    home::Home,
    protocol::params::Overrides,
};

const MAX_UNREAD_ORDERS: usize = 64;

struct Sessions {
    home: Home,
    config: Map<String, Value>,
    open: Mutex<HashMap<SessionId, mpsc::Sender<Order>>>,
}

fn refusal(error: anyhow::Error) -> Error {
    Error::new(-32603, format!("{error:#}"))
}

pub async fn serve(home: Home, config: Map<String, Value>) -> Result<()> {
    let sessions = Arc::new(Sessions { home, config, open: Mutex::default() });
    let [making, loading, listing, switching, setting, prompting, cancelling] =
        [(); 7].map(|()| sessions.clone());
    let agent = Agent
        .v1()
        .name("selvedge")
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(greeting()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, editor| {
                let made = making.make(request, editor).await.map_err(refusal);
                let id = made.as_ref().ok().map(|session| session.session_id.clone());
                responder.respond_with_result(made)?;
                // The editor knows the session only from the reply on.
                id.and_then(|id| making.room(&id)).map(|room| room.send(Order::OfferCommands));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: ListSessionsRequest, responder, _| {
                responder.respond_with_result(
                    options::threads(&mut listing.plain_client(), request).await.map_err(refusal),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionModeRequest, responder, _| {
                let set = switching.set(&request.session_id, "mode", &request.mode_id.0).await;
                responder.respond_with_result(
                    set.map(|_| SetSessionModeResponse::new()).map_err(refusal),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionConfigOptionRequest, responder, _| {
                let value = request.value.as_value_id().map_or("", |id| &id.0);
                let set = setting.set(&request.session_id, &request.config_id.0, value).await;
                responder.respond_with_result(
                    set.map(|options| SetSessionConfigOptionResponse::new(options.all))
                        .map_err(refusal),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, editor| {
                responder.respond_with_result(loading.load(request, editor).await.map_err(refusal))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, _| match prompting
                .room(&request.session_id)
            {
                Some(room) => {
                    room.send(Order::Prompt(request.prompt, responder));
                    Ok(())
                }
                None => responder.respond_with_error(refusal(anyhow::anyhow!(
                    "the session is not open, or is busy; load it again"
                ))),
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancelling.room(&cancel.session_id).map(|room| room.send(Order::Cancel));
                Ok(())
            },
            on_receive_notification!(),
        );
    Ok(agent.connect_to(Stdio::new()).await?)
}

fn greeting() -> InitializeResponse {
    let prompts = PromptCapabilities::new().image(true).embedded_context(true);
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .session_capabilities(SessionCapabilities::new().list(SessionListCapabilities::new()))
        .prompt_capabilities(prompts)
        .mcp_capabilities(McpCapabilities::new().http(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("selvedge", env!("CARGO_PKG_VERSION")))
}

impl Sessions {
    fn client(&self, servers: Vec<McpServer>, cwd: &std::path::Path) -> Result<Client> {
        let mut config = self.config.clone();
        if !servers.is_empty() {
            config.insert(
                "mcp_servers".into(),
                servers
                    .into_iter()
                    .map(|server| translate::server(server, cwd))
                    .collect::<Result<Map<_, _>>>()?
                    .into(),
            );
        }
        Ok(connect::client(&self.home, config))
    }

    fn plain_client(&self) -> Client {
        connect::client(&self.home, Map::new())
    }

    async fn set(
        &self,
        session: &SessionId,
        option: &str,
        value: &str,
    ) -> Result<options::Options> {
        options::set(&mut self.plain_client(), session.0.parse()?, option, value).await
    }

    fn room(&self, session: &SessionId) -> Option<mpsc::OwnedPermit<Order>> {
        self.open.lock().get(session)?.clone().try_reserve_owned().ok()
    }

    async fn make(&self, request: NewSessionRequest, editor: Editor) -> Result<NewSessionResponse> {
        let mut client = self.client(request.mcp_servers, &request.cwd)?;
        let overrides = Overrides { cwd: Some(request.cwd), ..Overrides::default() };
        let thread = connect::start_thread(&self.home, &mut client, overrides.into()).await?;
        let options = options::of(&mut client, thread).await?;
        let id = self.open(client, thread, editor).await?;
        Ok(NewSessionResponse::new(id).modes(options.modes).config_options(options.all))
    }

    async fn load(
        &self,
        request: LoadSessionRequest,
        editor: Editor,
    ) -> Result<LoadSessionResponse> {
        let mut client = self.client(request.mcp_servers, &request.cwd)?;
        let thread = request.session_id.0.parse()?;
        let options = options::of(&mut client, thread).await?;
        let id = self.open(client, thread, editor).await?;
        self.room(&id).map(|room| room.send(Order::OfferCommands));
        Ok(LoadSessionResponse::new().modes(options.modes).config_options(options.all))
    }

    async fn open(&self, client: Client, thread: ThreadId, editor: Editor) -> Result<SessionId> {
        let id = SessionId::new(thread.to_string());
        let (orders, inbox) = mpsc::channel(MAX_UNREAD_ORDERS);
        let overrides = Overrides { config: client.context.config.clone(), ..Overrides::default() };
        let (follower, described) = Follower::new(client, thread, overrides).await?;
        let mut session =
            Session::new(id.clone(), editor, follower, described.cwd, orders.downgrade());
        session.replay().await?;
        tokio::spawn(session.run(inbox));
        self.open.lock().insert(id.clone(), orders);
        Ok(id)
    }
}
