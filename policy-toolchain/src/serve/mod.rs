//! `policy serve`: one page, the menu that it shows, and a WebSocket for each game.

mod assets;
mod guard;
mod menu;
mod session;
mod watching;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::http::uri::Authority;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, middleware};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::store::Store;
use crate::tasks::{PLUGINS, TaskServeFlags};
use menu::Catalog;

/// No message from the page is longer. The longest is the request for a game, which names its agents.
const MAX_MESSAGE_BYTES: usize = 4096;

/// The settings of the web server.
pub struct Server {
    /// The page offers the agents in this store.
    pub store: Store,
    /// The page also offers these policies, each under its file's name.
    pub files: Vec<PathBuf>,
    /// The server listens here. Port 0 takes any free one.
    pub address: SocketAddr,
    /// Browsers may reach it by these names, beside `localhost` and any numeric address.
    pub allowed_hosts: Vec<Authority>,
    /// At most this many games go on at once.
    pub max_games: usize,
    /// The research tasks' games have settings of their own.
    pub tasks: TaskServeFlags,
}

struct Shared {
    catalog: Catalog,
    max_games: usize,
    /// There is one permit for each game that may yet start.
    room: Semaphore,
}

impl Shared {
    fn full_message(&self) -> String {
        format!("the server is at its limit of {} games at once: try again later", self.max_games)
    }
}

impl Server {
    /// Tells `on_listening` the address that it got, and then serves until the process is stopped.
    pub fn run(self, on_listening: impl FnOnce(SocketAddr) -> Result<()>) -> Result<()> {
        let Self { store, files, address, allowed_hosts, max_games, tasks } = self;
        let kinds = PLUGINS.iter().filter_map(|plugin| plugin.game_kind(&tasks).transpose());
        let catalog = Catalog::new(store, files, kinds.collect::<Result<_>>()?)?;
        let routes = assets::routes(&catalog.kinds)
            .route("/menu", get(menu))
            .route("/game", get(game))
            .layer(middleware::from_fn_with_state(Arc::new(allowed_hosts), guard::admit))
            .with_state(Arc::new(Shared { catalog, max_games, room: Semaphore::new(max_games) }));
        tokio::runtime::Runtime::new()?.block_on(async {
            let failure = || format!("cannot listen on {address} (--port 0 takes any free port)");
            let listener = TcpListener::bind(address).await.with_context(failure)?;
            on_listening(listener.local_addr()?)?;
            // A frame is small, and must not wait for the next one to fill a packet.
            Ok(axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes).await?)
        })
    }
}

async fn menu(State(shared): State<Arc<Shared>>) -> Response {
    match tokio::task::block_in_place(|| shared.catalog.menu()) {
        Ok(mut menu) => {
            menu["full"] = (shared.room.available_permits() == 0).then(|| shared.full_message()).into();
            Json(menu).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
    }
}

async fn game(State(shared): State<Arc<Shared>>, upgrade: WebSocketUpgrade) -> Response {
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.read_buffer_size(MAX_MESSAGE_BYTES).on_upgrade(move |socket| session::run(socket, shared))
}
