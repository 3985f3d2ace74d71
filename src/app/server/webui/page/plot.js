// The plot of tokens per second, from the differences between the server's totals.

import { h } from "./dom.js";
import { count, decimal } from "./format.js";

/**
 * @typedef {import("./status.js").Status} Status
 * @typedef {{from: number, to: number, prompt: number, generation: number}} Sample Times are the server's uptime.
 */

const WINDOW_SECONDS = 120;

export class Throughput {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {Status | null} */
  #previous = null;

  /** @param {Status} status */
  add(status) {
    const previous = this.#previous;
    this.#previous = status;
    if (!previous || status.uptime_seconds <= previous.uptime_seconds || status.totals.steps < previous.totals.steps) {
      this.#samples = []; // The server has just been found, or has been restarted.
      return;
    }
    const gain = (/** @type {keyof Status["totals"]} */ name) => status.totals[name] - previous.totals[name];
    // A batch is counted when it ends, so one that outlasts a poll is spread over the time it took.
    const to = status.uptime_seconds;
    const seconds = Math.max(to - previous.uptime_seconds, gain("prompt_seconds") + gain("generation_seconds"));
    const from = to - seconds;
    this.#samples = this.#samples.filter((sample) => sample.from < from && sample.to > to - WINDOW_SECONDS);
    for (const sample of this.#samples) sample.to = Math.min(sample.to, from);
    const [prompt, generation] = [gain("prompt_tokens") / seconds, gain("generated_tokens") / seconds];
    this.#samples.push({ from, to, prompt, generation });
  }

  /**
   * @param {"prompt" | "generation"} series
   * @param {string} title
   */
  plot(series, title) {
    const latest = this.#samples.at(-1);
    const peak = Math.max(0, ...this.#samples.map((sample) => sample[series]));
    const top = roundUp(Math.max(peak, 10));
    const x = (/** @type {number} */ time) => Math.max(0, 100 - (100 * ((latest?.to ?? 0) - time)) / WINDOW_SECONDS);
    const points = this.#samples.flatMap((sample) =>
      [sample.from, sample.to].map((time) => `${x(time)},${100 - (100 * sample[series]) / top}`),
    );
    const outline = latest ? [`${x(this.#samples[0].from)},100`, ...points, "100,100"] : [];
    const summary = `${decimal(latest?.[series] ?? 0)} now · ${decimal(peak)} peak`;
    const labels = (/** @type {string} */ axis, /** @type {string[]} */ texts) =>
      h("div", { class: axis, "aria-hidden": "true" }, texts.map((text) => h("span", {}, text)));
    return h(
      "figure",
      { class: `plot ${series}` },
      h("figcaption", {}, h("span", { class: "key" }, title), h("span", { class: "muted" }, summary)),
      labels("y-axis", [count(top), count(top / 2), "0"]),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${summary}` },
        h("path", { d: "M0,0H100M0,50H100M0,100H100" }),
        h("polygon", { points: outline.join(" ") }),
        h("polyline", { points: points.join(" ") }),
      ),
      labels("x-axis", [`${WINDOW_SECONDS} s ago`, `${WINDOW_SECONDS / 2} s ago`, "now"]),
    );
  }
}

/**
 * Rounds an axis's maximum up to a round number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
