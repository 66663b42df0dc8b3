// The labelling view: one image at a time.

import { $, SKIP, afterwards, ask, className, element, exclusively, isUndoKey, onFirstClick, percent, quiet, setState, showError, state, thumbnail, toast } from "./common.js";
import { classOfKey, clearTyping, onChoice, startTyping } from "./picker.js";
import { undoLast } from "./undo.js";
import { display, preload, tint, zoom } from "./viewer.js";

const USUAL = { audit: false, like: null, more: null, words: null };
// No one sees a new image and starts to name it this soon. A letter this soon after a class's key
// goes on with a name, such as "3D print".
const SAME_WORD_MS = 450;
const PROMPT_MS = 1500;
const MOST_DIGITS = 4;

// `correcting` holds one image from another view, which `back` names.
let mode = USUAL;
// What is on the screen, and whether its picture could be loaded.
let card;
let isVisible = false;
let lastAnswered;
// The mode in which each answer was given, for undo to go back to.
const modes = new Map();
// The class keys just pressed, each with its `text`, its `time`, and the `action` that it stored.
let recentKeys = [];
let searching;
let nextMode;
let takingBack = Promise.resolve();

export function enter(wanted) {
  mode = { ...USUAL, ...wanted };
  location.hash = "label";
}

export function open() {
  return afterwards(() => (mode.correcting ? show(mode.correcting) : advance()));
}

export function close() {
  if (mode.correcting) mode = USUAL;
  card = undefined;
  clearTyping();
}

async function advance() {
  // If this fails, no key may answer the last image a second time.
  card = undefined;
  [mode, nextMode] = [nextMode ?? mode, undefined];
  const { audit, like, more, words } = mode;
  const next = await ask("next", { audit, like, more, words });
  setState(next.state);
  await show(next.cards[0], next.finished);
  for (const later of next.cards.slice(1)) preload(later.id);
}

async function show(next, finished) {
  isVisible = await display(next?.id);
  card = next;
  const problem = "This image cannot be shown. It may have been moved or changed. Press Esc to try again, or → to skip it.";
  $("message").textContent = !card ? finished : isVisible ? "" : problem;
  $("name").textContent = card?.id ?? "";
  $("like").disabled = !card || card.audit;
  $("like-last").disabled = !lastAnswered;
  $("mode-text").textContent = describeMode();
  $("mode").hidden = !$("mode-text").textContent;
  $("suggestion").disabled = !card?.suggestion;
  $("suggestion").replaceChildren(...describeSuggestion());
  $("neighbours").replaceChildren();
  if (card && !card.audit) showNeighbours(card).catch(() => {});
  $("heat").disabled = !card || card.audit;
  showEvidence(card).catch(() => {});
}

async function showEvidence(of) {
  const isWanted = () => $("heat").ariaPressed === "true" && of && !of.audit;
  const heat = isWanted() ? await ask(`heat?${new URLSearchParams({ id: of.id })}`) : null;
  if (card === of) tint(isWanted() ? heat : null);
}

// The first search has to embed every image, and labelling goes on meanwhile.
async function search(words) {
  searching = words;
  const [box, began] = [$("words"), Date.now()];
  try {
    while (searching === words) {
      const { done, progress } = await ask("search", { words });
      if (done) return searching === words && (await hunt(words, Date.now() - began < PROMPT_MS));
      box.placeholder = progress ? `Searching: ${percent(progress[1] / progress[2])}` : "Searching…";
      await new Promise((resolve) => setTimeout(resolve, 300));
    }
  } finally {
    if (searching === words) box.placeholder = "Find by words…";
  }
}

// After a wait, the person may be about to answer the present image, so the results come after it.
function hunt(words, isPrompt) {
  if (isPrompt && card) return switchTo({ words });
  nextMode = { ...USUAL, words };
  toast(`Found. Images of “${words}” come after this one.`);
}

function describeMode() {
  if (mode.correcting) {
    if (card.label === SKIP) return "This image was skipped.";
    return `This image is labelled “${card.label}”. Choose that again to confirm it.`;
  }
  if (mode.audit) return `Audit: random images, with no hints. They measure the model and never teach it. ${state.audited} so far.`;
  if (mode.more !== null) return `The images likeliest to be “${mode.more}”`;
  if (mode.words !== null) return `Images of “${mode.words}”`;
  return mode.like === null ? "" : `Images like ${mode.like}`;
}

function describeSuggestion() {
  if (!card?.suggestion) return [quiet(card?.audit ? "No hints in an audit" : "No suggestion yet")];
  const confidence = quiet(card.confidence ? percent(card.confidence) : "");
  return [element("kbd", {}, "Space"), className(card.suggestion), confidence];
}

async function showNeighbours(of) {
  const near = await ask(`neighbours?${new URLSearchParams({ id: of.id })}`);
  if (card !== of) return;
  const figure = ({ id, label }) => element("figure", { title: label }, thumbnail(id), label && className(label));
  $("neighbours").replaceChildren(...near.map(figure));
}

