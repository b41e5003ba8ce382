// The page of the `browser` backend: it carries out the commands of _web/device.py.
// In both directions, a batch is its binary messages and then one text.

import { ContextLost, Device } from "./runtime.js";

/** @import {Draw, Format, Program, Texture} from "./runtime.js" */

const socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
socket.binaryType = "arraybuffer";
/** @type {Device} */
let device;
/** @type {Record<number, Texture>} */
const textures = {};
/** @type {Record<string, Program>} */
const programs = {};
/** @type {ArrayBuffer[]} */
let received = [];
const counts = { passes: 0, shaders: 0, requests: 0 };
let ending = "";

/**
 * @param {string} id
 * @param {string} text
 */
function show(id, text) {
  /** @type {HTMLElement} */ (document.getElementById(id)).textContent = text;
}

function showCounts() {
  for (const [id, count] of Object.entries(counts)) show(id, count.toLocaleString());
}

/** @type {Record<string, (...values: any[]) => unknown>} */
const commands = {
  texture: (/** @type {number} */ id, /** @type {Format} */ format) => (textures[id] = { format }),
  release(/** @type {number} */ id) {
    device.release(textures[id]);
    delete textures[id];
  },
  write: (/** @type {number} */ id, /** @type {number} */ data) => device.write(textures[id], received[data]),
  compile(/** @type {string} */ id, shader) {
    programs[id] = device.compile(shader);
    counts.shaders++;
  },
  async forget(/** @type {string} */ id) {
    await device.link(programs[id]); // Chromium reports an error for one that goes while it links.
    device.forget(programs[id]);
    delete programs[id];
  },
  draw(/** @type {Draw[]} */ draws, /** @type {number[]} */ ids) {
    counts.passes += draws.length;
    return device.draw(draws, programs, ids.map((id) => textures[id]));
  },
  async read(/** @type {number[]} */ ids) {
    for (const bytes of await device.read(ids.map((id) => textures[id]))) socket.send(bytes);
  },
  progress(/** @type {string} */ text, /** @type {number} */ share) {
    show("progress", text);
    const bar = /** @type {HTMLProgressElement} */ (document.querySelector("progress"));
    [bar.value, bar.hidden] = [share, false];
  },
};

/** @param {unknown} error */
function described(error) {
  const kind = error instanceof ContextLost ? "lost" : error instanceof RangeError ? "memory" : "other";
  return { error: error instanceof Error ? error.message : String(error), kind };
}

/** @param {[string, ...unknown[]][]} batch */
async function carryOut(batch) {
  for (const [name, ...values] of batch) {
    try {
      await commands[name](...values);
    } catch (error) {
      // After any other command that is cut short, no texture can be trusted.
      return name === "read" ? described(error) : { ...described(error), kind: "lost" };
    }
  }
  return {};
}

/** @param {{error?: string, kind?: string, [more: string]: unknown}} reply */
function answer(reply) {
  if (reply.kind === "lost") show("status", (ending = `Stopped: ${reply.error}.`));
  socket.send(JSON.stringify(reply));
}

socket.onopen = () => {
  try {
    device = new Device();
    const { renderer, vendor, side, targets, samplers } = device;
    show("gpu", renderer);
    show("status", "Connected. Keep this page open and in front.");
    answer({ renderer, vendor, side, targets, samplers, browser: navigator.userAgent });
    navigator.wakeLock?.request().catch(() => {}); // Where it is refused, a phone may go to sleep.
  } catch (error) {
    answer({ ...described(error), kind: "lost" });
  }
};

socket.onmessage = async (/** @type {MessageEvent} */ { data }) => {
  if (typeof data !== "string") return void received.push(data);
  const reply = await carryOut(JSON.parse(data));
  received = [];
  counts.requests++;
  answer(reply);
};

const refresher = setInterval(showCounts, 500);
socket.onclose = (/** @type {CloseEvent} */ { reason }) => {
  clearInterval(refresher);
  showCounts();
  show("status", ending || reason || "The connection has ended. You can close this page.");
  device?.close();
};
// Else a page that is kept for the Back button would leave Python waiting.
addEventListener("pagehide", () => socket.close());
