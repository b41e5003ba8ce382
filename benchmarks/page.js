// Times one workload in the browser, as timing.py does in Python. in_browser.py sends the order.

/** @typedef {{name: string, url: string, dtype: keyof typeof ARRAYS, shape: number[]}} Served */
/** @typedef {Served & {data: ArrayBufferView}} Fetched */
/** @typedef {[string, string, Record<string, string>, Record<string, unknown>]} Step */
/** @typedef {{library: string, kind: string, model: string, steps: Step[], plan: Record<string, number>}} Work */
/** @typedef {Work & {feeds: Fetched[][], weights: Fetched[]}} Job */
/** @typedef {(feed: number) => Promise<ArrayLike<number | bigint>[]>} Call */

const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array };
const { tf, ort } = /** @type {any} */ (globalThis);

/** @param {Work & {feeds: Served[][], weights: Served[]}} order */
export async function race(order) {
  const feeds = await Promise.all(order.feeds.map(fetchAll));
  const job = { ...order, feeds, weights: await fetchAll(order.weights) };
  const setup = await start(order.library);
  // A new browser is busy for a moment, which would count against what it runs.
  await new Promise((resolve) => setTimeout(resolve, 1500));
  const load = { export: loadExport, "onnxruntime-web": loadOnnx }[order.library] ?? loadTfjs;
  try {
    return { setup, ...(await measure(() => load(job), order.plan)) };
  } catch (error) {
    return { setup, error: String(error) };
  }
}

/** @param {Served[]} arrays */
function fetchAll(arrays) {
  return Promise.all(
    arrays.map(async (array) => {
      const bytes = await (await fetch(array.url)).arrayBuffer();
      return { ...array, data: new ARRAYS[array.dtype](bytes) };
    }),
  );
}

/** Starts a library, and says what it runs on. @param {string} library */
async function start(library) {
  if (library === "tfjs-wasm") {
    tf.wasm.setThreadsCount(navigator.hardwareConcurrency);
    if (!(await tf.setBackend("wasm"))) throw new Error("TensorFlow.js's wasm backend did not start");
    const simd = tf.env().get("WASM_HAS_SIMD_SUPPORT") ? "SIMD" : "no SIMD";
    return { "TF.js": tf.version.tfjs, wasm: `${simd}, threads: ${tf.wasm.getThreadsCount()}` };
  }
  const gl = document.createElement("canvas").getContext("webgl2");
  const names = gl?.getExtension("WEBGL_debug_renderer_info");
  if (!gl || !names) throw new Error("the browser has no WebGL 2");
  const setup = { WebGL: gl.getParameter(names.UNMASKED_RENDERER_WEBGL) };
  if (library === "export") return setup;
  if (library === "onnxruntime-web") return { ...setup, [library]: ort.env.versions.web };
  if (!(await tf.setBackend("webgl"))) throw new Error("TensorFlow.js's WebGL backend did not start");
  return { ...setup, "TF.js": tf.version.tfjs };
}

/** @param {() => Promise<Call>} load @param {Work["plan"]} plan */
async function measure(load, plan) {
  const began = performance.now();
  const call = await load();
  await call(0);
  const first = performance.now() - began;
  for (let turn = 1; turn < plan.warm_ups; turn++) await call(turn % 2);
  const warm = [];
  const kept = [];
  for (let turn = 0, spent = 0; turn < plan.most_calls; turn++) {
    if (turn >= plan.least_calls && spent >= plan.enough_ms && turn % 2 === 0) break;
    const before = performance.now();
    const outputs = await call(turn % 2);
    warm.push(performance.now() - before);
    spent += warm[turn];
    if (turn < 2) kept.push(...outputs);
  }
  return { first, warm, outputs: await Promise.all(kept.map(base64)) };
}

/** @param {ArrayLike<number | bigint>} values @returns {Promise<string>} */
function base64(values) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1]);
    reader.readAsDataURL(new Blob([Float32Array.from(values, Number)]));
  });
}

/** @param {Job} job @returns {Promise<Call>} */
async function loadExport(job) {
  const model = await (await import(job.model)).load();
  return async (feed) => {
    /** @type {{data: Float32Array}[]} */
    const outputs = await model.predict(job.feeds[feed].map((array) => array.data));
    return outputs.map((output) => output.data);
  };
}

/** @param {Job} job @returns {Promise<Call>} */
async function loadOnnx(job) {
  const session = await ort.InferenceSession.create(job.model, { executionProviders: ["webgl"] });
  return async (feed) => {
    const inputs = job.feeds[feed].map((x) => [x.name, new ort.Tensor(x.dtype, x.data, x.shape)]);
    const outputs = await session.run(Object.fromEntries(inputs));
    return session.outputNames.map((/** @type {string} */ name) => outputs[name].data);
  };
}

/** @param {Job} job @returns {Promise<Call>} */
async function loadTfjs(job) {
  if (job.kind === "program") return loadProgram(job);
  const model = await (job.kind === "graph" ? tf.loadGraphModel : tf.loadLayersModel)(job.model);
  if (job.kind !== "training") {
    return async (feed) => read(() => model.predict(tensor(job.feeds[feed][0])));
  }
  model.compile({ optimizer: tf.train.adam(0.001), loss: "categoricalCrossentropy" });
  return async (feed) => {
    const batch = job.feeds[feed].map(tensor);
    const loss = await model.trainOnBatch(...batch);
    tf.dispose(batch);
    return [[loss]];
  };
}

/** @param {Job} job @returns {Call} */
function loadProgram(job) {
  const weights = Object.fromEntries(job.weights.map((array) => [array.name, tensor(array)]));
  const xs = job.feeds.map(([x]) => tensor(x));
  const run = (/** @type {unknown} */ x) => {
    /** @type {Record<string, unknown>} */
    const values = { x, ...weights };
    for (const [result, kernel, inputs, attributes] of job.steps) {
      const operands = Object.entries(inputs).map(([name, source]) => [name, values[source]]);
      const options = Object.entries(attributes).map(([name, value]) => [camelCase(name), value]);
      values[result] = tf
        .engine()
        .runKernel(kernel, Object.fromEntries(operands), Object.fromEntries(options));
    }
    return values.x;
  };
  return async (feed) => read(() => run(xs[feed]));
}

/** @param {string} name */
function camelCase(name) {
  return name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
}

/** @param {Fetched} array */
function tensor(array) {
  return tf.tensor(array.data, array.shape, array.dtype);
}

/** Reads after `tidy`, which would visit every element of a result. @param {() => unknown} compute */
function read(compute) {
  const tensors = [tf.tidy(compute)].flat();
  const values = tensors.map((output) => output.dataSync());
  tf.dispose(tensors);
  return values;
}
