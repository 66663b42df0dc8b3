// The review view: every answer by class, the disputed ones first.

import { $, SKIP, ask, className, count, element, exclusively, setState, state, thumbnail, toast } from "./common.js";
import { enter, history, undo } from "./label.js";

const SHOWN = 60;
let renaming;

export async function open() {
  const cards = await ask("review");
  const byClass = Map.groupBy(cards, (card) => card.label);
  const disputed = cards.filter((card) => card.guess);
  const sections = [...state.classes.map(({ name }) => name), SKIP]
    .filter((name) => byClass.has(name))
    .map((name) => section(className(name), byClass.get(name), name !== SKIP && renameButton(name)));
  if (disputed.length) {
    const note = element("span", { className: "quiet" }, "Your other labels point to another class. Click an image to correct it.");
    sections.unshift(section("Worth a second look", disputed, note, true));
  }
  const empty = element("p", { className: "quiet" }, "Your labels will appear here.");
  redraw(sections.length ? sections : [empty]);
}

// The focus may have moved here while the answers were on their way.
function redraw(children) {
  const { name } = document.activeElement;
  $("review").replaceChildren(...children);
  if (name) [...$("review").querySelectorAll("button")].find((button) => button.name === name)?.focus();
}

export function press({ key, ctrlKey, metaKey }) {
  if (key === "ArrowLeft" || (key === "z" && (ctrlKey || metaKey))) undo(open);
}

function section(title, cards, extra, withLabels = false) {
  const tiles = (some) => some.map((card) => tile(card, withLabels));
  const grid = element("div", { className: "grid" }, ...tiles(cards.slice(0, SHOWN)));
  const more = element("button", {}, "Show more");
  more.onclick = () => {
    grid.append(...tiles(cards.slice(grid.children.length, grid.children.length + 4 * SHOWN)));
    more.hidden = grid.children.length === cards.length;
  };
  const heading = element("h2", {}, title, element("span", { className: "quiet" }, count(cards.length)), extra);
  return element("section", { className: "panel" }, heading, grid, cards.length > SHOWN && more);
}

function tile(card, withLabel) {
  const note = card.audit ? "audit" : card.guess && `${card.guess}?`;
  return element(
    "button",
    {
      name: `${withLabel ? "disputed" : "image"} ${card.id}`,
      className: card.guess ? "tile disputed" : "tile",
      onclick: () => enter({ correcting: card, back: "review" }),
    },
    thumbnail(card.id),
    withLabel && className(card.label),
    note && element("bdi", { className: "note" }, note),
  );
}

function renameButton(name) {
  const onclick = () => {
    renaming = name;
    $("names").replaceChildren(...state.classes.map((each) => element("option", { value: each.name })));
    $("new-name").value = name;
    explain();
    $("renaming").showModal();
    $("new-name").select();
  };
  return element("button", { name: `rename ${name}`, onclick }, "Rename or merge");
}

function explain() {
  const typed = $("new-name").value.trim().toLowerCase();
  const other = state.classes.find(({ name }) => name !== renaming && name.toLowerCase() === typed);
  $("confirm").textContent = other ? "Merge" : "Rename";
  $("effect").textContent = other
    ? `Every “${renaming}” becomes “${other.name}”. Ctrl-Z undoes it.`
    : "To merge two classes, give this one the other’s name.";
}

$("new-name").oninput = explain;
$("new-name").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  $("confirm").click();
};
$("cancel").onclick = () => $("renaming").close();
$("confirm").onclick = () =>
  exclusively(async () => {
    history.push(await ask("rename", { old: renaming, new: $("new-name").value }));
    $("renaming").close();
    setState(await ask("state"));
    await open();
  });

addEventListener("state", () => {
  // Redrawing would move the images under whoever is working here.
  const isIdle = !$("review").hidden && !$("review").contains(document.activeElement) && !$("renaming").open;
  if (isIdle && !state.learning) open().catch((error) => toast(error.message, true));
});
