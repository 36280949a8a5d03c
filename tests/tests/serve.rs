//! Tests `policy serve`, through its sockets and in a browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use end_to_end::{Workshop, repository, succeed, wait_until};
use serde_json::{Value, json};
use tungstenite::WebSocket;
use tungstenite::client::IntoClientRequest;

struct Server {
    workshop: Workshop,
    process: Child,
    address: String,
}

impl Server {
    fn start(flags: &str) -> Self {
        let workshop = Workshop::default();
        for (name, model) in
            [("ring", "coordination_ring"), ("car", "MountainCar-v0"), ("broken", "cramped_room")]
        {
            std::fs::copy(repository(&format!("models/{model}.policy")), workshop.path("new.policy"))
                .unwrap();
            workshop.run(&format!("policy agents add new.policy {name}"));
        }
        workshop.write("agents/broken/model.policy", "?");
        let mut command = workshop.command(&format!("policy serve --port 0 --json {flags}"));
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        Self { workshop, process, address: url.trim_start_matches("http://").trim_end_matches('/').into() }
    }

    fn visit(&self, script: &str) {
        succeed(
            self.workshop
                .browser(script)
                .args([format!("http://{}/", self.address), self.process.id().to_string()]),
        );
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    fn menu(&self, host: &str) -> String {
        let (mut stream, mut answer) = (self.connect(), String::new());
        write!(stream, "GET /menu HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    fn open(&self, origin: &str) -> Option<Client> {
        let mut request = format!("ws://{}/game", self.address).into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        tungstenite::client(request, self.connect()).ok().map(|(socket, _)| Client(socket))
    }

    fn order(&self, order: Value) -> Client {
        let mut client = self.open(&format!("http://{}", self.address)).unwrap();
        client.say(order);
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

struct Client(WebSocket<TcpStream>);

impl Client {
    fn say(&mut self, message: Value) {
        self.0.send(message.to_string().into()).unwrap();
    }

    fn hear(&mut self) -> Value {
        serde_json::from_slice(&self.0.read().unwrap().into_data()).unwrap()
    }

    fn last_word(&mut self) -> Value {
        std::iter::repeat_with(|| self.hear()).find(|message| message["frame"].is_null()).unwrap()
    }

    #[track_caller]
    fn is_refused(&mut self, cause: &str) {
        let word = self.last_word();
        assert!(word["refusal"].as_str().is_some_and(|refusal| refusal.contains(cause)), "{word}");
    }
}

fn cook(layout: &str, seats: Value, seconds: u32) -> Value {
    json!({"cook": {"layout": layout, "seats": seats, "seconds": seconds}})
}

fn two_agents(seconds: u32) -> Value {
    cook("coordination_ring", json!([{"agent": "ring"}, {"agent": "ring"}]), seconds)
}

#[test]
fn a_person_cooks_with_a_keyboard() {
    Server::start("").visit("cooking.py");
}

#[test]
fn people_cook_on_a_phone_with_held_and_overlapping_touches() {
    Server::start("").visit("touching.py");
}

#[test]
fn a_watched_task_is_explained_and_can_be_paused_and_replayed() {
    let files = ["babyai/GoToObj-receiver", "babyai/GoToObj-sender", "chemistry"];
    let files = files.map(|name| repository(&format!("models/{name}.policy")).display().to_string());
    Server::start(&files.join(" ")).visit("watching.py");
}

#[test]
fn the_page_says_what_is_true_now() {
    let server = Server::start("--max-games 1");
    std::fs::copy(repository("models/cramped_room.policy"), server.workshop.path("cramped_room.policy"))
        .unwrap();
    server.visit("troubles.py");
}

#[test]
fn only_its_own_page_is_answered() {
    let server = Server::start("--allow-host lab.test:8080");
    assert!(server.address.starts_with("127.0.0.1:"));
    for origin in
        ["http://other.test", "null", "http://127.0.0.1:1", &format!("http://{}.other.test", server.address)]
    {
        assert!(server.open(origin).is_none(), "{origin}");
    }
    for (host, status) in [("localhost:80", 200), ("[::1]:80", 200), ("lab.test", 200), ("other.test", 403)] {
        assert!(server.menu(host).starts_with(&format!("HTTP/1.1 {status}")), "{host}");
    }
}

#[test]
fn the_menu_follows_the_store() {
    let server = Server::start("lander.policy");
    let has = |name: &str| server.menu("localhost").contains(&format!(r#""name":"{name}""#));
    assert!(has("lander") && has("broken") && has("ring") && !has("late"));
    server.workshop.run("policy agents add agents/ring late");
    server.workshop.run("policy agents remove ring");
    assert!(has("late") && !has("ring"));
}

#[test]
fn a_sender_and_its_receiver_are_watched_together() {
    let server = Server::start("");
    let receiver = repository("models/babyai/GoToObj-receiver.policy");
    succeed(server.workshop.command("policy agents add").arg(receiver).arg("talkers"));
    let record = server.order(json!({"watch": {"agent": "talkers"}})).last_word()["record"].take();
    assert!(record["env"] == "BabyAI-GoToObj-v0" && record["score"].as_f64() > Some(0.0), "{record}");
}

#[test]
fn a_game_that_cannot_be_played_is_refused_with_the_reason() {
    let server = Server::start("");
    let beside = |agent| json!(["keyboard", {"agent": agent}]);
    let mut new_rules = two_agents(1);
    new_rules["cook"]["rules"] = "new".into();
    for (order, cause) in [
        (
            cook("forced_coordination", beside("ring"), 1),
            "coordination_ring, and not for forced_coordination",
        ),
        (cook("cramped_room", beside("car"), 1), "trained for MountainCar-v0"),
        (cook("cramped_room", beside("broken"), 1), "damaged"),
        (cook("cramped_room", beside("../agents/ring"), 1), "no such agent"),
        (cook("pantry", beside("ring"), 1), "no layout named `pantry`"),
        (new_rules, "the old rules"),
        (two_agents(121), "from 1 to 120 seconds"),
        (json!({"watch": {"agent": "ring"}}), "it is a cook"),
        (json!({"watch": {"agent": "x".repeat(5000)}}), "too long"),
        (json!("soup"), "not valid"),
    ] {
        server.order(order).is_refused(cause);
    }
    let mut client = server.order(two_agents(120));
    client.say(json!({"seat": 0, "action": "north"}));
    client.is_refused("no person has seat 0");
}

#[test]
fn a_hundred_games_go_on_at_once_and_one_more_is_refused() {
    let server = Server::start("--max-games 100");
    let mut clients: Vec<_> = (0..100).map(|_| server.order(two_agents(120))).collect();
    for step in 0..12 {
        clients.iter_mut().for_each(|client| assert_eq!(client.hear()["frame"]["step"], step));
    }
    server.order(two_agents(1)).is_refused("limit of 100 games");
    clients.pop();
    wait_until("a place is free", || server.order(two_agents(1)).last_word()["record"]["version"] == 1);
}
