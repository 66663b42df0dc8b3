// The review view: every answer by class, the disputed ones first.

import { $, SKIP, ask, className, count, element, exclusively, isUndoKey, onFirstClick, quiet, refreshState, showError, state, thumbnail } from "./common.js";
import { enter } from "./label.js";
import { undoLast } from "./undo.js";

const SHOWN = 60;
const DISPUTED = Symbol();
// By section: how many tiles "Show more" has opened.
const lengths = new Map();
// Where the person was: the focused button's name, and how far they had scrolled.
let place = { focused: "", top: 0 };
let renaming;
let drawn;

export async function open() {
  const cards = await ask("review");
  // Redrawing would take a tile from under a click.
  if (drawn !== (drawn = JSON.stringify([cards, state.classes]))) draw(cards);
  returnToPlace();
}

function draw(cards) {
  const byClass = Map.groupBy(cards, (card) => card.label);
  const disputed = cards.filter((card) => card.suggestion);
  const sections = [...state.classes.map(({ name }) => name), SKIP]
    .filter((name) => byClass.has(name))
    .map((name) => section(name, className(name), byClass.get(name), name === SKIP ? [] : classButtons(name)));
  if (disputed.length) {
    const note = quiet("Your other labels point to another class. Click an image to correct or confirm it.");
    sections.unshift(section(DISPUTED, "Worth a second look", disputed, [note]));
  }
  const empty = element("p", { className: "quiet" }, "Your labels will appear here.");
  $("answers").replaceChildren(...(sections.length ? sections : [empty]));
}

function returnToPlace() {
  if ($("review").hidden || $("renaming").open) return;
  $("answers").scrollTop = place.top;
  if (document.activeElement !== document.body) return;
  buttons().find(({ name }) => name && name === place.focused)?.focus({ preventScroll: true });
}

const buttons = () => [...$("answers").querySelectorAll("button:not([hidden])")];

$("answers").addEventListener("focusin", ({ target }) => (place.focused = target.name));
$("answers").addEventListener("scroll", () => $("review").hidden || (place.top = $("answers").scrollTop));

const undo = () =>
  exclusively(async () => {
    await undoLast();
    await open();
  });
$("review-undo").onclick = onFirstClick(undo);

export function press(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (isUndoKey(event)) event.repeat || undo();
  else if (step && !event.altKey && !event.metaKey) {
    const all = buttons();
    all[Math.max(0, all.indexOf(document.activeElement) + step)]?.focus();
  } else return;
  event.preventDefault();
}

function section(key, title, cards, extras) {
  const grid = element("div", { className: "grid" });
  const more = element("button", {}, "Show more");
  const fill = () => {
    const added = cards.slice(grid.children.length, lengths.get(key) ?? SHOWN);
    grid.append(...added.map((card) => tile(card, key === DISPUTED)));
    more.hidden = grid.children.length === cards.length;
  };
  more.onclick = () => {
    lengths.set(key, grid.children.length + 4 * SHOWN);
    fill();
  };
  fill();
  return element("section", { className: "panel" }, element("h2", {}, title, quiet(count(cards.length)), ...extras), grid, more);
}

function tile(card, withLabel) {
  const note = card.audit ? "audit" : card.suggestion && `${card.suggestion}?`;
  return element(
    "button",
    {
      name: `${withLabel ? "disputed" : "image"} ${card.id}`,
      className: card.suggestion ? "tile disputed" : "tile",
      onclick: () => enter({ correcting: card, back: "review" }),
    },
    thumbnail(card.id),
    withLabel && className(card.label),
    note && element("bdi", { className: "note" }, note),
  );
}

function classButtons(name) {
  const onclick = () => {
    renaming = name;
    $("names").replaceChildren(...state.classes.map((each) => element("option", { value: each.name })));
    $("new-name").value = name;
    explain();
    $("renaming").showModal();
    $("new-name").select();
  };
  const hasLabels = state.classes.find((each) => each.name === name).count > 0;
  return [
    hasLabels && element("button", { name: `more ${name}`, onclick: () => enter({ more: name }) }, "Find more"),
    element("button", { name: `rename ${name}`, onclick }, "Rename or merge"),
  ];
}

function explain() {
  const typed = $("new-name").value.trim().toLowerCase();
  const other = state.classes.find(({ name }) => name !== renaming && name.toLowerCase() === typed);
  $("confirm").textContent = other ? "Merge" : "Rename";
  $("effect").textContent = other
    ? `Every “${renaming}” becomes “${other.name}”. This can be undone.`
    : "To merge two classes, give this one the other’s name.";
}

$("new-name").oninput = explain;
$("new-name").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  $("confirm").click();
};
$("cancel").onclick = () => $("renaming").close();
$("confirm").onclick = () =>
  exclusively(async () => {
    await ask("rename", { old: renaming, new: $("new-name").value });
    $("renaming").close();
    await refreshState();
    await open();
  });

addEventListener("state", () => {
  $("review-undo").disabled = !state.undo;
  $("review-undo").textContent = state.undo ? `Undo ${state.undo.text}` : "Nothing to undo";
  if (!$("review").hidden) open().catch(showError);
});
