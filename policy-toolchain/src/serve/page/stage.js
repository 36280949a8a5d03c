// Draws a game's frames, and keeps them so that it can be paused, stepped through and replayed.

import { element, made } from "./controls.js";

const SHARPNESS = 2;

let frames = [];
// The index of the frame that is shown.
let position = 0;
let isPaused = false;
// While frames are replayed, this timer brings the next one.
let timer = null;
// The state of the game is "running", "finished" or "stopped".
let state = null;
// A kind of game may add to each frame, and returns the text of the clock.
let showOwn = null;

const isAtLatest = () => position === frames.length - 1;

function draw({ size, background, polygons }) {
  const canvas = element("picture");
  [canvas.width, canvas.height] = size.map((length) => SHARPNESS * length);
  element("screen").style.setProperty("--proportion", size[0] / size[1]);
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

function explain({ goal, key }) {
  const entry = ([colour, meaning]) => {
    const [item, swatch] = [made("li"), made("i")];
    swatch.style.background = `rgb(${colour})`;
    item.append(swatch, meaning);
    return item;
  };
  element("goal").textContent = goal;
  element("key").replaceChildren(...key.map(entry));
}

// Shows a frame, and goes on to any later one unless the game is paused.
function show(index) {
  position = index;
  const { frame, scene, milliseconds, countdown, outcome } = frames[position];
  const isOver = isAtLatest() && state !== "running";
  const clock = showOwn?.(frame) ?? `Step ${frame.step}`;
  draw(scene);
  element("score").textContent = Number.isInteger(frame.score) ? frame.score : frame.score.toFixed(1);
  element("clock").textContent = isOver ? { finished: "Finished", stopped: "Stopped" }[state] : clock;
  element("banner").textContent = isOver ? (state === "stopped" ? "Stopped" : "") : countdown;
  element("caption").textContent = scene.caption;
  element("outcome").textContent = outcome;
  element("pause").textContent = isPaused ? "Play" : "Pause";
  element("pause").disabled = isOver;
  element("back").disabled = position === 0;
  element("forward").disabled = isAtLatest();
  clearTimeout(timer);
  timer = isPaused || isAtLatest() ? null : setTimeout(() => show(position + 1), milliseconds);
}

function go(index, pauses) {
  isPaused = pauses;
  show(index);
}

element("pause").addEventListener("click", () => go(position, !isPaused));
element("back").addEventListener("click", () => go(position - 1, true));
element("forward").addEventListener("click", () => go(position + 1, true));
element("replay").addEventListener("click", () => go(0, false));

export default {
  // A game that a person plays cannot be paused, and can be replayed only once it is over.
  begin(first, { showFrame, hasPerson }) {
    [frames, state, showOwn] = [[first], "running", showFrame];
    explain(first.legend);
    element("marks").replaceChildren();
    element("welcome").hidden = true;
    for (const id of ["figures", "screen", "words"]) element(id).hidden = false;
    element("playback").hidden = hasPerson;
    go(0, false);
  },

  add(latest) {
    const isFollowing = isAtLatest() && !isPaused;
    // The frames of a countdown all stand for the first step.
    frames[latest.frame.step] = latest;
    if (isFollowing) show(frames.length - 1);
    else element("forward").disabled = false;
  },

  end(how) {
    state = how;
    delete frames[0].countdown;
    element("playback").hidden = false;
    if (how === "stopped" || isAtLatest()) show(frames.length - 1);
  },
};
