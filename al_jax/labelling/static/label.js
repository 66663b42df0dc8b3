// The labelling view: one image at a time.

import { $, SKIP, ask, className, element, exclusively, percent, setState, state, thumbnail, toast } from "./common.js";
import { classOfKey, onChoice } from "./picker.js";
import { display, preload, zoom } from "./viewer.js";

const USUAL = { audit: false, like: null };
sessionStorage.tab ??= crypto.randomUUID();
// What can be undone, each with the image and the mode to go back to.
export const history = [];
// `correcting` holds one image from another view, which `back` names.
let mode = USUAL;
let card;

export function enter(wanted) {
  mode = { ...USUAL, ...wanted };
  location.hash = "label";
}

export async function open() {
  await (mode.correcting ? show(mode.correcting) : advance());
}

async function advance() {
  const next = await ask("next", { tab: sessionStorage.tab, audit: mode.audit, like: mode.like });
  setState(next.state);
  await show(next.cards[0]);
  for (const later of next.cards.slice(1)) preload(later.id);
}

async function show(next) {
  await display(next?.id);
  card = next;
  $("name").textContent = card?.id ?? "";
  $("like").disabled = !card || card.audit;
  $("mode-text").textContent = describeMode();
  $("mode").hidden = !$("mode-text").textContent;
  $("suggestion").disabled = !card?.guess;
  $("suggestion").replaceChildren(...describeSuggestion());
  $("neighbours").replaceChildren();
  if (card && !card.audit) showNeighbours(card).catch(() => {});
}

function describeMode() {
  if (mode.correcting) return card.label === SKIP ? "This image was skipped." : `This image is labelled “${card.label}”.`;
  if (mode.audit) return `Audit: random images, with no hints. They measure the model and never teach it. ${state.audited} so far.`;
  return mode.like === null ? "" : `Images like ${mode.like}`;
}

function describeSuggestion() {
  const quiet = (text) => element("span", { className: "quiet" }, text);
  if (!card?.guess) return [quiet(card?.audit ? "No hints in an audit" : "No suggestion yet")];
  const confidence = quiet(card.confidence ? percent(card.confidence) : "");
  return [element("kbd", {}, "Space"), className(card.guess), confidence];
}

async function showNeighbours(of) {
  const near = await ask(`neighbours?${new URLSearchParams({ id: of.id })}`);
  if (card !== of) return;
  const figure = ({ id, label }) => element("figure", {}, thumbnail(id), label && className(label));
  $("neighbours").replaceChildren(...near.map(figure));
}

const answer = (label) =>
  exclusively(async () => {
    if (!card) return;
    try {
      const { action } = await ask("answer", { id: card.id, label, seen: card.label, audit: card.audit });
      history.push({ action, card, mode });
    } catch (error) {
      card.label = error.label ?? card.label;
      throw error;
    }
    toast(label === SKIP ? "Skipped" : `Saved as ${label}`);
    await leaveOr(advance);
  });

async function leaveOr(otherwise) {
  if (!mode.correcting) return otherwise();
  location.hash = mode.back;
  mode = USUAL;
}

export const undo = (afterwards) =>
  exclusively(async () => {
    const last = history.at(-1);
    if (!last) return toast("Nothing to undo");
    await ask("undo", { action: last.action }).finally(() => history.pop());
    setState(await ask("state"));
    toast("Undone");
    if (afterwards) await afterwards();
    else if (last.card) {
      mode = last.mode;
      await show(last.card);
    }
  });

const switchTo = (wanted) =>
  exclusively(() => {
    mode = { ...USUAL, ...wanted };
    return advance();
  });

const BUTTONS = {
  suggestion: () => answer(card.guess),
  skip: () => answer(SKIP),
  undo: () => undo(),
  like: () => switchTo({ like: card.id }),
  audit: () => switchTo({ audit: !mode.audit }),
  leave: () => leaveOr(() => switchTo({})),
};
const KEYS = { " ": "suggestion", ArrowRight: "skip", ArrowLeft: "undo", ArrowDown: "like", ArrowUp: "audit", Escape: "leave" };
const ZOOM = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

for (const [id, action] of Object.entries(BUTTONS)) {
  $(id).onclick = () => {
    $(id).blur();
    action();
  };
}
onChoice(answer);

export function press(event) {
  const { key, ctrlKey, metaKey, altKey, repeat, target } = event;
  if (ctrlKey || metaKey || altKey) return key === "z" && !altKey && undo();
  if (target.matches("a, button") && ["Enter", " "].includes(key)) return;
  const named = classOfKey(event);
  // A letter goes on into the box that it opens.
  if (!named && /^\p{L}$/u.test(key)) return $("typed").focus();
  if (key === "Enter") $("typed").focus();
  else if (named) repeat || answer(named);
  else if (KEYS[key]) repeat || $(KEYS[key]).click();
  else if (ZOOM[key]) zoom(ZOOM[key]);
  else return;
  event.preventDefault();
}
