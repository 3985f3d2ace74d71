// Switches between the views, and keeps watch on the server.

import { messageOf, request, sleep } from "./api.js";
import { showChat, startChat } from "./chat.js";
import { byId, patch } from "./dom.js";
import { Throughput } from "./plot.js";
import { statusTrees } from "./status.js";

const POLL_MS = 1000;

const statusView = byId("status", HTMLElement);
const throughput = new Throughput();
/** @type {import("./status.js").Status | null} */
let status = null;

function showView() {
  const current = location.hash === "#status" ? "status" : "chat";
  for (const view of ["chat", "status"]) {
    byId(view, HTMLElement).hidden = view !== current;
    byId(`${view}-link`, HTMLElement).setAttribute("aria-current", view === current ? "page" : "false");
  }
  if (current === "chat") showChat();
  drawStatus();
}

function drawStatus() {
  if (status && !statusView.hidden) patch(statusView, statusTrees(status, throughput));
}

/** @param {string} text */
function notify(text) {
  patch(byId("notice", HTMLElement), text ? [text] : []);
}

async function poll() {
  const response = await request("status", { onLoading: () => notify("Loading the model…") });
  const answer = await response.json();
  throughput.add(answer);
  status = answer;
  patch(byId("model", HTMLElement), [answer.model]);
  notify("");
  drawStatus();
}

startChat();
showView();
addEventListener("hashchange", showView);
// Polling goes on under the chat view, so that the plot has a past to show.
for (;;) {
  if (!document.hidden) await poll().catch((error) => notify(messageOf(error)));
  await sleep(POLL_MS);
}
