//! One game on one WebSocket: a request and then a person's input come in, and frames and then a record go out.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::extract::ws::{Message, WebSocket};
use serde_json::{Map, Value, json};
use simulator::internal::Scene;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::Shared;
use super::menu::Catalog;
use super::watching::Watching;
use crate::game::{INVALID_REQUEST, LiveGame, parse_request};

/// A client that says nothing, or reads nothing, gives up its place after this long.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const COUNTDOWN_SECONDS: u32 = 3;
const RECORD_VERSION: u32 = 1;

pub(super) async fn run(mut socket: WebSocket, shared: Arc<Shared>) {
    let last_message = match shared.room.try_acquire() {
        Err(_) => json!({ "refusal": shared.full_message(), "is_full": true }),
        Ok(_place) => match play(&mut socket, &shared).await {
            Ok(record) => json!({ "record": record }),
            Err(error) => json!({ "refusal": format!("{error:#}") }),
        },
    };
    // The client may be gone.
    send(&mut socket, &last_message).await.ok();
    // Closing with its words unread would reset the connection, and might lose ours.
    let close = async {
        socket.send(Message::Close(None)).await.ok();
        while let Some(Ok(_)) = socket.recv().await {}
    };
    timeout(CLIENT_TIMEOUT, close).await.ok();
}

async fn play(socket: &mut WebSocket, shared: &Shared) -> Result<Value> {
    let request = timeout(CLIENT_TIMEOUT, receive(socket)).await.context("no game was asked for")??;
    // JavaScript reads this many bits exactly.
    let seed = RandomState::new().hash_one(()) >> 32;
    let mut game = tokio::task::block_in_place(|| start(request, &shared.catalog, seed))?;
    let has_person = game.has_person();
    for seconds in (1..=COUNTDOWN_SECONDS).rev().filter(|_| has_person) {
        let mut first = frame(game.as_ref(), true);
        first["countdown"] = seconds.into();
        send(socket, &first).await?;
        sleep(Duration::from_secs(1)).await;
    }
    let mut goes_on = true;
    let mut clock = interval(game.period());
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    clock.tick().await;
    loop {
        let latest = frame(game.as_ref(), goes_on);
        send(socket, &latest).await?;
        if !goes_on {
            let mut record = game.record();
            record["version"] = RECORD_VERSION.into();
            return Ok(record);
        }
        loop {
            tokio::select! {
                biased;
                _ = clock.tick() => break,
                message = receive(socket) => game.input(message?)?,
            }
        }
        goes_on = game.step()?;
    }
}

/// Describes the present moment of a game. The first frame also explains the drawing, and the last gives the outcome.
fn frame(game: &dyn LiveGame, goes_on: bool) -> Value {
    let mut frame = json!({"frame": game.status(), "milliseconds": game.period().as_millis() as u64});
    let Some(scene) = game.scene() else { return frame };
    if frame["frame"]["step"] == 0 {
        frame["legend"] = json!(scene.legend);
    }
    if !goes_on {
        frame["outcome"] = scene.legend.outcome(game.is_terminated()).into();
    }
    frame["scene"] = drawing(scene);
    frame
}

/// Starts a game from a request, which is an object whose only key names the kind of game.
fn start(request: Value, catalog: &Catalog, seed: u64) -> Result<Box<dyn LiveGame>> {
    let mut entries = parse_request::<Map<String, Value>>(request)?.into_iter();
    let (Some((key, request)), None) = (entries.next(), entries.next()) else { bail!(INVALID_REQUEST) };
    if key == "watch" {
        return Ok(Box::new(Watching::start(parse_request(request)?, catalog, seed)?));
    }
    let kind = catalog.kinds.iter().find(|kind| kind.key() == key).context(INVALID_REQUEST)?;
    kind.start(request, &catalog.agents()?, seed)
}

async fn receive(socket: &mut WebSocket) -> Result<Value> {
    loop {
        // Its message already has those of its causes.
        match socket.recv().await.transpose().map_err(|error| anyhow!("{error}"))? {
            Some(Message::Ping(_) | Message::Pong(_)) => {}
            Some(Message::Close(_)) | None => bail!("the client has left"),
            Some(message) => {
                return serde_json::from_slice(&message.into_data()).context(INVALID_REQUEST);
            }
        }
    }
}

async fn send(socket: &mut WebSocket, message: &Value) -> Result<()> {
    Ok(timeout(CLIENT_TIMEOUT, socket.send(message.to_string().into())).await??)
}

/// Converts a scene for the page, in thousandths of its width, measured from its top left corner.
fn drawing(
    Scene { corners: [[left, bottom], [right, top]], background, polygons, caption, .. }: Scene,
) -> Value {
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
        "caption": caption,
        "polygons": polygons.iter().map(polygon).collect::<Vec<_>>(),
    })
}
