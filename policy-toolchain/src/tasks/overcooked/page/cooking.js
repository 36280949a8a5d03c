// Overcooked's part of the page: the seats, the keyboard and the touch pad. page.js describes the hooks.

import { chosen, element, offer } from "../controls.js";

const ARROWS = { ArrowUp: "north", ArrowDown: "south", ArrowRight: "east", ArrowLeft: "west", Space: "interact" };
const LETTERS = { KeyW: "north", KeyS: "south", KeyD: "east", KeyA: "west", KeyE: "interact" };
const COOKS = ["Blue", "Green"];
const SEAT_SELECTS = ["seat0", "seat1"];

// The game in progress has a function that sends, the seats that people have, and those that have acted since the last frame.
let game = null;

function describe({ cooks, tiles }) {
  const cook = ({ position, facing, holds }, seat) =>
    `${COOKS[seat]} is at ${position.join(", ")}, faces ${facing} and holds ${holds?.item ?? "nothing"}.`;
  const isReady = tiles.some(({ holds }) => holds.ticks_left === 0);
  return [...cooks.map(cook), isReady ? "A soup is ready." : ""].join(" ");
}

function act(seat, action) {
  game.haveActed.add(seat);
  game.send({ seat, action });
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
    offer("seat0", seats, "keyboard");
    offer("seat1", seats, here[0]?.[1] ?? "random");
    document.querySelectorAll(".cooking").forEach((part) => (part.hidden = !layout));
  },

  // An agent that suited the last layout gives way to one that suits this.
  changePlace(agents, { layout }) {
    const suited = agents.find((agent) => agent.layout && agent.layout === layout);
    for (const id of SEAT_SELECTS.filter((id) => chosen(id)?.agent !== undefined)) {
      element(id).value = JSON.stringify(suited ? { agent: suited.name } : "random");
    }
  },

  start({ layout }, send) {
    const seats = SEAT_SELECTS.map(chosen);
    game = { send, people: [0, 1].filter((seat) => seats[seat] === "keyboard"), haveActed: new Set() };
    return { cook: { layout, seats, seconds: element("seconds").valueAsNumber, rules: element("rules").value || null } };
  },

  showFrame({ seconds_left, rules, state }) {
    element("cooks").textContent = describe(state);
    element("starting").textContent = rules === "new" ? ", and start it with empty hands" : "";
    element("pad").hidden = !game.people.length;
    game.haveActed.clear();
    return `${seconds_left} s left`;
  },

  stop() {
    game = null;
    element("pad").hidden = true;
  },
};
