// Switches between the views, and renders the current one with each state.

import { connectToConsole, model } from "./api.js";
import { selectElement, showToast } from "./dom.js";
import { renderLive } from "./live.js";
import { renderReview } from "./review.js";
import { renderSetup } from "./setup.js";
import { renderStatus } from "./status.js";

const VIEWS = new Map([["#live", renderLive], ["#review", renderReview], ["#setup", renderSetup]]);

function renderPage() {
  const current = VIEWS.has(location.hash) ? location.hash : "#live";
  for (const id of VIEWS.keys()) {
    selectElement(`${id}-view`).hidden = id !== current;
    selectElement(`nav [href="${id}"]`).setAttribute("aria-current", id === current);
  }
  renderStatus();
  if (model.state && !document.hidden) VIEWS.get(current)();
}

addEventListener("hashchange", () => {
  scrollTo(0, 0);
  renderPage();
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showToast(event.reason.message, true);
});
connectToConsole(renderPage);
