// Chooses the view, and keeps the header and the start-up screen in step with the server.

import { $, count, refreshState, showError, state } from "./common.js";
import * as label from "./label.js";
import * as progress from "./progress.js";
import * as review from "./review.js";

const VIEWS = { label, review, progress };
let shown = "starting";
let firstSeen;

function route() {
  const wanted = location.hash.slice(1);
  const name = !state.ready ? "starting" : Object.hasOwn(VIEWS, wanted) ? wanted : "label";
  if (name === shown) return;
  VIEWS[shown]?.close?.();
  shown = name;
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  document.activeElement.blur();
  VIEWS[name]?.open().catch(showError);
}

function timeLeft(stage, done, total) {
  if (firstSeen?.stage !== stage) firstSeen = { stage, done, time: Date.now() };
  if (done <= firstSeen.done) return "";
  const minutes = ((Date.now() - firstSeen.time) * (total - done)) / (done - firstSeen.done) / 6e4;
  return minutes < 1 ? " · under a minute left" : ` · about ${Math.round(minutes)} min left`;
}

function showProblem(text) {
  $("problem").textContent = text ?? "";
  $("problem").hidden = !text;
}

addEventListener("state", () => {
  document.title = `al_jax · ${state.data}`;
  $("tally").textContent = state.ready ? `${count(state.labelled)} of ${count(state.images)} labelled` : "";
  $("activity").textContent = !state.ready || state.error ? "" : state.learning ? "Learning" : "Up to date";
  $("activity").className = state.learning ? "busy" : "";
  if (!state.ready && state.progress) {
    const [stage, done, total] = state.progress;
    Object.assign($("bar"), { max: total, value: done });
    $("stage").textContent = `${stage}: ${count(done)} of ${count(total)}${timeLeft(stage, done, total)}`;
  }
  route();
});
addEventListener("hashchange", route);

addEventListener("keydown", (event) => {
  if (!state.ready || document.querySelector("dialog[open]") || event.defaultPrevented) return;
  const names = Object.keys(VIEWS);
  const step = { "[": names.length - 1, "]": 1 }[event.key];
  if (step && !event.target.matches("input")) location.hash = names[(names.indexOf(shown) + step) % names.length];
  else VIEWS[shown].press?.(event);
});

async function poll() {
  try {
    await refreshState();
    showProblem(state.error);
  } catch (error) {
    showProblem(error.message);
  }
  setTimeout(poll, 600);
}
poll();
