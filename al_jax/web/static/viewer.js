// The large image, with zoom and pan.

import { $, PATIENCE_MS, element, imageAddress } from "./common.js";

const frame = $("frame");
const overlay = $("overlay");
const loaded = new Map();
let image = null;
let view = { scale: 1, x: 0, y: 0 };

// Fetches and decodes an image ahead of its turn. It gives null for one that cannot be shown.
export function preload(id) {
  if (!loaded.has(id)) {
    const made = element("img", { src: imageAddress(id, "screen"), alt: id, draggable: false });
    const timeUp = new Promise((_, reject) => setTimeout(reject, PATIENCE_MS));
    const decoded = Promise.race([made.decode(), timeUp]).then(() => made);
    loaded.set(id, decoded.catch(() => loaded.delete(id) && null));
    if (loaded.size > 12) loaded.delete(loaded.keys().next().value);
  }
  return loaded.get(id);
}

// Returns whether there is an image to see.
export async function display(id) {
  const next = id === undefined ? null : await preload(id);
  image?.remove();
  overlay.hidden = true;
  image = next;
  if (!image) return false;
  // A tiny image is easier to recognise when it is not blown up all the way.
  for (const { style } of [image, overlay]) style.maxWidth = style.maxHeight = `${Math.max(384, 4 * image.naturalWidth)}px`;
  frame.append(image);
  move({ scale: 1 });
  return true;
}

// Tints the image by a square of values from 0 to 1, or with none takes the tint away.
export function tint(heat) {
  overlay.hidden = !heat || !image;
  if (overlay.hidden) return;
  const pixels = heat.flat().flatMap((value) => [255, 60 + 140 * (1 - value), 0, 170 * value ** 2]);
  const patches = new OffscreenCanvas(heat.length, heat.length);
  patches.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), heat.length), 0, 0);
  // With the image's shape, it is laid out as the image is.
  const scale = 512 / Math.max(image.naturalWidth, image.naturalHeight);
  overlay.width = Math.ceil(scale * image.naturalWidth);
  overlay.height = Math.ceil(scale * image.naturalHeight);
  overlay.getContext("2d").drawImage(patches, 0, 0, overlay.width, overlay.height);
}

// Zooms about a point, which is given from the frame's centre.
export function zoom(factor, x = 0, y = 0) {
  if (!image) return;
  const scale = Math.min(32, Math.max(1, view.scale * factor));
  const ratio = scale / view.scale;
  move({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
  if (scale > 1 && !image.src.endsWith("full")) image.src = imageAddress(image.alt, "full");
}

function move(next) {
  view = next.scale === 1 ? { scale: 1, x: 0, y: 0 } : next;
  image.style.transform = overlay.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  frame.classList.toggle("zoomed", view.scale > 1);
}

function zoomAt(event, factor) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  event.preventDefault();
  zoom(factor, event.clientX - left - width / 2, event.clientY - top - height / 2);
}

frame.addEventListener("wheel", (event) => zoomAt(event, Math.exp(-event.deltaY / 400)));
frame.addEventListener("dblclick", (event) => zoomAt(event, view.scale > 1 ? 0 : 3));
frame.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
  if (buttons && image) move({ ...view, x: view.x + movementX, y: view.y + movementY });
});
