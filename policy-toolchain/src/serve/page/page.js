// Names come from folders that anyone may have made, so they only ever go into the page as text.

import { chosen, element, offer } from "./controls.js";
// The server lists here each kind of game that a research task adds. A kind has these hooks:
//   places(menu)              returns a heading and its choices for the list of environments
//   placeOf(agent)            returns the choice that an agent belongs to, if it plays this kind of game
//   owns(place)               says whether a choice is one of its own
//   showMenu(agents, place)   updates its own controls
//   changePlace(agents, place)  is called before showMenu when the user makes another choice
//   start(place, send)        returns the request for a game, and may send a person's input until stop()
//   showFrame(frame)          updates its part of the stage, and returns the text of the clock
//   recordName(record)        returns the name for the download
import kinds from "./games.js";

const MENU_MILLISECONDS = 2000;
const SHARPNESS = 2;
const NO_ANSWER = "The server does not answer.";

let menu = { agents: [] };
// The game in progress has a socket, and a kind unless a policy is only being watched.
let game = null;

const playable = () => menu.agents.filter((agent) => !agent.problem);
const placeOf = (agent) => kinds.map((kind) => kind.placeOf(agent)).find(Boolean);

function showMenu() {
  const agents = playable();
  const envs = new Set(agents.filter((agent) => !placeOf(agent)).map((agent) => agent.env));
  offer("place", [
    ...kinds.map((kind) => kind.places(menu)),
    ["Other tasks", [...envs].map((env) => [env, { env }])],
  ], agents.map(placeOf).find(Boolean));
  const place = chosen("place") ?? {};
  kinds.forEach((kind) => kind.showMenu(agents, place));
  offer("watched", [["Agents", agents.filter((agent) => agent.env === place.env).map(({ name }) => [name, name])]]);
  document.querySelectorAll(".watching").forEach((part) => (part.hidden = !place.env));
  const note = ({ name, problem }) =>
    Object.assign(document.createElement("li"), { textContent: `${name} cannot play: ${problem}` });
  element("unavailable").replaceChildren(...menu.agents.filter((agent) => agent.problem).map(note));
  element("start").disabled = false;
}

function changePlace() {
  kinds.forEach((kind) => kind.changePlace(playable(), chosen("place")));
  showMenu();
}

async function refreshMenu() {
  try {
    const answer = await fetch("menu");
    if (!answer.ok) throw new Error(await answer.text());
    const latest = await answer.json();
    if (element("refusal").textContent === NO_ANSWER) refuse("");
    if (JSON.stringify(latest) !== JSON.stringify(menu)) {
      menu = latest;
      showMenu();
    }
  } catch (error) {
    refuse(error instanceof TypeError ? NO_ANSWER : error.message);
  }
  setTimeout(refreshMenu, MENU_MILLISECONDS);
}

function refuse(reason) {
  element("refusal").textContent = reason;
}

function draw({ size, background, polygons }) {
  const canvas = element("picture");
  [canvas.width, canvas.height] = size.map((length) => SHARPNESS * length);
  const brush = canvas.getContext("2d");
  brush.scale(SHARPNESS, SHARPNESS);
  brush.fillStyle = `rgb(${background})`;
  brush.fillRect(0, 0, ...size);
  for (const [colour, points] of polygons) {
    brush.fillStyle = `rgb(${colour})`;
    brush.beginPath();
    for (let index = 0; index < points.length; index += 2) brush.lineTo(points[index], points[index + 1]);
    brush.fill();
  }
}

function showFrame(frame, scene) {
  const { step, score } = frame;
  draw(scene);
  element("score").textContent = Number.isInteger(score) ? score : score.toFixed(1);
  element("clock").textContent = game.kind?.showFrame(frame) ?? `step ${step}`;
  if (step === 0) {
    element("welcome").hidden = true;
    element("picture").hidden = false;
    element("picture").focus({ preventScroll: true });
    element("stage").scrollIntoView({ block: "nearest" });
  }
}

function offerRecord(record) {
  const link = element("download");
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob([JSON.stringify(record)], { type: "application/json" }));
  link.download = `${game.kind?.recordName(record) ?? record.env}-${record.seed}.json`;
  link.hidden = false;
  element("clock").textContent = "Finished";
}

function stop() {
  game.socket.onmessage = game.socket.onclose = null;
  game.socket.close();
  game.kind?.stop();
  game = null;
  Object.assign(element("start"), { textContent: "Start", formNoValidate: false });
}

function start() {
  const place = chosen("place");
  const kind = kinds.find((kind) => kind.owns(place));
  const socket = new WebSocket(new URL("game", location.href).href.replace("http", "ws"));
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  const request = kind?.start(place, send) ?? { watch: { agent: chosen("watched") } };
  game = { socket, kind };
  refuse("");
  element("download").hidden = true;
  Object.assign(element("start"), { textContent: "Stop", formNoValidate: true });
  socket.onopen = () => send(request);
  socket.onmessage = ({ data }) => {
    const { frame, scene, record, refusal } = JSON.parse(data);
    if (frame) return showFrame(frame, scene);
    if (record) offerRecord(record);
    else refuse(refusal);
    stop();
  };
  socket.onclose = () => {
    refuse("The connection to the server was lost.");
    stop();
  };
}

element("place").addEventListener("change", changePlace);
element("order").addEventListener("submit", (event) => {
  event.preventDefault();
  if (game) stop();
  else start();
});
refreshMenu();
