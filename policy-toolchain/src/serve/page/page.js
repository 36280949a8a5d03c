// Names come from folders that anyone may have made, so they only ever go into the page as text.

const MENU_MILLISECONDS = 2000;
const SHARPNESS = 2;
const ARROWS = { ArrowUp: "north", ArrowDown: "south", ArrowRight: "east", ArrowLeft: "west", Space: "interact" };
const LETTERS = { KeyW: "north", KeyS: "south", KeyD: "east", KeyA: "west", KeyE: "interact" };
const COOKS = ["Blue", "Green"];
const NO_ANSWER = "The server does not answer.";

const element = (id) => document.getElementById(id);
const chosen = (id) => JSON.parse(element(id).value || "null");
const seatSelects = ["seat0", "seat1"];

let menu = { agents: [], layouts: [] };
// The one in progress: its socket, the seats that people have, and those that have acted since the last frame.
let game = null;

// Each group is a heading and its choices, as [text, value]. What was chosen stays so, if it is still there.
function offer(id, groups, fallback) {
  const select = element(id);
  const before = select.value;
  const filled = groups.filter(([, choices]) => choices.length).map(([label, choices]) => {
    const group = Object.assign(document.createElement("optgroup"), { label });
    group.append(...choices.map(([text, value]) => new Option(text, JSON.stringify(value))));
    return group;
  });
  select.replaceChildren(...filled);
  const isOffered = (value) => [...select.options].some((option) => option.value === value);
  select.value = [before, JSON.stringify(fallback)].find(isOffered) ?? select.options[0]?.value;
}

function showMenu() {
  const playable = menu.agents.filter((agent) => !agent.problem);
  const tasks = new Set(playable.filter((agent) => !agent.layout).map((agent) => agent.env));
  offer("place", [
    ["Overcooked", menu.layouts.map((layout) => [layout, { layout }])],
    ["Other tasks", [...tasks].map((env) => [env, { env }])],
  ], { layout: playable.find((agent) => agent.layout)?.layout });
  const { layout, env } = chosen("place");
  const cooks = playable.filter((agent) => agent.layout);
  const here = cooks.filter((agent) => agent.layout === layout).map(({ name }) => [name, { agent: name }]);
  const elsewhere = cooks.filter((agent) => agent.layout !== layout);
  const seats = [
    ["Built in", [["You", "keyboard"], ["Stays put", "stay"], ["Acts at random", "random"]]],
    ["Trained for this layout", here],
    ["Trained for another layout", elsewhere.map(({ name, layout }) => [`${name} (${layout})`, { agent: name }])],
  ];
  offer("seat0", seats, "keyboard");
  offer("seat1", seats, here[0]?.[1] ?? "random");
  offer("watched", [["Agents", playable.filter((agent) => agent.env === env).map(({ name }) => [name, name])]]);
  document.querySelectorAll(".cooking").forEach((part) => (part.hidden = !layout));
  document.querySelectorAll(".watching").forEach((part) => (part.hidden = !env));
  const note = ({ name, problem }) =>
    Object.assign(document.createElement("li"), { textContent: `${name} cannot play: ${problem}` });
  element("unavailable").replaceChildren(...menu.agents.filter((agent) => agent.problem).map(note));
  element("start").disabled = false;
}

// An agent that suited the last layout gives way to one that suits this.
function changePlace() {
  const suited = menu.agents.find((agent) => agent.layout && agent.layout === chosen("place").layout);
  for (const id of seatSelects.filter((id) => chosen(id)?.agent !== undefined)) {
    element(id).value = JSON.stringify(suited ? { agent: suited.name } : "random");
  }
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

function describe({ cooks, tiles }) {
  const cook = ({ position, facing, holds }, seat) =>
    `${COOKS[seat]} is at ${position.join(", ")}, faces ${facing} and holds ${holds?.item ?? "nothing"}.`;
  const isReady = tiles.some(({ holds }) => holds.ticks_left === 0);
  return [...cooks.map(cook), isReady ? "A soup is ready." : ""].join(" ");
}

function showFrame({ step, score, seconds_left, rules, state }, scene) {
  draw(scene);
  element("score").textContent = Number.isInteger(score) ? score : score.toFixed(1);
  element("clock").textContent = state ? `${seconds_left} s left` : `step ${step}`;
  element("cooks").textContent = state ? describe(state) : "";
  element("starting").textContent = rules === "new" ? ", and start it with empty hands" : "";
  game.haveActed.clear();
  if (step === 0) {
    element("welcome").hidden = true;
    element("picture").hidden = false;
    element("pad").hidden = !game.people.length;
    element("picture").focus({ preventScroll: true });
    element("stage").scrollIntoView({ block: "nearest" });
  }
}

function offerRecord(record) {
  const link = element("download");
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob([JSON.stringify(record)], { type: "application/json" }));
  link.download = `${record.layout?.name ?? record.env}-${record.seed}.json`;
  link.hidden = false;
  element("clock").textContent = "Finished";
}

function stop() {
  game.socket.onmessage = game.socket.onclose = null;
  game.socket.close();
  game = null;
  element("pad").hidden = true;
  Object.assign(element("start"), { textContent: "Start", formNoValidate: false });
}

function start() {
  const { layout } = chosen("place");
  const seats = layout ? seatSelects.map(chosen) : [];
  const order = layout
    ? { cook: { layout, seats, seconds: element("seconds").valueAsNumber, rules: element("rules").value || null } }
    : { watch: { agent: chosen("watched") } };
  const socket = new WebSocket(new URL("game", location.href).href.replace("http", "ws"));
  game = { socket, people: [0, 1].filter((seat) => seats[seat] === "keyboard"), haveActed: new Set() };
  refuse("");
  element("download").hidden = true;
  Object.assign(element("start"), { textContent: "Stop", formNoValidate: true });
  socket.onopen = () => socket.send(JSON.stringify(order));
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

function act(seat, action) {
  if (game.socket.readyState !== WebSocket.OPEN) return;
  game.haveActed.add(seat);
  game.socket.send(JSON.stringify({ seat, action }));
}

addEventListener("keydown", (event) => {
  const action = ARROWS[event.code] ?? LETTERS[event.code];
  const isForTheBrowser = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input");
  if (!action || !game?.people.length || isForTheBrowser) return;
  event.preventDefault();
  const seat = game.people.at(event.code in LETTERS ? 0 : -1);
  // A held key repeats faster than the game steps.
  if (!event.repeat || !game.haveActed.has(seat)) act(seat, action);
});

for (const button of element("pad").children) {
  button.addEventListener("click", () => act(game.people[0], button.dataset.action));
}
element("place").addEventListener("change", changePlace);
element("order").addEventListener("submit", (event) => {
  event.preventDefault();
  if (game) stop();
  else start();
});
refreshMenu();
