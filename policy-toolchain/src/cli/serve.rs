//! `policy serve`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use crate::internal::{Server, print_result};
use crate::tasks::TaskServeFlags;
use anyhow::Result;
use axum::http::uri::Authority;
use serde::Serialize;

use super::agents::StoreFlag;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Policies to offer beside the store's agents, each under its file's name
    files: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreFlag,
    /// The address to listen on; 0.0.0.0 lets anyone on the network play
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port to listen on; 0 takes any free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// A name by which browsers may reach the server, beside localhost and any address; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<Authority>,
    /// How many games may go on at once, up to 1000
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_games: u16,
    #[command(flatten)]
    tasks: TaskServeFlags,
}

#[derive(Serialize)]
struct Serving {
    url: String,
}

pub(super) fn run(arguments: Arguments, json: bool) -> Result<()> {
    let server = Server {
        store: arguments.store.open(),
        files: arguments.files,
        address: SocketAddr::new(arguments.host, arguments.port),
        allowed_hosts: arguments.allow_host,
        max_games: arguments.max_games.into(),
        tasks: arguments.tasks,
    };
    server.run(|address| {
        if !address.ip().is_loopback() {
            eprintln!("warning: anyone who can reach this machine can list the agents and start games");
        }
        print_result(&Serving { url: format!("http://{address}/") }, json)
    })
}

impl fmt::Display for Serving {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "serving {} until Ctrl-C", self.url)
    }
}
