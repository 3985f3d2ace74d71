// Markdown within a paragraph: code, emphasis and links.

import { h } from "./dom.js";

/** @typedef {import("./dom.js").Tree} Tree */

/** Deeper emphasis stays as text, which bounds both the search for an opener and the depth of the tree. */
const MAX_OPENERS = 16;

// Each part has a limit on its length or excludes its own opening character, so that scanning stays linear.
const LINK_LABEL = /!?\[(?<label>(?:[^[\]\n]|\[[^[\]\n]*\]){0,500})\]/;
const LINK_TARGET = /\((?<target>(?:[^\s()]|\([^\s()]*\)){1,2000})(?: "[^"\n]{0,200}")?\)/;
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`+)/,
    /(?<run>\*+|_+|~+)/,
    new RegExp(LINK_LABEL.source + LINK_TARGET.source),
    /<(?<enclosed>https?:\/\/[^\s<>]+)>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()`"]|\([^\s<>()]*\)){1,2000}(?<![.,:;!?*_~'\]]))/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/**
 * @param {string} text
 * @param {boolean} inLink
 * @returns {Tree[]}
 */
export function parseInline(text, inLink = false) {
  const spans = new Spans();
  const tokens = new RegExp(TOKEN);
  const findTicks = tickFinder(text);
  let done = 0;
  for (let match; (match = tokens.exec(text)); done = tokens.lastIndex) {
    spans.add(text.slice(done, match.index));
    const { escaped, ticks, run, label, target, enclosed, bare } = match.groups ?? {};
    const end = tokens.lastIndex;
    if (escaped) {
      spans.add(escaped);
    } else if (ticks) {
      const close = findTicks(ticks, end);
      spans.add(close < 0 ? ticks : h("code", {}, text.slice(end, close).replace(/^ (.+) $/s, "$1")));
      if (close >= 0) tokens.lastIndex = close + ticks.length;
    } else if (run) {
      spans.addDelimiter(run, text[match.index - 1] ?? " ", text[end] ?? " ");
    } else {
      const address = inLink ? null : webAddress(target ?? enclosed ?? bare);
      const attributes = { href: address ?? "", target: "_blank", rel: "noopener noreferrer" };
      spans.add(address ? h("a", attributes, label ? parseInline(label, true) : address) : match[0]);
    }
  }
  spans.add(text.slice(done));
  return joinText(spans.trees);
}

/**
 * Gives the next run of exactly the given backticks, or -1. A length that is missing is searched for only once.
 * @param {string} text
 */
function tickFinder(text) {
  const missing = new Set();
  return (/** @type {string} */ ticks, /** @type {number} */ from) => {
    const runs = /`+/g;
    runs.lastIndex = from;
    for (let match; !missing.has(ticks) && (match = runs.exec(text)); ) {
      if (match[0] === ticks) return match.index;
    }
    missing.add(ticks);
    return -1;
  };
}

/** @param {string} text */
function webAddress(text) {
  try {
    return /^https?:\/\//i.test(text) ? new URL(text).href : null;
  } catch {
    return null;
  }
}

/** @param {Tree[]} trees */
function joinText(trees) {
  /** @type {Tree[]} */
  const joined = [];
  for (const tree of trees) {
    const last = joined.at(-1);
    if (typeof tree === "string" && typeof last === "string") joined[joined.length - 1] = last + tree;
    else if (tree) joined.push(tree);
  }
  return joined;
}

/** A run of trees in which a closing delimiter wraps all that follows its opener. */
class Spans {
  /** @type {Tree[]} */
  trees = [];
  /** @type {{index: number, run: string}[]} */
  #openers = [];

  /** @param {Tree} tree */
  add(tree) {
    this.trees.push(tree);
  }

  /**
   * @param {string} run
   * @param {string} before
   * @param {string} after
   */
  addDelimiter(run, before, after) {
    if (run[0] === "~" ? run.length !== 2 : run.length > 3) return this.add(run);
    // Neither snake_case_names nor 2*3*4 is emphasis.
    const joins = run[0] === "_" ? /[\p{L}\p{N}]/u : /\d/;
    if (joins.test(before) && joins.test(after)) return this.add(run);
    if (/\S/.test(before)) run = this.#close(run, /[\p{L}\p{N}]/u.test(after));
    if (run && /\S/.test(after) && this.#openers.length < MAX_OPENERS) {
      this.#openers.push({ index: this.trees.length, run });
    }
    this.add(run);
  }

  /**
   * Returns what is left of the run.
   * @param {string} run
   * @param {boolean} mayOpen whether it may as well start a span, as the second run of *a**b**c* does
   */
  #close(run, mayOpen) {
    while (run) {
      const depth = this.#openers.findLastIndex(
        (opener) => opener.run[0] === run[0] && !(mayOpen && opener.run.length + run.length === 3),
      );
      if (depth < 0) break;
      const opener = this.#openers[depth];
      const used = Math.min(2, run.length, opener.run.length);
      const tag = run[0] === "~" ? "del" : used === 2 ? "strong" : "em";
      this.add(h(tag, {}, joinText(this.trees.splice(opener.index + 1))));
      this.trees[opener.index] = opener.run = opener.run.slice(used);
      this.#openers.length = opener.run ? depth + 1 : depth;
      run = run.slice(used);
    }
    return run;
  }
}
