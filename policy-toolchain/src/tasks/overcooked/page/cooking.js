// Overcooked's part of the page: the seats, the keyboard and the touch pads. page.js describes the hooks.

import { chosen, element, made, offer } from "../controls.js";

const ARROWS = { ArrowUp: "north", ArrowDown: "south", ArrowRight: "east", ArrowLeft: "west", Space: "interact" };
const LETTERS = { KeyW: "north", KeyS: "south", KeyD: "east", KeyA: "west", KeyE: "interact" };
const COOKS = ["Blue", "Green"];
const SEAT_SELECTS = ["seat0", "seat1"];
// A direction repeats once it has been held this long, so that a tap is one step.
const REPEAT_MILLISECONDS = 250;

// The user's latest choice for each seat, and the choices that they made for each layout.
const latest = ["keyboard", { agent: null }];
const remembered = new Map();
// The seats that people have in the game on the stage.
let people = [];
// The game in progress has a function that sends, the direction that each key or finger holds, and the seats with a press since the last frame.
let game = null;

function describe({ cooks, tiles }) {
  const cook = ({ position, facing, holds }, seat) =>
    `${COOKS[seat]} is at ${position.join(", ")}, faces ${facing} and holds ${holds?.item ?? "nothing"}.`;
  const isReady = tiles.some(({ holds }) => holds.ticks_left === 0);
  return [...cooks.map(cook), isReady ? "A soup is ready." : ""].join(" ");
}

function mark(seat, [x, y], [columns, rows]) {
  const label = made("span", { textContent: people.length > 1 ? COOKS[seat] : "You" });
  Object.assign(label.style, { left: `${(100 * (x + 0.5)) / columns}%`, top: `${(100 * y) / rows}%` });
  return label;
}

function act({ seat, action }) {
  if (game.isCountingDown) return;
  game.send({ seat, action });
}

// Keys and fingers work alike: each acts once as it goes down, and a direction repeats while it is held.
function press(holder, seat, action) {
  act({ seat, action });
  game.havePressed.add(seat);
  if (action !== "interact") game.held.set(holder, { seat, action, since: performance.now() });
}

function repeatHeld() {
  for (const seat of people.filter((seat) => !game.havePressed.has(seat))) {
    const held = [...game.held.values()].findLast((held) => held.seat === seat);
    if (held && performance.now() - held.since >= REPEAT_MILLISECONDS) act(held);
  }
}

function makePad(seat) {
  const pad = element("pad").content.firstElementChild.cloneNode(true);
  pad.classList.add(COOKS[seat].toLowerCase());
  pad.ariaLabel = `${COOKS[seat]}'s buttons`;
  for (const button of pad.children) {
    const { action } = button.dataset;
    button.addEventListener("pointerdown", (event) => press(event.pointerId, seat, action));
    // A screen reader clicks without a pointer.
    button.addEventListener("click", (event) => event.detail > 0 || act({ seat, action }));
  }
  pad.addEventListener("contextmenu", (event) => event.preventDefault());
  return pad;
}

addEventListener("keydown", (event) => {
  const action = ARROWS[event.code] ?? LETTERS[event.code];
  if (!action || !game || !people.length || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) press(event.code, people.at(event.code in LETTERS ? 0 : -1), action);
});
for (const release of ["keyup", "pointerup", "pointercancel"]) {
  addEventListener(release, (event) => game?.held.delete(event.code ?? event.pointerId));
}
// A window that has lost the focus never hears of the release.
addEventListener("blur", () => game?.held.clear());

SEAT_SELECTS.forEach((id, seat) =>
  element(id).addEventListener("change", () => {
    latest[seat] = chosen(id);
    remembered.set(chosen("place").layout, SEAT_SELECTS.map(chosen));
  }),
);

export default {
  places: (menu) => ["Overcooked", menu.layouts.map((layout) => [layout, { layout }])],
  placeOf: ({ layout }) => layout && { layout },
  owns: (place) => "layout" in place,
  recordName: (record) => record.layout.name,

  showMenu(agents, { layout }) {
    const cooks = agents.filter((agent) => agent.layout);
    const here = cooks.filter((agent) => agent.layout === layout).map(({ name }) => [name, { agent: name }]);
    const elsewhere = cooks.filter((agent) => agent.layout !== layout);
    const seats = [
      ["Built in", [["You", "keyboard"], ["Stays put", "stay"], ["Acts at random", "random"]]],
      ["Trained for this layout", here],
      ["Trained for another layout", elsewhere.map(({ name, layout }) => [`${name} (${layout})`, { agent: name }])],
    ];
    SEAT_SELECTS.forEach((id, seat) => {
      // An agent that was chosen for another layout gives way to one that suits this.
      const usual = typeof latest[seat] === "string" ? latest[seat] : here[0]?.[1];
      offer(id, seats, [remembered.get(layout)?.[seat], usual, here[0]?.[1], "random"]);
    });
    if (here.length) remembered.set(layout, SEAT_SELECTS.map(chosen));
    document.querySelectorAll(".cooking").forEach((part) => (part.hidden = !layout));
    // A field that is hidden must not keep the form from being sent.
    element("seconds").disabled = !layout;
  },

  request: ({ layout }) => ({
    cook: { layout, seats: SEAT_SELECTS.map(chosen), seconds: element("seconds").valueAsNumber, rules: element("rules").value || null },
  }),

  begin(send) {
    people = [0, 1].filter((seat) => chosen(SEAT_SELECTS[seat]) === "keyboard");
    game = { send, held: new Map(), havePressed: new Set() };
    element("pads").replaceChildren(...people.map(makePad));
    element("keys").textContent = [
      "",
      "Move with the arrow keys, and use what you face with Space.",
      "Blue moves with W, A, S and D, and uses things with E. Green has the arrow keys and Space.",
    ][people.length];
    return people.length > 0;
  },

  onFrame({ countdown }) {
    game.isCountingDown = Boolean(countdown);
    repeatHeld();
    game.havePressed.clear();
  },

  showFrame({ seconds_left, rules, state, cells }) {
    element("cooks").textContent = describe(state);
    element("starting").textContent = rules === "new" ? "Start a pot by using it with empty hands." : "A full pot starts by itself.";
    element("marks").replaceChildren(...people.map((seat) => mark(seat, state.cooks[seat].position, cells)));
    return `${seconds_left} s left`;
  },

  end() {
    game = null;
    element("pads").replaceChildren();
  },
};
