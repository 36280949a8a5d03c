// Names come from folders that anyone may have made, so they only ever go into the page as text.

import { chosen, element, made, offer, say } from "./controls.js";
// The server lists here each kind of game that a research task adds. A kind has these hooks:
//   places(menu)              returns a heading and its choices for the list of environments
//   placeOf(agent)            returns the choice that an agent belongs to, if it plays this kind of game
//   owns(place)               says whether a choice is one of its own
//   showMenu(agents, place)   updates its own controls
//   request(place)            returns the request for a game
//   begin(send)               is called with the first frame, and returns whether a person plays. It may send input until end()
//   onFrame(message)          is called as each frame arrives
//   showFrame(frame)          updates its part of the stage, also in a replay, and returns the text of the clock
//   recordName(record)        returns the name for the download
import kinds from "./games.js";
import stage from "./stage.js";

const MENU_MILLISECONDS = 2000;
// A server that has said nothing for this long is taken to have stalled.
const PATIENCE_MILLISECONDS = 3000;

let menu = { agents: [] };
// The game in progress has a socket, and a kind unless a policy is only being watched.
let game = null;
// These hold what is wrong now with the menu's requests, with the game's frames, and with the room for games.
const trouble = { menu: "", game: "", full: "" };

const placeOf = (agent) => kinds.map((kind) => kind.placeOf(agent)).find(Boolean);
const refuse = (reason) => say(element("refusal"), reason);

function setTrouble(changes) {
  Object.assign(trouble, changes);
  say(element("connection"), trouble.game || trouble.menu || trouble.full);
}

function showMenu() {
  const agents = menu.agents.filter((agent) => !agent.problem);
  const envs = new Set(agents.filter((agent) => !placeOf(agent)).map((agent) => agent.env));
  const others = [...envs].map((env) => [env, { env }]);
  const places = [...kinds.map((kind) => kind.places(menu)), ["Other tasks", others]];
  offer("place", places, [chosen("place"), agents.map(placeOf).find(Boolean), others[0]?.[1]]);
  const place = chosen("place") ?? {};
  kinds.forEach((kind) => kind.showMenu(agents, place));
  const watchable = agents.filter((agent) => agent.env === place.env).map(({ name }) => [name, name]);
  offer("watched", [["Agents", watchable]], [chosen("watched")]);
  document.querySelectorAll(".watching").forEach((part) => (part.hidden = !place.env));
  const note = ({ name, problem }) => {
    const item = made("li");
    item.append(`${name} cannot play: `, say(made("span"), problem));
    return item;
  };
  element("unavailable").replaceChildren(...menu.agents.filter((agent) => agent.problem).map(note));
  element("start").disabled = false;
}

// Takes a menu that has changed, and says which of the user's choices it has undone.
function changeMenu(latest) {
  const shown = [...document.querySelectorAll("label:not([hidden]) select")].filter((select) => select.value);
  const before = shown.map((select) => [select, select.value, select.selectedOptions[0].text]);
  menu = latest;
  showMenu();
  const describe = ([select, value, name]) => {
    const now = select.selectedOptions[0].text;
    const isOffered = [...select.options].some((option) => option.value === value);
    return isOffered ? `${now} is new, and takes the place of ${name}.` : `${name} is no longer available, so ${now} is chosen instead.`;
  };
  const changed = before.filter(([select, value]) => select.value && select.value !== value);
  if (changed.length) element("notice").textContent = changed.map(describe).join(" ");
  refuse("");
}

async function refreshMenu() {
  try {
    const answer = await fetch("menu", { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    if (!answer.ok) throw new Error(await answer.text());
    const { full, ...latest } = await answer.json();
    setTrouble({ menu: "", full: (!game && full) || "" });
    // The form must go on showing the game that is being played.
    if (!game && JSON.stringify(latest) !== JSON.stringify(menu)) changeMenu(latest);
  } catch (error) {
    setTrouble({ menu: error.name === "Error" ? error.message : "The server does not answer." });
  }
  setTimeout(refreshMenu, MENU_MILLISECONDS);
}

function awaitFrame() {
  clearTimeout(game.watchdog);
  setTrouble({ game: "" });
  const stall = () => setTrouble({ game: "The server has stalled. The game goes on when it answers again." });
  game.watchdog = setTimeout(stall, PATIENCE_MILLISECONDS);
}

// The earlier game stays on the stage, with its download, until this one really starts.
function begin(first) {
  const { kind, send } = game;
  game.hasBegun = true;
  element("download").hidden = true;
  element("stage").dataset.kind = Object.keys(game.request)[0];
  stage.begin(first, { showFrame: kind?.showFrame, hasPerson: kind?.begin(send) ?? false });
  element("stage").scrollIntoView({ block: "start" });
}

function offerRecord(record) {
  const link = element("download");
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob([JSON.stringify(record)], { type: "application/json" }));
  link.download = `${game.kind?.recordName(record) ?? record.env}-${record.seed}.json`;
  link.hidden = false;
}

function lockForm(isLocked) {
  element("choices").disabled = isLocked;
  element("stop").hidden = !isLocked;
  element("figures").hidden = !isLocked && element("screen").hidden;
}

function end(how) {
  game.socket.onmessage = game.socket.onclose = null;
  game.socket.close();
  clearTimeout(game.watchdog);
  if (game.hasBegun) {
    game.kind?.end();
    stage.end(how);
  }
  game = null;
  setTrouble({ game: "" });
  lockForm(false);
}

function receive(message) {
  if (message.frame) {
    awaitFrame();
    if (game.hasBegun) stage.add(message);
    else begin(message);
    game.kind?.onFrame(message);
  } else if (message.record) {
    offerRecord(message.record);
    end("finished");
  } else {
    if (message.is_full) setTrouble({ full: message.refusal });
    else refuse(message.refusal);
    end("stopped");
  }
}

function start() {
  const place = chosen("place");
  const kind = kinds.find((kind) => kind.owns(place));
  const socket = new WebSocket(new URL("game", location.href).href.replace("http", "ws"));
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  game = { socket, kind, send, request: kind?.request(place) ?? { watch: { agent: chosen("watched") } } };
  refuse("");
  element("notice").textContent = "";
  // The keys must reach the game, and a control that is disabled while it has the focus would swallow them.
  element("stage").focus({ preventScroll: true });
  lockForm(true);
  awaitFrame();
  socket.onopen = () => send(game.request);
  socket.onmessage = ({ data }) => receive(JSON.parse(data));
  socket.onclose = () => {
    end("stopped");
    refuse("The connection to the server was lost.");
  };
}

element("place").addEventListener("change", showMenu);
element("order").addEventListener("change", () => {
  refuse("");
  element("notice").textContent = "";
});
element("order").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!game) start();
});
// The second click of a double click on Start may land here, once the page has scrolled to the game.
element("stop").addEventListener("click", (event) => event.detail > 1 || end("stopped"));
// A phone that is turned lays the page out anew, which would move the game out of view.
matchMedia("(orientation: landscape)").addEventListener("change", () => game?.hasBegun && element("stage").scrollIntoView());
refreshMenu();
