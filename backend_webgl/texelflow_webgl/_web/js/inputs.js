// Checks what a caller gives an exported model.

import { ARRAYS, isLong, lengthOf } from "./blobs.js";

/** @import {DType, Tensor} from "./blobs.js" */
/**
 * @typedef {object} Input
 * @property {string} name
 * @property {number[]} shape
 * @property {DType} dtype
 * @property {[least: number, largest: number][] | null} limits For indices, which take them in turn.
 * @property {[height: number, width: number, channels: number, first: boolean, black: number, white: number] | null} picture
 */

const PICTURES = /^(HTML(Image|Canvas|Video)Element|Image(Bitmap|Data)|OffscreenCanvas|VideoFrame)$/;

/**
 * Unlike instanceof, it knows an element of another frame.
 * @param {unknown} value
 */
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** @param {Input} input */
const titled = ({ name, dtype, shape }) => `the input ${JSON.stringify(name)} (${dtype}[${shape}])`;

/**
 * One value for each input, from a list, an object by name, or the only input's own value.
 * @param {Input[]} inputs
 * @param {any} given
 * @returns {any[]}
 */
export function listed(inputs, given) {
  const names = inputs.map(({ name }) => name);
  const wrong = (/** @type {string} */ got) => new TypeError(`the model takes the inputs ${JSON.stringify(names)}, got ${got}`);
  if (kindOf(given) === "Object") {
    const keys = Object.keys(given);
    const found = names.map((name) => [name, name.replace(/:0$/, "")].find((key) => keys.includes(key)));
    if (keys.length !== names.length || found.includes(undefined)) throw wrong(JSON.stringify(keys));
    return found.map((key) => given[/** @type {string} */ (key)]);
  }
  const values = Array.isArray(given) ? given : [given];
  if (values.length !== names.length) throw wrong(`${values.length}; pass a list or an object with one for each`);
  return values;
}

/** @param {unknown} value */
export const isPicture = (value) => PICTURES.test(kindOf(value));

/**
 * The picture at no more than twice a size. In one larger step, Firefox would skip most pixels.
 * @param {CanvasImageSource} picture
 * @param {number[]} own Its width and height.
 * @param {number[]} size
 * @returns {CanvasImageSource}
 */
function halved(picture, own, size) {
  if (own.every((length, i) => length <= 2 * size[i])) return picture;
  const [width, height] = size.map((length, i) => length * 2 ** Math.max(0, Math.ceil(Math.log2(own[i] / length)) - 1));
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d")?.drawImage(picture, 0, 0, width, height);
  return halved(canvas, [width, height], size);
}

/**
 * The picture, stretched to the input's size.
 * @param {Input} input
 * @param {any} picture
 * @param {string} background For transparent pixels, where the input has no alpha channel.
 */
export function resized(input, picture, background) {
  const kind = kindOf(picture);
  if (!input.picture) throw new TypeError(`${titled(input)} does not take a picture`);
  const { naturalWidth, videoWidth, displayWidth, naturalHeight, videoHeight, displayHeight } = picture;
  const own = [naturalWidth ?? videoWidth ?? displayWidth ?? picture.width, naturalHeight ?? videoHeight ?? displayHeight ?? picture.height];
  if (!(own[0] * own[1]) || picture.complete === false || picture.readyState < 2) {
    throw new Error(`the ${kind} for ${titled(input)} has no pixels; wait until it has loaded`);
  }
  const [height, width, channels] = input.picture;
  const canvas = new OffscreenCanvas(width, height);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  if (kind === "ImageData") {
    const holder = new OffscreenCanvas(picture.width, picture.height);
    holder.getContext("2d")?.putImageData(picture, 0, 0);
    picture = holder;
  }
  if (channels < 4) {
    // A canvas ignores a colour that it cannot read, which leaves the gradient.
    for (const style of [pen.createLinearGradient(0, 0, 0, 0), background]) pen.fillStyle = style;
    if (typeof pen.fillStyle !== "string") throw new TypeError(`the background ${JSON.stringify(background)} is no CSS colour`);
    pen.fillRect(0, 0, width, height);
  }
  pen.drawImage(halved(picture, own, [width, height]), 0, 0, width, height);
  return canvas;
}

/**
 * A number beyond 2^53 may have been rounded already, so it gives nothing.
 * @param {number | boolean | bigint} value
 */
const toBigInt = (value) => (typeof value !== "number" || Number.isSafeInteger(value) ? BigInt(value) : undefined);

/**
 * The nearest float16. Adding a number whose last place is that of the result rounds to even.
 * @param {number | boolean | bigint} value
 */
function toHalf(value) {
  const [sign, size] = [Math.sign(Number(value)), Math.abs(Number(value))];
  const large = 2 ** (Math.max(Math.floor(Math.log2(size)), -14) + 42);
  return sign * (size < 65520 ? size + large - large : Infinity);
}

/**
 * @param {Input} input
 * @param {any} value Numbers, or an output of a model.
 * @returns {Tensor}
 */
export function accepted(input, value) {
  const { shape, dtype, limits } = input;
  if (value?.shape && `${value.shape}` !== `${shape}`) throw new RangeError(`${titled(input)} got the shape [${value.shape}]`);
  const values = value?.shape ? value.data : value;
  if (!/Array$/.test(kindOf(values))) {
    throw new TypeError(`${titled(input)} takes a typed array${input.picture ? " or a picture" : ""}, got ${kindOf(values)}`);
  }
  if (values.length !== lengthOf(input)) {
    throw new RangeError(`${titled(input)} takes a flat array of ${lengthOf(input)} values, got ${values.length}`);
  }
  const Values = ARRAYS[dtype];
  const fits = values instanceof Values && dtype !== "float16";
  const data = fits ? values : new Values(values.length);
  const converted = isLong(dtype) ? toBigInt : dtype === "float16" ? toHalf : Number;
  for (let i = 0; i < (fits && !limits && dtype !== "bool" ? 0 : data.length); i++) {
    const value = ["number", "boolean", "bigint"].includes(typeof values[i]) ? converted(values[i]) : undefined;
    if (value !== undefined && !fits) data[i] = value;
    if (value === undefined || (Values !== Float32Array && data[i] !== value) || (dtype === "bool" && value > 1)) {
      throw new TypeError(`${titled(input)} cannot hold the ${typeof values[i]} ${values[i]} at position ${i}`);
    }
    const ends = limits?.[i % limits.length];
    if (ends && !(data[i] > ends[0] - 1 && data[i] < ends[1] + 1)) {
      throw new RangeError(`${titled(input)} takes indices from ${ends.join(" to ")}, got ${data[i]} at position ${i}`);
    }
  }
  return { shape, dtype, data };
}
