// Moves elements into and out of texels, as _ir/layout.py lays them out.

import { ARRAYS, isLong, lengthOf } from "./blobs.js";

/** @import {DType, Numbers, Tensor} from "./blobs.js" */
/** @import {Format} from "./runtime.js" */

/**
 * A complex tensor is stored as its two parts along a new first axis, and a 64-bit one as its halves.
 * @param {{shape: number[], dtype: DType}} spec
 */
function rowsOf(spec) {
  const parts = spec.dtype === "complex64" || isLong(spec.dtype) ? 2 : 1;
  const columns = spec.shape.at(-1) ?? parts;
  return { parts, columns, rows: (lengthOf(spec) * (isLong(spec.dtype) ? 2 : 1)) / columns || 0, pitch: Math.ceil(columns / 4) * 4 };
}

/**
 * @template {Numbers} T
 * @param {T} data
 * @param {number} rows
 * @returns {T}
 */
function transposed(data, rows) {
  const columns = data.length / rows;
  return /** @type {T} */ (data.map((_, i) => data[(i % rows) * columns + Math.floor(i / rows)]));
}

/**
 * The texture rows that hold a tensor, untiled, with zeros for padding.
 * @param {Tensor} tensor
 * @param {Format} format
 */
export function packed(tensor, [width, , , , integer]) {
  const { parts, columns, rows, pitch } = rowsOf(tensor);
  const { buffer, byteOffset, length } = tensor.data;
  const words = isLong(tensor.dtype) ? new Int32Array(buffer, byteOffset, 2 * length) : /** @type {Numbers} */ (tensor.data);
  const data = parts > 1 ? transposed(words, words.length / 2) : words;
  const texels = new (integer ? Int32Array : Float32Array)(Math.ceil((rows * pitch) / 4 / width) * width * 4);
  if (pitch === columns) texels.set(data);
  else {
    for (let row = 0, i = 0; row < rows; row++) {
      for (let at = row * pitch, end = at + columns; at < end; ) texels[at++] = data[i++];
    }
  }
  return texels.buffer;
}

/**
 * The elements in a whole texture.
 * @param {ArrayBuffer} bytes
 * @param {{shape: number[], dtype: DType}} spec
 * @param {Format} format
 * @param {[rows: number, step: number]} plane Its rows, and those from its start to the next one's.
 */
export function unpacked(bytes, spec, [, , tile, , integer], [planeRows, step]) {
  const { parts, columns, rows, pitch } = rowsOf(spec);
  const texels = new (integer ? Int32Array : Float32Array)(bytes);
  const data = /** @type {Numbers} */ (new (isLong(spec.dtype) ? Int32Array : ARRAYS[spec.dtype])(rows * columns));
  for (let row = 0, i = 0; row < rows; row++) {
    const stored = Math.floor(row / planeRows) * step + (row % planeRows);
    const start = (stored % tile) * (texels.length / tile) + Math.floor(stored / tile) * pitch;
    for (let at = start; at < start + columns; ) data[i++] = texels[at++];
  }
  return parts > 1 ? new ARRAYS[spec.dtype](/** @type {ArrayBuffer} */ (transposed(data, 2).buffer)) : data;
}
