// What every view uses. Names from the data only ever enter the page as text nodes.

export const SKIP = "?";
export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number) => number.toLocaleString("en");
export const imageAddress = (id, size) => `image?${new URLSearchParams({ id, size })}`;

// The server's last word on classes and counts. A "state" event announces each change.
export let state = { classes: [] };

export function setState(next) {
  if (JSON.stringify(next) === JSON.stringify(state)) return;
  state = next;
  dispatchEvent(new Event("state"));
}

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("al_jax is not answering. Start it again, and open the address that it prints.");
  });
  if (response.ok) return response;
  const reason = await response.json().catch(() => ({}));
  throw Object.assign(new Error(reason.error ?? response.statusText), reason);
}

export const ask = async (path, body) => (await request(path, body)).json();

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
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

// Runs one change at a time. A key that is pressed meanwhile was not meant for the next image.
export async function exclusively(change) {
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  try {
    await change();
  } catch (error) {
    toast(error.message, true);
  } finally {
    document.body.ariaBusy = null;
  }
}