// `key` is the entry of `recentKeys` that gave the answer, if any did.
const answer = (label, isNew = false, key = {}) =>
  exclusively(async () => {
    if (!card) return advance();
    if (!isVisible && label !== SKIP) throw new Error("Not saved, since this image cannot be shown.");
    const answered = card;
    const { id, audit, label: seen } = answered;
    const saved = await ask("answer", { id, label, seen, audit, isNew }).catch((error) => {
      answered.label = error.label ?? seen;
      throw error;
    });
    key.action = saved.action;
    modes.set(saved.action, mode);
    if (!audit && label !== SKIP) lastAnswered = id;
    if (!key.isTakenBack) {
      clearTyping();
      toast(label === SKIP ? "Skipped" : `Saved as ${saved.label}`);
      await leaveOr(advance);
    }
  });

async function leaveOr(otherwise) {
  if (mode.correcting) location.hash = mode.back;
  else await otherwise();
}

async function returnTo({ action, card: undone }) {
  if (!undone) return action && advance();
  mode = modes.get(action) ?? { ...USUAL, audit: undone.audit };
  if (mode.correcting) mode = { ...mode, correcting: undone };
  await show(undone);
}

const undo = () =>
  exclusively(async () => {
    clearTyping();
    await returnTo(await undoLast());
  });

// The last keys were the start of a name: their answers are undone, and they go into the box.
function takeBack(keys) {
  startTyping(keys.map(({ text }) => text).join(""));
  for (const key of keys) key.isTakenBack = true;
  recentKeys = [];
  takingBack = afterwards(async () => {
    for (const { action } of keys.toReversed()) {
      if (action) await returnTo({ action, ...(await ask("undo", { action })) });
    }
    $("toast").classList.remove("shown");
  });
}

const switchTo = (wanted) =>
  exclusively(() => {
    mode = { ...USUAL, ...wanted };
    clearTyping();
    return advance();
  });

const BUTTONS = {
  suggestion: () => card && answer(card.suggestion),
  skip: () => answer(SKIP),
  undo,
  like: () => card && switchTo({ like: card.id }),
  "like-last": () => switchTo({ like: lastAnswered }),
  audit: () => switchTo({ audit: !mode.audit }),
  heat: () => {
    $("heat").ariaPressed = String($("heat").ariaPressed !== "true");
    showEvidence(card).catch(showError);
  },
  leave: () => (card && !isVisible ? exclusively(() => show(card)) : leaveOr(() => switchTo({}))),
};
const KEYS = { " ": "suggestion", ArrowRight: "skip", ArrowLeft: "undo", ArrowDown: "like", ArrowUp: "audit", Escape: "leave" };
const ZOOM = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

for (const [id, action] of Object.entries(BUTTONS)) {
  $(id).onclick = onFirstClick(() => {
    $(id).blur();
    action();
  });
}
$("more").onchange = () => {
  switchTo({ more: $("more").value });
  $("more").selectedIndex = 0;
  $("more").blur();
};
$("words").onkeydown = ({ key, isComposing, target }) => {
  if (isComposing || !["Enter", "Escape"].includes(key)) return;
  if (key === "Enter" && target.value.trim()) search(target.value.trim()).catch(showError);
  target.value = "";
  target.blur();
};
// Enter may come while the keys before it are still being taken back.
onChoice((name, isNew) => takingBack.then(() => answer(name, isNew)));

addEventListener("state", () => {
  $("undo").title = state.undo ? `Undo ${state.undo.text}` : "";
  $("words").hidden = !state.hasWords;
  $("heat").hidden = !state.hasHeat;
  const names = state.classes.filter((each) => each.count).map(({ name }) => name);
  const listed = [...$("more").options].slice(1).map(({ value }) => value);
  if (JSON.stringify(names) === JSON.stringify(listed)) return;
  $("more").replaceChildren($("more").options[0], ...names.map((name) => new Option(name, name)));
  $("more").disabled = !names.length;
});

export function press(event) {
  const { key, ctrlKey, metaKey, altKey, shiftKey, repeat, target, timeStamp } = event;
  if (isUndoKey(event) && !target.value) {
    // The browser would otherwise bring back text that was typed for an earlier image.
    event.preventDefault();
    return repeat || undo();
  }
  const isShortcut = (ctrlKey || metaKey || altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || target.matches("input, select")) return;
  if (target.matches("a, button") && ["Enter", " "].includes(key)) return;

  if (!(timeStamp - recentKeys.at(-1)?.time < SAME_WORD_MS)) recentKeys = [];
  const named = classOfKey(event);
  // A character goes on into the box that it opens, and so does an input method's word.
  const isText = ["Dead", "Process"].includes(key) || ([...key].length === 1 && key !== " ");
  if (named) {
    recentKeys = [...recentKeys, { text: key, time: timeStamp }].slice(-MOST_DIGITS);
    if (!repeat) answer(named, false, recentKeys.at(-1));
  } else if ((isText || key === "Enter") && recentKeys.length) return takeBack(recentKeys);
  else if (ZOOM[key]) zoom(ZOOM[key]);
  else if (isText) return startTyping();
  else if (key === "Enter") startTyping();
  else if (key === "ArrowDown" && shiftKey) repeat || $("like-last").click();
  else if (key === "ArrowUp" && shiftKey) repeat || !state.hasHeat || $("heat").click();
  else if (KEYS[key]) repeat || $(KEYS[key]).click();
  else return;
  event.preventDefault();
}
