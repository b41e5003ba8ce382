// Runs a Schedule's draws on WebGL 2. The types are those of _ir/, as _web/wire.py sends them.

/** @typedef {[width: number, height: number, layers: number, lanes: number, integer: boolean]} Format */
/** @typedef {[left: number, top: number, width: number, height: number]} Band */
/** @typedef {[line: number, usersLine: string][]} Notes */
/** @typedef {{vertex: string, source: string, samplers: string[], notes: Notes}} Shader */
/**
 * @typedef {object} Draw
 * @property {string | number} program
 * @property {number[]} words The contents of the shader's one uniform array.
 * @property {number[]} inputs
 * @property {number} output
 * @property {[number, number]} extent
 * @property {Band[]} [bands] By default, the whole extent.
 * @property {number} load
 * @property {number} [checked]
 */
/**
 * @typedef {object} Texture
 * @property {Format} format
 * @property {WebGLTexture} [layers] Made on first use.
 * @property {WebGLFramebuffer} [target]
 * @property {Error} [failure] Set where the work that should have filled it failed.
 */
/**
 * @typedef {object} Program
 * @property {WebGLProgram} handle
 * @property {WebGLShader[]} stages
 * @property {string[]} samplers
 * @property {Notes} notes
 * @property {WebGLUniformLocation | null} [words] Undefined until it is known to have linked.
 * @property {Error} [failure]
 */

const CUT_SHORT = 0x7fc10075;
// Textures are filled on a unit that no draw reads, since a draw may be waiting between its bands.
const SCRATCH_UNIT = 31;

/** The context is gone, and every texture with it. */
export class ContextLost extends Error {}

/**
 * Lets the page and the browser get on. Only between tasks does WebGL learn what has finished.
 * @param {number} since When the wait began.
 * @returns {Promise<void>}
 */
function breathe(since) {
  // A message is quicker than a timer, which also crawls in a hidden tab or when timers nest.
  const soon = performance.now() - since < 0.5 || globalThis.document?.hidden;
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      if (soon) resolve();
      else setTimeout(resolve, 1);
    };
    port2.postMessage(0);
  });
}

/**
 * A compiler's log, as `in_users_terms` in texelflow_shaders gives it.
 * @param {string} log
 * @param {Notes} notes
 */
function inUsersTerms(log, notes) {
  const [byLine, found] = [new Map(notes), new Map()];
  for (const [, line, error] of log.matchAll(/^ERROR: 0:(\d+): *(.*)/gm)) {
    const note = byLine.get(Number(line) - 2);
    if (note) found.set(note, `${found.get(note) ?? note}\n    ${error}`);
  }
  return ([...found.values()].join("\n") || log).replace(/X[fv][0-9a-f]{8}\b/g, "");
}

/** One WebGL 2 context. Await each of its async methods before calling another of them. */
export class Device {
  #gl;
  #parallel;
  #maxViewport;
  /** @type {Set<Texture>} Those that were made or written since errors were last looked for. */
  #unchecked = new Set();
  /** @type {Map<string, WebGLShader>} They differ only in how many arguments they pass on. */
  #vertexShaders = new Map();
  #unsubmitted = 0;
  /** @type {WebGLSync | null} */
  #submitted = null;

  constructor() {
    const canvas = globalThis.document?.createElement("canvas") ?? new OffscreenCanvas(1, 1);
    canvas.width = canvas.height = 1;
    const gl = /** @type {WebGL2RenderingContext | null} */ (
      canvas.getContext("webgl2", {
        antialias: false,
        depth: false,
        powerPreference: "high-performance",
      })
    );
    if (!gl) {
      throw new Error("WebGL 2 is missing or turned off; turn on graphics acceleration, or use another browser");
    }
    this.#gl = gl;
    const about = gl.getExtension("WEBGL_debug_renderer_info");
    /** @type {string} */
    this.renderer = gl.getParameter(about?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
    /** @type {string} */
    this.vendor = gl.getParameter(about?.UNMASKED_VENDOR_WEBGL ?? gl.VENDOR);
    if (!gl.getExtension("EXT_color_buffer_float")) {
      this.close();
      throw new Error(`${this.renderer} cannot draw floats: its WebGL 2 lacks EXT_color_buffer_float`);
    }
    this.#parallel = gl.getExtension("KHR_parallel_shader_compile");
    this.#maxViewport = Math.min(...gl.getParameter(gl.MAX_VIEWPORT_DIMS));
    this.side = Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE), this.#maxViewport);
    this.targets = Math.min(gl.getParameter(gl.MAX_DRAW_BUFFERS), gl.getParameter(gl.MAX_COLOR_ATTACHMENTS));
    /** @type {number} */
    this.samplers = gl.getParameter(gl.MAX_TEXTURE_IMAGE_UNITS);
    gl.enable(gl.SCISSOR_TEST);
    gl.disable(gl.DITHER);
  }

