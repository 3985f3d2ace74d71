// The API key, and the form that asks for it. It is kept for the life of the tab.

import { byId } from "./dom.js";
import { asText, load, save } from "./storage.js";

const form = byId("key-form", HTMLFormElement);
const field = byId("key", HTMLInputElement);
let key = asText(load("sessionStorage", "key"));
/** @type {Element | null} */
let focusedBefore = null;

form.addEventListener("submit", (event) => {
  event.preventDefault();
  // A header's value is bytes, one to a character.
  key = String.fromCharCode(...new TextEncoder().encode(field.value.trim()));
  save("sessionStorage", "key", key);
  form.reset();
  form.hidden = true;
  if (focusedBefore instanceof HTMLElement) focusedBefore.focus();
});

export function currentKey() {
  return key;
}

/**
 * Waits until the user has entered a key, unless that has happened since the refused request was sent.
 * @param {string} refused
 * @param {AbortSignal} [signal]
 */
export async function replaceKey(refused, signal) {
  if (refused !== key) return;
  signal?.throwIfAborted();
  byId("key-reason", HTMLElement).textContent = key ? "The server refused that key." : "This server needs an API key.";
  if (form.hidden) focusedBefore = document.activeElement;
  form.hidden = false;
  field.focus();
  await new Promise((resolve, reject) => {
    form.addEventListener("submit", resolve, { once: true });
    signal?.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
