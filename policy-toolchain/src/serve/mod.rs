//! `policy serve`: one page, the menu that it shows, and a WebSocket for each game.

mod cooking;
mod guard;
mod menu;
mod session;
mod watching;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::uri::Authority;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use serde::Serialize;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::console::print_result;
use crate::store::Store;
use menu::Catalog;

/// In bytes. The longest that the page sends names a layout and two agents.
const MAX_MESSAGE: usize = 4096;

/// The command's flags.
#[derive(clap::Args)]
pub struct Server {
    /// Policies to offer beside the store's agents, each under its file's name
    files: Vec<PathBuf>,
    #[command(flatten)]
    store: Store,
    /// An Overcooked layout to offer beside the classic ones; may be repeated
    #[arg(long, value_name = "FILE")]
    layout: Vec<PathBuf>,
    /// The address to listen on; 0.0.0.0 lets anyone on the network play
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// 0 takes any free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// A name by which browsers may reach the server, beside localhost and any address; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<Authority>,
    /// How many games may go on at once, up to 1000
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_games: u16,
}

struct Shared {
    catalog: Catalog,
    max_games: usize,
    /// One permit for each game that may yet start.
    room: Semaphore,
}

#[derive(Serialize)]
struct Serving {
    url: String,
}

impl fmt::Display for Serving {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "serving {} until Ctrl-C", self.url)
    }
}

impl Server {
    /// Prints its address, and then serves until the process is stopped.
    pub fn run(self, json: bool) -> Result<()> {
        let (catalog, max_games) =
            (Catalog::new(self.store, self.files, &self.layout)?, self.max_games.into());
        let asset = |kind: &'static str, text: &'static str| {
            get(move || async move { ([(CONTENT_TYPE, kind)], text) })
        };
        let routes = Router::new()
            .route("/", get(Html(include_str!("page/index.html"))))
            .route("/page.css", asset("text/css; charset=utf-8", include_str!("page/page.css")))
            .route("/page.js", asset("text/javascript; charset=utf-8", include_str!("page/page.js")))
            .route("/menu", get(menu))
            .route("/game", get(game))
            .layer(middleware::from_fn_with_state(Arc::new(self.allow_host), guard::admit))
            .with_state(Arc::new(Shared { catalog, max_games, room: Semaphore::new(max_games) }));
        let address = SocketAddr::new(self.host, self.port);
        tokio::runtime::Runtime::new()?.block_on(async {
            let failure = || format!("cannot listen on {address} (--port 0 takes any free port)");
            let listener = TcpListener::bind(address).await.with_context(failure)?;
            if !address.ip().is_loopback() {
                eprintln!("warning: anyone who can reach this machine can list the agents and start games");
            }
            print_result(&Serving { url: format!("http://{}/", listener.local_addr()?) }, json)?;
            // A frame is small, and must not wait for the next one to fill a packet.
            Ok(axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes).await?)
        })
    }
}

async fn menu(State(shared): State<Arc<Shared>>) -> Response {
    match tokio::task::block_in_place(|| shared.catalog.menu()) {
        Ok(menu) => Json(menu.for_page()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
    }
}

async fn game(State(shared): State<Arc<Shared>>, upgrade: WebSocketUpgrade) -> Response {
    let upgrade = upgrade.max_message_size(MAX_MESSAGE).max_frame_size(MAX_MESSAGE);
    upgrade.read_buffer_size(MAX_MESSAGE).on_upgrade(move |socket| session::run(socket, shared))
}
