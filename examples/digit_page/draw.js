/** @typedef {[x: number, y: number][]} Stroke */

const pad = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
const guess = /** @type {HTMLOutputElement} */ (document.querySelector("output"));
const status = /** @type {HTMLElement} */ (document.getElementById("status"));
const bars = Array.from({ length: 10 }, (_, digit) => {
  const bar = Object.assign(document.createElement("progress"), { value: 0 });
  const label = document.createElement("label");
  label.append(`${digit}`, bar);
  guess.parentElement?.append(label);
  return bar;
});
/** @type {Stroke[]} */
let strokes = [];

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Stroke[]} lines
 * @param {number} lineWidth
 */
function paint(canvas, lines, lineWidth) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { lineWidth, lineCap: "round", lineJoin: "round" });
  pen.beginPath();
  for (const line of lines) {
    pen.moveTo(line[0][0] + 0.01, line[0][1]); // So that a dot shows.
    for (const point of line) pen.lineTo(...point);
  }
  pen.stroke();
  return canvas;
}

/** The drawing as the training digits are: as high as the picture, narrower, and in thick strokes. */
function normalized() {
  const [xs, ys] = [0, 1].map((axis) => strokes.flat().map((point) => point[axis]));
  const [left, right, top, bottom] = [xs, ys].flatMap((values) => [Math.min(...values), Math.max(...values)]);
  const down = 27 / Math.max(bottom - top, (right - left) / 2, 1);
  const across = Math.min(down, 17 / Math.max(right - left, 1));
  /** @type {Stroke[]} */
  const lines = strokes.map((line) =>
    line.map(([x, y]) => [16 + (x - (left + right) / 2) * across, 16 + (y - (top + bottom) / 2) * down]),
  );
  return paint(Object.assign(document.createElement("canvas"), { width: 32, height: 32 }), lines, 5);
}

/** @param {unknown} error */
const complain = (error) => (status.textContent = `The model cannot run here. ${error}`);
const loading = import(new URL("model/model.js", import.meta.url).href).then(({ load }) => load());
loading.then((model) => (status.textContent = `Running on ${model.gpu}.`), complain);

let [busy, stale] = [false, false];

/** While one call is under way, further strokes wait for the next. */
async function update() {
  paint(pad, strokes, 20);
  stale = true;
  if (busy) return;
  for (busy = true; stale; ) {
    const model = await loading;
    stale = false;
    /** @type {number[]} */
    const scores = strokes.length ? [...(await model.predict([normalized()]))[0].data] : [];
    bars.forEach((bar, digit) => (bar.value = scores[digit] ?? 0));
    guess.value = scores.length ? `${scores.indexOf(Math.max(...scores))}` : "?";
  }
  busy = false;
}

pad.onpointerdown = pad.onpointermove = (/** @type {PointerEvent} */ event) => {
  if (event.type === "pointerdown") {
    pad.setPointerCapture(event.pointerId);
    strokes.push([]);
  }
  if (!pad.hasPointerCapture(event.pointerId)) return;
  const scale = pad.width / pad.clientWidth;
  strokes.at(-1)?.push([event.offsetX * scale, event.offsetY * scale]);
  update().catch(complain);
};

document.querySelector("button")?.addEventListener("click", () => {
  strokes = [];
  update().catch(complain);
});
