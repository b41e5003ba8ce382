// Reads the binary files that _web/blobs.py writes.

/** @typedef {keyof typeof ARRAYS} DType */
/** @typedef {Float32Array | Int8Array | Int16Array | Int32Array | Uint8Array | Uint16Array | Uint32Array} Numbers */
/** @typedef {Numbers | BigInt64Array | BigUint64Array} Data A complex element is two floats. */
/** @typedef {{shape: number[], dtype: DType, data: Data}} Tensor */
/**
 * @typedef {object} Blob
 * @property {[name: string, bytes: number][]} files
 * @property {[offset: number, dtype: DType, shape: number[]][]} arrays
 */

export const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Float32Array,
  float32: Float32Array,
  complex64: Float32Array,
};

/** @param {DType} dtype */
export const isLong = (dtype) => ARRAYS[dtype].BYTES_PER_ELEMENT === 8;

/**
 * The length of its data.
 * @param {{shape: number[], dtype: string}} spec
 */
export function lengthOf({ shape, dtype }) {
  return shape.reduce((a, b) => a * b, dtype === "complex64" ? 2 : 1);
}

/** @param {Uint16Array} halves */
function widened(halves) {
  const floats = new Float32Array(halves.length);
  const bits = new Int32Array(floats.buffer);
  for (let i = 0; i < halves.length; i++) {
    const size = halves[i] & 0x7fff;
    if (size < 0x400) floats[i] = size * 2 ** -24;
    else bits[i] = (size << 13) + ((size < 0x7c00 ? 112 : 224) << 23);
    bits[i] |= (halves[i] & 0x8000) << 16;
  }
  return floats;
}

/**
 * @param {Blob} blob
 * @param {string | URL} base
 * @returns {Promise<Tensor[]>}
 */
export async function fetchTensors({ files, arrays }, base) {
  const whole = new Uint8Array(files.reduce((sum, [, bytes]) => sum + bytes, 0));
  await Promise.all(
    files.map(async ([name, bytes], i) => {
      const url = new URL(name, new URL(base, globalThis.location?.href));
      const response = await fetch(url).catch((cause) => {
        throw new Error(`cannot fetch ${url}: ${cause.message}`, { cause });
      });
      if (!response.ok) throw new Error(`cannot fetch ${url}: the server answers ${response.status}`);
      const part = new Uint8Array(await response.arrayBuffer());
      if (part.length !== bytes) throw new Error(`${url} is damaged: it has ${part.length} bytes, not ${bytes}`);
      whole.set(part, i * files[0][1]);
    }),
  );
  return arrays.map(([offset, dtype, shape]) => {
    const length = lengthOf({ shape, dtype });
    const stored = new (dtype === "float16" ? Uint16Array : ARRAYS[dtype])(whole.buffer, offset, length);
    return { shape, dtype, data: dtype === "float16" ? widened(/** @type {Uint16Array} */ (stored)) : stored };
  });
}