  /**
   * Starts compiling, and does not wait, so that the browser can compile many at once.
   * @param {Shader} shader
   * @returns {Program}
   */
  compile({ vertex, source, samplers, notes }) {
    const gl = this.#alive();
    const handle = gl.createProgram();
    if (!this.#vertexShaders.has(vertex)) this.#vertexShaders.set(vertex, this.#stage(gl.VERTEX_SHADER, vertex));
    const stages = [/** @type {WebGLShader} */ (this.#vertexShaders.get(vertex)), this.#stage(gl.FRAGMENT_SHADER, source)];
    for (const stage of stages) gl.attachShader(handle, stage);
    gl.linkProgram(handle);
    return { handle, stages, samplers, notes };
  }

  /**
   * Waits until it can draw, or has a `failure`.
   * @param {Program} program
   */
  async link(program) {
    const gl = this.#gl;
    const { handle, stages, samplers, words } = program;
    if (words !== undefined) return;
    const done = this.#parallel?.COMPLETION_STATUS_KHR;
    const since = performance.now();
    while (done && !this.#alive().getProgramParameter(handle, done)) await breathe(since);
    program.words = null;
    if (gl.getProgramParameter(handle, gl.LINK_STATUS)) {
      gl.useProgram(handle);
      samplers.forEach((name, unit) => gl.uniform1i(gl.getUniformLocation(handle, name), unit));
      program.words = gl.getUniformLocation(handle, "arguments");
    } else {
      const log = stages.map((stage) => gl.getShaderInfoLog(stage)).join("") || gl.getProgramInfoLog(handle);
      this.#alive();
      program.failure = new Error(`${this.renderer} rejected a shader:\n${inUsersTerms(log ?? "", program.notes)}`);
    }
  }

  /** @param {Program} program */
  forget({ handle, stages }) {
    this.#gl.deleteProgram(handle);
    this.#gl.deleteShader(stages[1]);
  }

  /**
   * Fills the first rows of the first layer.
   * @param {Texture} texture
   * @param {ArrayBuffer} rows
   */
  write(texture, rows) {
    const gl = this.#gl;
    const [width, , , , integer] = texture.format;
    const [format, type, Values] = this.#transfer(integer);
    this.#bind(SCRATCH_UNIT, this.allocate(texture).layers);
    gl.texSubImage3D(gl.TEXTURE_2D_ARRAY, 0, 0, 0, 0, width, rows.byteLength / 16 / width, 1, format, type, new Values(rows));
    texture.failure = undefined;
    this.#unchecked.add(texture);
  }

  /**
   * A new texture with a picture's pixels, which draws read as floats from 0 to 1.
   * @param {OffscreenCanvas} canvas
   * @returns {Texture}
   */
  picture(canvas) {
    const gl = this.#gl;
    const { width, height } = canvas;
    const layers = this.#storage(gl.RGBA8, width, height, 1);
    try {
      gl.texSubImage3D(gl.TEXTURE_2D_ARRAY, 0, 0, 0, 0, width, height, 1, gl.RGBA, gl.UNSIGNED_BYTE, canvas);
    } catch (error) {
      gl.deleteTexture(layers);
      throw error;
    }
    return { format: [width, height, 1, 4, false], layers };
  }

  /**
   * Gives it memory, unless it has some.
   * @param {Texture} texture
   */
  allocate(texture) {
    if (texture.layers) return texture;
    const gl = this.#gl;
    const [width, height, layers, , integer] = texture.format;
    texture.layers = this.#storage(integer ? gl.RGBA32I : gl.RGBA32F, width, height, layers);
    this.#unchecked.add(texture);
    return texture;
  }

  /** @param {Texture} texture */
  release(texture) {
    this.#gl.deleteFramebuffer(texture.target ?? null);
    this.#gl.deleteTexture(texture.layers ?? null);
    texture.layers = texture.target = undefined;
    this.#unchecked.delete(texture);
  }

  /**
   * A draw that fails marks its output, and all that is computed from that.
   * @param {Draw[]} draws
   * @param {Record<Draw["program"], Program> | Program[]} programs
   * @param {Texture[]} textures By slot.
   */
  async draw(draws, programs, textures) {
    const gl = this.#gl;
    for (const draw of draws) {
      const program = programs[/** @type {number} */ (draw.program)];
      const output = textures[draw.output];
      if (program.words === undefined) await this.link(program);
      output.failure = program.failure ?? draw.inputs.map((slot) => textures[slot].failure).find(Boolean);
      if (output.failure) continue;
      this.#aim(output);
      this.#unchecked.add(output);
      gl.useProgram(program.handle);
      gl.uniform4iv(program.words ?? null, draw.words);
      draw.inputs.forEach((slot, unit) => this.#bind(unit, this.allocate(textures[slot]).layers));
      // Fragments on an edge between triangles are shaded twice. So where it fits, one triangle of
      // a larger viewport covers the area, and the scissor trims it.
      const [width, height] = draw.extent;
      const fits = width + height <= this.#maxViewport;
      gl.viewport(0, 0, fits ? width + height : width, fits ? width + height : height);
      for (const band of draw.bands ?? [[0, 0, width, height]]) {
        if (this.#unsubmitted + draw.load > 1) await this.#submit();
        this.#unsubmitted += draw.load;
        gl.scissor(...band);
        gl.drawArrays(gl.TRIANGLE_STRIP, 0, fits ? 3 : 4);
      }
      if (draw.checked) output.failure = await this.#loopFailure(output, draw.checked);
    }
  }

  /**
   * All texels of each, layer by layer. The page goes on meanwhile.
   * @param {Texture[]} textures
   * @returns {Promise<ArrayBuffer[]>}
   */
  async read(textures) {
    const gl = this.#gl;
    // llvmpipe may copy a texture before its draw has run, if a still earlier draw samples it.
    if (textures.length && this.renderer.includes("llvmpipe")) await this.#passed(this.#fence());
    const sizes = textures.map(({ format: [width, height, layers] }) => width * height * layers * 16);
    const buffers = textures.map((texture, i) => {
      const [width, height, layers, , integer] = texture.format;
      const [format, type] = this.#transfer(integer);
      const buffer = gl.createBuffer();
      this.#aim(texture);
      gl.bindBuffer(gl.PIXEL_PACK_BUFFER, buffer);
      gl.bufferData(gl.PIXEL_PACK_BUFFER, sizes[i], gl.STREAM_READ);
      for (let layer = 0; layer < layers; layer++) {
        gl.readBuffer(gl.COLOR_ATTACHMENT0 + layer);
        gl.readPixels(0, 0, width, height, format, type, (layer * sizes[i]) / layers);
      }
      return buffer;
    });
    try {
      await this.#passed(this.#fence());
      const texels = buffers.map((buffer, i) => {
        const bytes = new Uint8Array(sizes[i]);
        gl.bindBuffer(gl.PIXEL_PACK_BUFFER, buffer);
        gl.getBufferSubData(gl.PIXEL_PACK_BUFFER, 0, bytes);
        return bytes.buffer;
      });
      this.#unsubmitted = 0;
      const failure = this.#failure() ?? textures.map((texture) => texture.failure).find(Boolean);
      if (failure) throw failure;
      return texels;
    } finally {
      for (const buffer of buffers) gl.deleteBuffer(buffer);
    }
  }

  close() {
    this.#gl.deleteSync(this.#submitted);
    for (const stage of this.#vertexShaders.values()) this.#gl.deleteShader(stage);
    this.#gl.getExtension("WEBGL_lose_context")?.loseContext();
  }

  /**
   * @param {number} kind
   * @param {string} text
   */
  #stage(kind, text) {
    const stage = /** @type {WebGLShader} */ (this.#gl.createShader(kind));
    this.#gl.shaderSource(stage, `#version 300 es\n${text}`);
    this.#gl.compileShader(stage);
    return stage;
  }

  #alive() {
    if (!this.#gl.isContextLost()) return this.#gl;
    throw new ContextLost(
      `${this.renderer} lost its WebGL context, and with it every tensor that it held, as after a ` +
        "reset of the GPU or when memory runs out",
    );
  }

  /** WebGL does not say which call failed, so an error condemns all work since the last look. */
  #failure() {
    const gl = this.#gl;
    const errors = [];
    for (let error; errors.length < 8 && (error = gl.getError()); ) errors.push(error);
    this.#alive();
    const suspects = [...this.#unchecked];
    this.#unchecked.clear();
    if (!errors.length) return undefined;
    const failure = errors.includes(gl.OUT_OF_MEMORY)
      ? new RangeError(`${this.renderer} is out of memory; use smaller tensors or batches`)
      : new Error(`${this.renderer} reported the WebGL error 0x${errors[0].toString(16)}, so the results have no values`);
    for (const texture of suspects) {
      this.release(texture);
      texture.failure = failure;
    }
    return failure;
  }

  /**
   * @param {Texture} texture
   * @param {number} texels
   */
  async #loopFailure(texture, texels) {
    const [bytes] = await this.read([texture]);
    if (!new Int32Array(bytes, 0, texels * 4).includes(CUT_SHORT)) return undefined;
    return new Error(
      `${this.renderer} ends a shader's loops after 65,535 steps in all, and a custom kernel took ` +
        "more, so this tensor has no values; split the work into several calls",
    );
  }

  /** At most two submissions are ever under way, for the sake of watchdogs. */
  async #submit() {
    const earlier = this.#submitted;
    this.#submitted = this.#fence();
    this.#unsubmitted = 0;
    if (earlier) await this.#passed(earlier);
  }

  #fence() {
    const gl = this.#alive();
    const fence = /** @type {WebGLSync} */ (gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0));
    gl.flush();
    return fence;
  }

  /** @param {WebGLSync} fence */
  async #passed(fence) {
    const gl = this.#gl;
    const since = performance.now();
    while (this.#alive().clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED) await breathe(since);
    gl.deleteSync(fence);
  }

  /**
   * Makes its layers the render targets.
   * @param {Texture} texture
   */
  #aim(texture) {
    const gl = this.#gl;
    const isNew = !texture.target;
    gl.bindFramebuffer(gl.FRAMEBUFFER, (texture.target ??= gl.createFramebuffer()));
    if (!isNew) return;
    const layers = this.allocate(texture).layers ?? null;
    const points = Array.from({ length: texture.format[2] }, (_, layer) => gl.COLOR_ATTACHMENT0 + layer);
    points.forEach((point, layer) => gl.framebufferTextureLayer(gl.FRAMEBUFFER, point, layers, 0, layer));
    gl.drawBuffers(points);
  }

  /**
   * @param {number} kind
   * @param {[width: number, height: number, layers: number]} size
   */
  #storage(kind, ...size) {
    const gl = this.#gl;
    const layers = gl.createTexture();
    this.#bind(SCRATCH_UNIT, layers);
    gl.texStorage3D(gl.TEXTURE_2D_ARRAY, 1, kind, ...size);
    for (const name of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) {
      gl.texParameteri(gl.TEXTURE_2D_ARRAY, name, gl.NEAREST);
    }
    // Across, it repeats, as fetch.glsl needs.
    gl.texParameteri(gl.TEXTURE_2D_ARRAY, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
    return layers;
  }

  /**
   * @param {number} unit
   * @param {WebGLTexture | undefined} layers
   */
  #bind(unit, layers) {
    this.#gl.activeTexture(this.#gl.TEXTURE0 + unit);
    this.#gl.bindTexture(this.#gl.TEXTURE_2D_ARRAY, layers ?? null);
  }

  /**
   * @param {boolean} integer
   * @returns {[format: number, type: number, Int32ArrayConstructor | Float32ArrayConstructor]}
   */
  #transfer(integer) {
    const gl = this.#gl;
    return integer ? [gl.RGBA_INTEGER, gl.INT, Int32Array] : [gl.RGBA, gl.FLOAT, Float32Array];
  }
}
