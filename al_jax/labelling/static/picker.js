// The list of classes: a key for each of the first twenty, and type-ahead for all.

import { $, className, count, element, state } from "./common.js";

const typed = $("typed");
let highlighted = 0;
let choose;

export function onChoice(callback) {
  choose = callback;
}

export function classOfKey({ code, shiftKey }) {
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(code)?.[1];
  const slot = digit && ((Number(digit) + 9) % 10) + 10 * shiftKey;
  return state.classes.find((each) => each.slot === slot)?.name;
}

const keyOf = (slot) => (slot < 20 ? `${slot < 10 ? "" : "⇧"}${(slot + 1) % 10}` : "");

// An exact match comes first, then names that start with the text, then a new class, then the rest.
function options() {
  const text = typed.value.trim();
  if (!text) return state.classes;
  const lower = text.toLowerCase();
  const place = ({ name }) => name.toLowerCase().indexOf(lower);
  const starting = state.classes.filter((each) => place(each) === 0);
  starting.sort((a, b) => a.name.length - b.name.length);
  const isNew = starting[0]?.name.toLowerCase() !== lower;
  const inside = state.classes.filter((each) => place(each) > 0);
  return [...starting, ...(isNew ? [{ name: text, isNew }] : []), ...inside];
}

function pick(name) {
  typed.value = "";
  typed.blur();
  render();
  choose(name);
}

function render() {
  const isTyping = Boolean(typed.value.trim());
  const rows = options().map(({ name, slot, count: labels, isNew }, index) => {
    const isHighlighted = isTyping && index === highlighted;
    const key = isTyping ? (isHighlighted ? "↵" : "") : keyOf(slot);
    return element(
      "button",
      { className: isHighlighted ? "highlighted" : "", tabIndex: -1, onclick: () => pick(name) },
      element("kbd", {}, key),
      className(name),
      element("span", { className: "quiet" }, isNew ? "new class" : count(labels)),
    );
  });
  const hint = "Type what this image shows, then press Enter. Each new class gets a key.";
  $("classes").replaceChildren(...(rows.length ? rows : [element("p", { className: "quiet" }, hint)]));
  $("classes").querySelector(".highlighted")?.scrollIntoView({ block: "nearest" });
}

typed.addEventListener("input", () => {
  highlighted = 0;
  render();
});

typed.addEventListener("keydown", (event) => {
  const listed = options();
  const step = { ArrowDown: 1, ArrowUp: listed.length - 1 }[event.key];
  if (event.isComposing) return;
  if (event.key === "Enter" && typed.value.trim()) pick((listed[highlighted] ?? listed[0]).name);
  else if (event.key === "Escape") {
    typed.value = "";
    typed.blur();
  } else if (step !== undefined && listed.length) highlighted = (highlighted + step) % listed.length;
  else return;
  event.preventDefault();
  render();
});

let rendered;
addEventListener("state", () => {
  if (rendered !== (rendered = JSON.stringify(state.classes))) render();
});
