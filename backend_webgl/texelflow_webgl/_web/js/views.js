// Shows a tensor as a picture, as its top scores, or as a table. Names only ever become text.

/** @import {Tensor} from "./blobs.js" */

const [TOP, TABLE_ROWS, TABLE_COLUMNS] = [5, 10, 8];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @param {number | bigint} value */
const shown = (value) => (typeof value === "bigint" || (Number.isInteger(value) && Math.abs(value) < 2 ** 32) ? `${value}` : value.toPrecision(4));

/**
 * The least and the largest finite value.
 * @param {Iterable<number | bigint>} values
 */
export function extremes(values) {
  let [low, high] = /** @type {(number | bigint)[]} */ ([Infinity, -Infinity]);
  for (const value of values) {
    if (Number.isFinite(Number(value))) [low, high] = [value < low ? value : low, value > high ? value : high];
  }
  return low > high ? [0, 0] : [low, high];
}

/**
 * @param {Tensor} tensor
 * @param {readonly (number | boolean)[]} axes Height, width, channels and whether those lead. Then
 *   the values of black and white, which otherwise follow from the tensor's own.
 */
function picture({ data }, axes) {
  const [height, width, channels, first, black, white] = axes.map(Number);
  const [low, high] = black === undefined ? extremes(data).map(Number) : [black, white];
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let colour = 0; colour < 3; colour++) {
      // Of two channels, the second is mostly a mask's foreground.
      const channel = channels < 3 ? channels - 1 : colour;
      const value = data[first ? channel * width * height + pixel : pixel * channels + channel];
      image.data[pixel * 4 + colour] = ((Number(value) - low) / (high - low || 1)) * 255;
    }
    image.data[pixel * 4 + 3] = 255;
  }
  const beyond = extremes(data).map(Number).some((value) => (value - low) * (value - high) > 1e-4 * (high - low) ** 2);
  const note =
    `${channels === 2 ? "The second channel. " : ""}Black is ${shown(low)}, and white ${shown(high)}.` +
    (beyond ? " The recorded input goes beyond those, so the model may need another image range." : "");
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: note });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return [canvas, element("small", {}, note)];
}

/** @param {Tensor} tensor */
function scores(tensor) {
  const data = /** @type {Float32Array} */ (tensor.data);
  const [low, high] = extremes(data).map(Number);
  const [min, max] = low >= 0 && high <= 1 ? [0, 1] : [Math.min(low, 0), high];
  const order = Array.from(data.keys()).sort((a, b) => data[b] - data[a]).slice(0, TOP);
  const rows = order.map((i) => {
    const bar = element("progress", { max: 1, value: Math.min(1, Math.max(0, (data[i] - min) / (max - min) || 0)) });
    return element("tr", {}, element("th", {}, `#${i}`), element("td", {}, shown(data[i])), element("td", {}, bar));
  });
  const note = `The largest ${rows.length} of ${data.length}, by position.`;
  return [element("table", { className: "scores" }, ...rows), element("small", {}, note)];
}

/** @param {Tensor} tensor */
function table({ shape, dtype, data }) {
  const parts = dtype === "complex64" ? 2 : 1;
  const columns = shape.at(-1) ?? 1;
  const rows = data.length / parts / columns || 0;
  const upTo = (/** @type {number[]} */ ...limits) => [...Array(Math.min(...limits)).keys()];
  const cell = (/** @type {number} */ i) =>
    parts > 1 ? `${shown(data[2 * i])} + ${shown(data[2 * i + 1])}i` : dtype === "bool" ? `${!!data[i]}` : shown(data[i]);
  const lines = upTo(rows, TABLE_ROWS).map((row) =>
    element("tr", {}, element("th", {}, `${row}`), ...upTo(columns, TABLE_COLUMNS).map((i) => element("td", {}, cell(row * columns + i)))),
  );
  const cut = rows > TABLE_ROWS || columns > TABLE_COLUMNS;
  const note = cut ? `The start of ${rows} rows of ${columns}, from ${extremes(data).map(shown).join(" to ")}.` : "";
  return [element("div", { className: "scrolls" }, element("table", {}, ...lines)), element("small", {}, note)];
}

/** @param {Tensor} tensor */
function pictureAxes({ shape, dtype, data }) {
  const [a, b, c] = shape.slice(-3);
  if (dtype === "complex64" || a * b * c !== data.length) return null;
  if (c <= 4 && Math.min(a, b) >= 8) return [a, b, c, false];
  return a <= 4 && Math.min(b, c) >= 8 && (shape.length > 3 || a > 1 || b === c) ? [b, c, a, true] : null;
}

/**
 * @param {string} name
 * @param {Tensor} tensor
 * @param {readonly (number | boolean)[] | null} [axes] For an input: how it is a picture, if it is.
 */
export function view(name, tensor, axes) {
  const { shape, dtype, data } = tensor;
  const isInput = axes !== undefined;
  axes ??= isInput ? null : pictureAxes(tensor);
  const ranks = !isInput && dtype.startsWith("float") && data.length > 1 && shape.at(-1) === data.length;
  const title = element("h3", {}, `${name} `, element("small", {}, `${dtype}[${shape}]`));
  return element("div", {}, title, ...(axes ? picture(tensor, axes) : ranks ? scores(tensor) : table(tensor)));
}
