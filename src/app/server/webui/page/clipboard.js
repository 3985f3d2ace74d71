const CONFIRMATION_MS = 1500;

/**
 * Copies the text, and says on the button whether that worked.
 * @param {string} text
 * @param {HTMLElement} button
 */
export async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
    button.dataset.result = "Copied";
  } catch {
    button.dataset.result = copyByCommand(text) ? "Copied" : "Not copied";
  }
  setTimeout(() => delete button.dataset.result, CONFIRMATION_MS);
}

/**
 * The fallback for pages that come over plain HTTP from another machine, which have no navigator.clipboard.
 * @param {string} text
 */
function copyByCommand(text) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}
