// The script of an exported index.html.

import { fetchTensors } from "./blobs.js";
import { element, extremes, view } from "./views.js";

/** @import {Blob, Tensor} from "./blobs.js" */
/** @import {Input} from "./inputs.js" */
/** @typedef {Awaited<ReturnType<typeof import("./model.js").loadModel>>} Model */
/** @typedef {{title: string, seed: number, half: boolean, inputs: Input[], recorded: Blob}} Recording */

/** Of an output's largest magnitude, as in `texelflow compare`. */
const TOLERANCE = 1e-3;
const [MOST_RUNS, TIMING_MS] = [30, 1000];

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const duration = (/** @type {number} */ ms) => `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
const messageOf = (/** @type {unknown} */ error) => (error instanceof Error ? error.message : `${error}`);

/**
 * @param {boolean} good
 * @param {string} headline
 * @param {string} detail
 */
function conclude(good, headline, detail) {
  byId("verdict").className = `verdict ${good ? "good" : "bad"}`;
  byId("verdict").replaceChildren(element("strong", {}, headline), ` ${detail}`);
}

/**
 * The largest difference, as a share of the largest expected magnitude. Only floats may differ.
 * @param {Tensor} got
 * @param {Tensor} expected
 */
function errorOf({ data: got }, { data: expected }) {
  const scale = Math.max(...extremes(expected).map((end) => Math.abs(Number(end)))) || 1;
  let worst = 0;
  expected.forEach((value, i) => {
    if (got[i] === value || Object.is(got[i], value)) return;
    const gap = expected instanceof Float32Array ? Math.abs(Number(got[i]) - Number(value)) : NaN;
    worst = Math.max(worst, Number.isNaN(gap) ? Infinity : gap / scale);
  });
  return worst;
}

/**
 * @template T
 * @param {() => Promise<T>} work
 * @returns {Promise<[T, number]>}
 */
async function timed(work) {
  const start = performance.now();
  return [await work(), performance.now() - start];
}

/**
 * @param {string} heading
 * @param {(Tensor & {name: string})[]} outputs
 */
function showResult(heading, outputs) {
  byId("heading").textContent = heading;
  byId("outputs").replaceChildren(...outputs.map((output) => view(output.name, output)));
  byId("results").hidden = false;
}

/**
 * Lets a chosen or dropped picture take the place of the recorded input.
 * @param {HTMLElement} shown The view of that input.
 * @param {(picture: HTMLImageElement, name: string) => Promise<void>} use
 * @param {HTMLElement} area Where a picture may be dropped.
 */
function offerPicture(shown, use, area) {
  const chooser = element("input", { type: "file", accept: "image/*" });
  const problem = element("p", { role: "alert" });
  shown.firstChild?.after(element("label", { className: "drop" }, "Drop a picture here, or choose one.", chooser), problem);

  async function take(/** @type {File | undefined} */ file) {
    if (!file) return;
    const picture = element("img", { src: URL.createObjectURL(file) });
    try {
      await picture.decode().catch(() => Promise.reject(new Error("this browser cannot read it as a picture")));
      await use(picture, file.name);
      const canvas = /** @type {HTMLCanvasElement} */ (shown.querySelector("canvas"));
      const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
      Object.assign(pen, { fillStyle: "white", imageSmoothingQuality: "high" });
      pen.fillRect(0, 0, canvas.width, canvas.height);
      pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
      problem.textContent = "";
    } catch (error) {
      problem.textContent = `${file.name}: ${messageOf(error)}.`;
    } finally {
      URL.revokeObjectURL(picture.src);
    }
  }

  chooser.onchange = () => take(chooser.files?.[0]);
  area.ondragover = area.ondragleave = area.ondrop = (event) => {
    event.preventDefault();
    area.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer?.files[0]);
  };
}

/**
 * @param {Recording} recording
 * @param {Model} model
 * @param {Tensor[]} tensors The inputs, and then what Python gives for them.
 */
async function demonstrate({ seed, half, inputs }, model, tensors) {
  const [examples, expected] = [tensors.slice(0, inputs.length), tensors.slice(inputs.length)];
  const [outputs, first] = await timed(() => model.predict(examples, { seed }));
  byId("first").textContent = duration(first);
  showResult("Result for the recorded input", outputs);

  /** @type {unknown[]} */
  const current = [...examples];
  const several = inputs.filter(({ picture }) => picture).length > 1;
  inputs.forEach(({ name, picture }, i) => {
    const shown = byId("inputs").appendChild(view(name, examples[i], picture));
    byId("inputs").hidden = false;
    const use = async (/** @type {HTMLImageElement} */ image, /** @type {string} */ file) => {
      showResult(`Result for ${file}`, await model.predict(current.map((x, j) => (j === i ? image : x))));
      current[i] = image;
    };
    if (picture) offerPicture(shown, use, several ? shown : document.documentElement);
  });

  const times = [];
  for (let spent = 0; times.length < MOST_RUNS && spent < TIMING_MS; spent += times[times.length - 1]) {
    times.push((await timed(() => model.predict(examples)))[1]);
  }
  await model.reset();
  byId("later").textContent = `${duration(times.sort((a, b) => a - b)[times.length >> 1])}, the median of ${times.length}`;

  const errors = outputs.map((output, i) => errorOf(output, expected[i]));
  const worst = Math.max(...errors);
  const size = worst === Infinity ? "differs in an integer, a NaN or an infinity" : `is off by ${worst.toExponential(1)} of its largest value`;
  const detail = worst ? `The output ${JSON.stringify(outputs[errors.indexOf(worst)].name)} ${size}` : "Every value is the same";
  const note = `${detail}${half ? ", with float16 weights on both sides" : ""}.`;
  if (worst <= TOLERANCE) conclude(true, "This browser's result matches Python's.", note);
  else conclude(false, "This browser's result differs from Python's.", `${note} To find the cause, run texelflow compare with the browser backend.`);
}

/**
 * @param {Recording} recording
 * @param {() => Promise<{load: () => Promise<Model>}>} module
 */
export async function run(recording, module) {
  document.title = byId("title").textContent = recording.title;
  try {
    if (location.protocol === "file:") {
      throw new Error("a browser loads no modules from files; serve this folder, as with python -m http.server");
    }
    const [model, loading] = await timed(async () => (await module()).load());
    byId("gpu").textContent = model.gpu;
    byId("loading").textContent = duration(loading);
    byId("facts").hidden = false;
    byId("verdict").textContent = "Running the recorded input…";
    await demonstrate(recording, model, await fetchTensors(recording.recorded, location.href));
  } catch (error) {
    conclude(false, "The model cannot run here:", `${messageOf(error)}.`);
  }
}
