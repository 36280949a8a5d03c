//! One game on one WebSocket: an order and then keys come in, and frames and then a record go out.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::extract::ws::{Message, WebSocket};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use simulator::internal::Scene;
use simulator::overcooked::Action;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::Shared;
use super::cooking::{self, Cooking};
use super::watching::{self, Watching};

/// A client that says nothing, or reads nothing, gives up its place after this long.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const RECORD_VERSION: u32 = 1;

/// A game of either kind.
pub(super) trait Show: Send {
    fn period(&self) -> Duration;

    /// What to say of the present moment, beside its picture.
    fn status(&self) -> Value;

    fn scene(&self) -> Option<Scene>;

    fn press(&mut self, _key: Key) -> Result<()> {
        bail!("this game has no seat for a person")
    }

    /// Returns whether the game goes on.
    fn step(&mut self) -> Result<bool>;

    fn record(&self) -> Value;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Key {
    pub seat: usize,
    pub action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Cook(cooking::Order),
    Watch(watching::Order),
}

pub(super) async fn run(mut socket: WebSocket, shared: Arc<Shared>) {
    let last_word = match play(&mut socket, &shared).await {
        Ok(record) => json!({ "record": record }),
        Err(error) => json!({ "refusal": format!("{error:#}") }),
    };
    // The client may be gone.
    send(&mut socket, &last_word).await.ok();
    // Closing with its words unread would reset the connection, and might lose ours.
    let farewell = async {
        socket.send(Message::Close(None)).await.ok();
        while let Some(Ok(_)) = socket.recv().await {}
    };
    timeout(CLIENT_TIMEOUT, farewell).await.ok();
}

async fn play(socket: &mut WebSocket, shared: &Shared) -> Result<Value> {
    let full =
        |_| anyhow!("the server is at its limit of {} games at once: try again later", shared.max_games);
    let _place = shared.room.try_acquire().map_err(full)?;
    let order = timeout(CLIENT_TIMEOUT, receive(socket)).await.context("no game was asked for")??;
    // JavaScript reads this many bits exactly.
    let seed = RandomState::new().hash_one(()) >> 32;
    let mut show = tokio::task::block_in_place(|| -> Result<Box<dyn Show>> {
        let menu = shared.catalog.menu()?;
        Ok(match order {
            Order::Cook(order) => Box::new(Cooking::start(order, &menu, seed)?),
            Order::Watch(order) => Box::new(Watching::start(order, &menu, seed)?),
        })
    })?;
    let (mut clock, mut goes_on) = (interval(show.period()), true);
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    clock.tick().await;
    loop {
        send(socket, &json!({"frame": show.status(), "scene": show.scene().map(drawing)})).await?;
        if !goes_on {
            let mut record = show.record();
            record["version"] = RECORD_VERSION.into();
            return Ok(record);
        }
        loop {
            tokio::select! {
                biased;
                _ = clock.tick() => break,
                key = receive(socket) => show.press(key?)?,
            }
        }
        goes_on = show.step()?;
    }
}

async fn receive<T: DeserializeOwned>(socket: &mut WebSocket) -> Result<T> {
    loop {
        // Its message already has those of its causes.
        match socket.recv().await.transpose().map_err(|error| anyhow!("{error}"))? {
            Some(Message::Ping(_) | Message::Pong(_)) => {}
            Some(Message::Close(_)) | None => bail!("the client has left"),
            Some(message) => {
                return serde_json::from_slice(&message.into_data()).context("the request is not valid");
            }
        }
    }
}

async fn send(socket: &mut WebSocket, message: &Value) -> Result<()> {
    Ok(timeout(CLIENT_TIMEOUT, socket.send(message.to_string().into())).await??)
}

/// In thousandths of the picture's width, from its top left corner.
fn drawing(Scene { corners: [[left, bottom], [right, top]], background, polygons, .. }: Scene) -> Value {
    let scaled = |length: f64| (1000.0 * length / (right - left)).round() as i32;
    let polygon = |(colour, points): &(_, Vec<[f64; 2]>)| {
        json!([
            colour,
            points.iter().flat_map(|[x, y]| [scaled(x - left), scaled(top - y)]).collect::<Vec<_>>()
        ])
    };
    json!({
        "size": [scaled(right - left), scaled(top - bottom)],
        "background": background,
        "polygons": polygons.iter().map(polygon).collect::<Vec<_>>(),
    })
}
