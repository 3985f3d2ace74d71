// Switches between the views, and polls the server's status.

import { messageOf, request, sleep } from "./api.js";
import { showChat, startChat } from "./chat.js";
import { byId, patch } from "./dom.js";
import { chosenModel, refreshModels, startModels } from "./models.js";
import { Throughput } from "./plot.js";
import { statusTrees } from "./status.js";

const POLL_MS = 1000;

const statusView = byId("status", HTMLElement);
let throughput = new Throughput();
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

function forgetStatus() {
  status = null;
  throughput = new Throughput();
  patch(statusView, []);
}

async function poll() {
  const onLoading = () => notify("Loading the model…");
  const absence = await refreshModels(onLoading);
  if (absence) {
    forgetStatus();
    return notify(absence);
  }
  const model = chosenModel();
  const response = await request(model ? `status?${new URLSearchParams({ model })}` : "status", { onLoading });
  const answer = await response.json();
  if (model !== chosenModel()) return;
  throughput.add(answer);
  status = answer;
  patch(byId("model", HTMLElement), model ? [] : [answer.model]);
  notify("");
  drawStatus();
}

startChat();
startModels(forgetStatus);
showView();
addEventListener("hashchange", showView);
// Polling goes on under the chat view, so that the plot has a history to show.
for (;;) {
  if (!document.hidden) await poll().catch((error) => notify(messageOf(error)));
  await sleep(POLL_MS);
}
