// The list of classes: a key for each of the first twenty, and type-ahead for all.

import { $, className, count, element, onFirstClick, quiet, state } from "./common.js";

const typed = $("typed");
let highlighted = 0;
let choose;

// `callback` gets a class's name, and whether it is new.
export function onChoice(callback) {
  choose = callback;
}

// Opens the box, with the text that it should start from.
export function startTyping(text = "") {
  typed.value += text;
  typed.focus();
  render();
}

export function clearTyping() {
  typed.value = "";
  typed.blur();
  render();
}

// Where classes are numbers, a digit is the start of a name. So is any key that starts a class's.
function startsName(key) {
  const startsWithKey = ({ name }) => name.toLowerCase().startsWith(key.toLowerCase());
  const hasNumbers = /^\d$/.test(key) && state.classes.some(({ name }) => /^[\d.,-]+$/.test(name));
  return hasNumbers || state.classes.some(startsWithKey);
}

// The digit keys are known by their place too, since some keyboards need Shift for a digit.
export function classOfKey({ key, code, shiftKey }) {
  const isDigit = /^\d$/.test(key);
  const digit = isDigit ? key : /^Digit(\d)$/.exec(code)?.[1];
  if (digit === undefined || [...key].length > 1 || startsName(key)) return undefined;
  const slot = ((Number(digit) + 9) % 10) + (shiftKey && !isDigit ? 10 : 0);
  return state.classes.find((each) => each.slot === slot)?.name;
}

function keyOf(slot) {
  const digit = String((slot + 1) % 10);
  if (slot < 10) return startsName(digit) ? "" : digit;
  return slot < 20 ? `⇧${digit}` : "";
}

// An exact match comes first, then names that start with the text, then a new class, then the rest.
function options() {
  const text = typed.value.trim();
  if (!text) return state.classes;
  const lower = text.toLowerCase();
  const place = ({ name }) => name.toLowerCase().indexOf(lower);
  const starting = state.classes.filter((each) => place(each) === 0);
  starting.sort((a, b) => a.name.length - b.name.length);
  const fresh = starting[0]?.name.toLowerCase() === lower ? [] : [{ name: text, isNew: true }];
  const inside = state.classes.filter((each) => place(each) > 0);
  // 1 is a number of its own, and not short for 10.
  return /^\d+$/.test(text) ? [...fresh, ...starting, ...inside] : [...starting, ...fresh, ...inside];
}

function render() {
  const isTyping = Boolean(typed.value.trim());
  const rows = options().map(({ name, slot, count: labels, isNew }, index) => {
    const isHighlighted = isTyping && index === highlighted;
    const key = isTyping ? (isHighlighted ? "↵" : "") : keyOf(slot);
    const onclick = onFirstClick(() => choose(name, isNew));
    return element(
      "button",
      { className: isHighlighted ? "highlighted" : "", tabIndex: -1, onclick },
      element("kbd", {}, key),
      className(name),
      quiet(isNew ? "new class" : count(labels)),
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
  // Safari reports the Enter that ends an input method's word only by this code.
  if (event.isComposing || event.keyCode === 229) return;
  const listed = options();
  const step = { ArrowDown: 1, ArrowUp: listed.length - 1 }[event.key];
  if (event.key === "Enter" && typed.value.trim()) {
    const { name, isNew } = listed[highlighted] ?? listed[0];
    if (!event.repeat) choose(name, isNew);
  } else if (event.key === "Escape") clearTyping();
  else if (step !== undefined && listed.length) highlighted = (highlighted + step) % listed.length;
  else return;
  event.preventDefault();
  render();
});

let rendered;
addEventListener("state", () => {
  if (rendered !== (rendered = JSON.stringify(state.classes))) render();
});
