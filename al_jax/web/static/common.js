// What every view uses. Names from the data only ever enter the page as text nodes.

export const SKIP = "?";
export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number) => number.toLocaleString("en");
export const imageAddress = (id, size) => `image?${new URLSearchParams({ id, size })}`;
// It outlasts a reload.
export const tab = (sessionStorage.tab ??= crypto.randomUUID());

// A change that takes this long is announced, and a request that takes this long is given up.
const SLOW_MS = 1000;
export const PATIENCE_MS = 15_000;

// The server's last word on classes and counts. A "state" event announces each change.
export let state = { classes: [] };

export function setState(next) {
  // Replies can overtake each other.
  const isStale = state.version && next.version[0] < state.version[0];
  if (isStale || JSON.stringify(next) === JSON.stringify(state)) return;
  state = next;
  dispatchEvent(new Event("state"));
}

export const refreshState = async () => setState(await ask(`state?${new URLSearchParams({ tab })}`));

// An error has `isRefusal` if the server replied. Otherwise the request may or may not have arrived.
export async function request(path, body, patience = PATIENCE_MS) {
  const options = {
    method: body ? "POST" : "GET",
    headers: { Accept: "application/json", "Content-Type": "application/json" },
    body: body && JSON.stringify({ tab, ...body }),
    signal: AbortSignal.timeout(patience),
  };
  const response = await fetch(path, options).catch(({ name }) => {
    if (name === "TimeoutError") throw new Error("al_jax did not answer in time, so this may not be saved. Try again.");
    throw new Error("al_jax is not answering. Start it again, and open the address that it prints.");
  });
  if (response.ok) return response;
  const reason = await response.json().catch(() => ({}));
  throw Object.assign(new Error(reason.error ?? response.statusText), reason, { isRefusal: true });
}

export const ask = async (path, body) => (await request(path, body)).json();

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const quiet = (text) => element("span", { className: "quiet" }, text);

// The second click of a double click would act on an image that has only just appeared.
export const onFirstClick = (action) => (event) => event.detail > 1 || action(event);

// On a keyboard with other letters, the key in Z's place serves.
export function isUndoKey({ key, code, ctrlKey, metaKey, altKey, shiftKey }) {
  const isZ = /^[a-z]$/i.test(key) ? key.toLowerCase() === "z" : code === "KeyZ";
  return isZ && (ctrlKey || metaKey) && !altKey && !shiftKey;
}

const PALETTE = "3b82f6 f59e0b 10b981 ef4444 8b5cf6 06b6d4 ec4899 84cc16 a16207 64748b".split(" ");

export function colour(name) {
  const slot = state.classes.find((each) => each.name === name)?.slot;
  if (slot === undefined) return "#9aa3af";
  return slot < PALETTE.length ? `#${PALETTE[slot]}` : `hsl(${(slot * 137.5) % 360} 60% 55%)`;
}

export function className(name) {
  const dot = element("i", { className: "dot" });
  dot.style.background = colour(name);
  return element("span", { className: "class" }, dot, element("bdi", {}, name === SKIP ? "Skipped" : name));
}

export function thumbnail(id) {
  return element("img", { src: imageAddress(id, "thumbnail"), alt: id, title: id, loading: "lazy" });
}

let fading;

export function toast(text, isProblem = false) {
  $("toast").textContent = text;
  $("toast").className = isProblem ? "shown problem" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => $("toast").classList.remove("shown"), isProblem ? 6000 : 1800);
}

export const showError = (error) => toast(error.message, true);

let underWay = Promise.resolve();

// Runs one change at a time. A key that is pressed meanwhile was not meant for the next image.
export function exclusively(change) {
  if (document.body.ariaBusy) return underWay;
  document.body.ariaBusy = "true";
  const slow = setTimeout(() => ($("waiting").hidden = false), SLOW_MS);
  underWay = (async () => change())()
    .catch(showError)
    .finally(() => {
      clearTimeout(slow);
      $("waiting").hidden = true;
      document.body.ariaBusy = null;
    });
  return underWay;
}

// As `exclusively`, for a change that waits its turn.
export async function afterwards(change) {
  while (document.body.ariaBusy) await underWay;
  return exclusively(change);
}
