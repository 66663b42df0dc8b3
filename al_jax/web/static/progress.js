// The progress view: the audit's verdict, class counts, a map and the predictions.

import { $, ask, className, colour, count, element, percent, quiet, request, showError, state, thumbnail } from "./common.js";
import { enter } from "./label.js";

const MARGIN = 12;
const canvas = $("map");
// The server waits for the model to catch up with the labels.
const DOWNLOAD_PATIENCE_MS = 120_000;
let points = [];
let isDownloading = false;

export async function open() {
  const overview = await ask("overview");
  showAccuracy(overview.accuracy);
  showCounts(new Map(overview.predicted), new Map(Object.entries(overview.accuracy.recall)));
  const skipped = overview.skipped.length && [`Skipped ${count(overview.skipped.length)} unreadable image(s):`, ...overview.skipped].join("\n");
  const notices = [...state.notices, skipped].filter(Boolean);
  $("notices").hidden = !notices.length;
  $("notices").replaceChildren(...notices.map((text) => element("p", {}, text)));
  $("download").disabled = isDownloading || !overview.predicted.length;
  points = overview.map.map(([x, y, id, label, isGiven]) => ({ x, y, id, label, isGiven }));
  $("legend").textContent = points.length
    ? "Similar images lie close together. Rings are your labels, and dots are predictions. Click to label images like one."
    : "The map is being drawn.";
  draw();
}

function showAccuracy({ accuracy, interval, audited, unanswered }) {
  $("range").hidden = accuracy === null;
  if (accuracy === null) {
    $("accuracy").textContent = "Not measured";
    $("basis").textContent =
      "The images that you have labelled were chosen on purpose, so they cannot say. Forty random ones give a first estimate.";
    return;
  }
  const [low, high] = interval;
  const [band, mark] = $("range").children;
  $("accuracy").replaceChildren(percent(accuracy), element("small", {}, `${percent(low)} to ${percent(high)}`));
  Object.assign(band.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  mark.style.left = `${100 * accuracy}%`;
  const gaps = unanswered ? ` It is wider for ${unanswered} that had no answer.` : "";
  $("basis").textContent = `Accuracy on the unlabelled images, with a 95% interval from ${audited} audit images.${gaps}`;
}

function showCounts(predicted, recall) {
  const most = Math.max(1, ...predicted.values());
  const cell = (...children) => element("td", {}, ...children);
  const rows = state.classes.map(({ name, count: labels }) => {
    const bar = element("i", { className: "bar" });
    Object.assign(bar.style, { width: `${(100 * (predicted.get(name) ?? 0)) / most}%`, background: colour(name) });
    const { value, interval, images } = recall.get(name) ?? {};
    const shares = interval ? cell(`${percent(value)} of ${count(images)} `, quiet(`(${interval.map(percent).join("–")})`)) : cell(quiet("not measured"));
    return element("tr", {}, cell(className(name)), cell(count(labels)), cell(count(predicted.get(name) ?? 0), bar), shares);
  });
  $("counts").replaceChildren(...rows);
}

function place({ x, y }) {
  return [MARGIN + x * (canvas.clientWidth - 2 * MARGIN), MARGIN + y * (canvas.clientHeight - 2 * MARGIN)];
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 1.5 });
  for (const point of points.toSorted((a, b) => a.isGiven - b.isGiven)) {
    Object.assign(pen, { fillStyle: colour(point.label), globalAlpha: point.isGiven ? 1 : 0.55 });
    pen.beginPath();
    pen.arc(...place(point), point.isGiven ? 5 : 3, 0, 2 * Math.PI);
    pen.fill();
    if (point.isGiven) pen.stroke();
  }
}

function pointAt({ offsetX, offsetY }) {
  let [best, least] = [undefined, 14];
  for (const point of points) {
    const [x, y] = place(point);
    const distance = Math.hypot(x - offsetX, y - offsetY);
    if (distance < least) [best, least] = [point, distance];
  }
  return best;
}

canvas.onpointermove = (event) => {
  const point = pointAt(event);
  $("peek").hidden = !point;
  if (!point) return;
  $("peek").replaceChildren(thumbnail(point.id), point.label ? className(point.label) : "");
  Object.assign($("peek").style, { left: `${event.clientX - 130}px`, top: `${event.clientY - 150}px` });
};
canvas.onpointerleave = () => ($("peek").hidden = true);
canvas.onclick = (event) => pointAt(event) && enter({ like: pointAt(event).id });
$("measure").onclick = () => enter({ audit: true });
$("download").onclick = async () => {
  const caption = $("download").textContent;
  isDownloading = true;
  Object.assign($("download"), { disabled: true, textContent: "Waiting for the model…" });
  try {
    const response = await request("predictions.csv", undefined, DOWNLOAD_PATIENCE_MS);
    element("a", { href: URL.createObjectURL(await response.blob()), download: "predictions.csv" }).click();
  } catch (error) {
    showError(error);
  }
  isDownloading = false;
  Object.assign($("download"), { disabled: false, textContent: caption });
};

addEventListener("resize", draw);
addEventListener("state", () => $("progress").hidden || open().catch(showError));
