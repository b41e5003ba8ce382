// An exported model. _web/export.py joins this with what it imports, and with a Description.

import { fetchTensors } from "./blobs.js";
import { accepted, isPicture, listed, resized } from "./inputs.js";
import { Device } from "./runtime.js";
import { packed, unpacked } from "./tensors.js";

/** @import {Blob, DType} from "./blobs.js" */
/** @import {Input} from "./inputs.js" */
/** @import {Draw, Format, Notes, Program, Texture} from "./runtime.js" */
/** @typedef {{formats: Format[], draws: Draw[], outputs: number[]}} Schedule */
/**
 * @typedef {object} Variant The work for one kind of device.
 * @property {boolean} software
 * @property {number} targets
 * @property {Format[]} constants
 * @property {Format[]} inputs Those of the inputs, the seeds and the state.
 * @property {(Draw | null)[]} pictures For each input, from pixels to its texture.
 * @property {Schedule} setup From the constants to the further inputs of `call`.
 * @property {Schedule} call Gives the outputs, and then the new state.
 * @property {Schedule} renewal Copies the new state.
 * @property {[number, number][]} layouts Of the outputs' planes.
 */
/**
 * @typedef {object} Description
 * @property {Input[]} inputs
 * @property {{name: string, shape: number[], dtype: DType}[]} outputs
 * @property {number} seeds
 * @property {Blob} weights The constants, and then the first state.
 * @property {string} software Matches the names of software renderers.
 * @property {number} side
 * @property {string[]} lines
 * @property {[vertex: number[], source: number[], samplers: string[], notes: Notes][]} shaders As runs of lines.
 * @property {Variant[]} variants
 */

/**
 * @param {Description} description
 * @param {Device} device
 */
function variantFor({ software, side, variants }, { renderer, targets, side: own }) {
  if (own < side) throw new Error(`the model needs textures ${side} wide, and ${renderer} allows ${own}`);
  const soft = new RegExp(software, "i").test(renderer);
  // With 8 rows to a fragment, Intel's GPUs spill registers.
  const most = !soft && /\bintel\b/i.test(renderer) ? 4 : targets;
  return /** @type {Variant} */ (variants.find((each) => each.targets <= most && (soft || !each.software)));
}

/**
 * @param {Description} description
 * @param {number} number
 */
function shaderOf({ lines, shaders }, number) {
  const [vertex, source, samplers, notes] = shaders[number];
  const text = (/** @type {number[]} */ runs) =>
    runs.flatMap((start, i) => (i % 2 ? [] : lines.slice(start, start + runs[i + 1]))).join("\n");
  return { vertex: text(vertex), source: text(source), samplers, notes };
}

/** @param {Format[]} formats */
const texturesOf = (formats) => formats.map((format) => /** @type {Texture} */ ({ format }));

class Model {
  #description;
  #device;
  #variant;
  /** @type {Program[]} */
  #programs = [];
  /** @type {Texture[]} By the slots of `call`. */
  #slots = [];
  /** @type {Texture[]} Those that `renewal` writes, which then change places with the state. */
  #spare = [];
  /** @type {ArrayBuffer[]} */
  #firstState = [];
  /** @type {Promise<unknown>} Calls take turns. */
  #queue = Promise.resolve();
  #disposed = false;

  /**
   * @param {Description} description
   * @param {Device} device
   */
  constructor(description, device) {
    this.#description = description;
    this.#device = device;
    this.#variant = variantFor(description, device);
    this.inputs = description.inputs.map(({ name, shape, dtype }) => ({ name, shape: [...shape], dtype }));
    this.outputs = structuredClone(description.outputs);
    this.gpu = device.renderer;
  }

  /**
   * @param {Description} description
   * @param {string | URL} base
   */
  static async load(description, base) {
    const device = new Device();
    let model;
    try {
      model = new Model(description, device);
      await model.#prepare(base);
      return model;
    } catch (error) {
      if (model) model.dispose();
      else device.close();
      throw error;
    }
  }

  /** @param {string | URL} base */
  async #prepare(base) {
    const [device, { constants, inputs, setup, call, renewal }] = [this.#device, this.#variant];
    const fetching = fetchTensors(this.#description.weights, base);
    fetching.catch(() => {}); // It is awaited below, unless something else fails first.
    const draws = [setup, call, renewal].flatMap(({ draws }) => draws);
    const programs = draws.map((draw) => this.#program(draw));
    const weights = await fetching;

    const slots = (this.#slots = texturesOf([...constants, ...setup.formats]));
    constants.forEach((format, i) => device.write(slots[i], packed(weights[i], format)));
    await device.draw(setup.draws, this.#programs, slots);
    const prepared = setup.outputs.map((slot) => slots[slot]);
    for (const texture of slots) if (!prepared.includes(texture)) device.release(texture);
    this.#slots = [...texturesOf(inputs), ...prepared, ...texturesOf(call.formats)];
    this.#spare = texturesOf(renewal.formats);
    const state = weights.slice(constants.length);
    this.#firstState = state.map((tensor, i) => packed(tensor, inputs[inputs.length - state.length + i]));
    await this.reset();
    await device.read([]);
    for (const program of new Set(programs)) {
      await device.link(program);
      if (program.failure) throw program.failure;
    }
  }

  /** @param {Draw} draw */
  #program(draw) {
    const number = Number(draw.program);
    return (this.#programs[number] ??= this.#device.compile(shaderOf(this.#description, number)));
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} work
   */
  #inTurn(work) {
    const turn = this.#queue.then(() => (this.#requireAlive(), work())).finally(() => this.#requireAlive());
    this.#queue = turn.catch(() => {});
    return turn;
  }

  #requireAlive() {
    if (this.#disposed) throw new Error("the model has been disposed; load it again");
  }

  /**
   * The inputs are copied before it returns, so the caller may change them at once.
   * @param {unknown} given
   * @param {{seed?: number, background?: string}} options
   */
  async predict(given = [], { seed, background = "white" } = {}) {
    this.#requireAlive();
    const [{ inputs, seeds }, formats] = [this.#description, this.#variant.inputs];
    if (seed !== undefined && seed !== seed >>> 0) throw new RangeError(`a seed is a whole number from 0 to 2^32 - 1, got ${seed}`);
    const values = listed(inputs, given).map((value, i) =>
      isPicture(value) ? resized(inputs[i], value, background) : packed(accepted(inputs[i], value), formats[i]),
    );
    for (let i = 0; i < seeds; i++) {
      const data = seed === undefined ? crypto.getRandomValues(new Int32Array(2)) : Int32Array.of(seed, i);
      values.push(packed({ shape: [2], dtype: "int32", data }, formats[values.length]));
    }
    return this.#inTurn(() => this.#run(values));
  }

  /** @param {(ArrayBuffer | OffscreenCanvas)[]} values */
  async #run(values) {
    const [device, slots, { call, renewal, layouts }] = [this.#device, this.#slots, this.#variant];
    for (const [i, value] of values.entries()) {
      if (value instanceof ArrayBuffer) device.write(slots[i], value);
      else await this.#drawPicture(i, value);
    }
    await device.draw(call.draws, this.#programs, slots);
    const results = call.outputs.map((slot) => slots[slot]);
    const renewed = results.splice(layouts.length);
    await device.draw(renewal.draws, this.#programs, [...renewed, ...this.#spare]);
    const texels = await device.read(results);
    renewal.outputs.forEach((slot, i) => {
      const [state, spare] = [values.length + i, slot - renewed.length];
      [slots[state], this.#spare[spare]] = [this.#spare[spare], slots[state]];
    });
    return this.#description.outputs.map((spec, i) => ({
      ...structuredClone(spec),
      data: unpacked(texels[i], spec, results[i].format, layouts[i]),
    }));
  }

  /**
   * @param {number} input
   * @param {OffscreenCanvas} canvas
   */
  async #drawPicture(input, canvas) {
    const draw = /** @type {Draw} */ (this.#variant.pictures[input]);
    const pixels = this.#device.picture(canvas);
    try {
      this.#program(draw);
      await this.#device.draw([draw], this.#programs, [pixels, this.#slots[input]]);
    } finally {
      this.#device.release(pixels);
    }
  }

  reset() {
    const first = this.#variant.inputs.length - this.#firstState.length;
    return this.#inTurn(() => this.#firstState.forEach((rows, i) => this.#device.write(this.#slots[first + i], rows)));
  }

  dispose() {
    if (this.#disposed) return;
    this.#disposed = true;
    for (const texture of [...this.#slots, ...this.#spare]) this.#device.release(texture);
    this.#programs.forEach((program) => this.#device.forget(program));
    this.#slots = this.#spare = this.#programs = this.#firstState = [];
    this.#device.close();
  }
}

export const loadModel = Model.load;
