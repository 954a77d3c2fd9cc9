// The connection to the console.

import { showToast } from "./dom.js";

const SILENCE_TIMEOUT_MS = 3000;
const RECONNECT_DELAY_MS = 1000;
const REQUEST_TIMEOUT_MS = 20000;

/** The latest state and configuration. Both are null until they have arrived. */
export const model = { state: null, configuration: null, lastStateTime: Date.now() };

export const isConnectionLost = () => Date.now() - model.lastStateTime > SILENCE_TIMEOUT_MS;

export async function requestJson(path, method = "GET", body = undefined) {
  const response = await fetch(`api/${path}`, {
    method,
    body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

let lastEdit = Promise.resolve();

/** Apply `edit` to a copy of the configuration and save that, after any earlier edit. */
export function editConfiguration(edit) {
  lastEdit = lastEdit.catch(() => {}).then(async () => {
    const configuration = structuredClone(model.configuration);
    edit(configuration);
    model.configuration = await requestJson("configuration", "PUT", configuration);
    showToast("Saved");
  });
  return lastEdit;
}

/** Call `onChange` with each state, and periodically without one. Reconnects indefinitely. */
export function connectToConsole(onChange) {
  let socket, connectTime, isLoadingConfiguration = false;

  async function onMessage(event) {
    Object.assign(model, { state: JSON.parse(event.data), lastStateTime: Date.now() });
    onChange();
    if (model.configuration?.revision !== model.state.configuration_revision && !isLoadingConfiguration) {
      isLoadingConfiguration = true;
      model.configuration = await requestJson("configuration").catch(() => model.configuration);
      isLoadingConfiguration = false;
    }
  }

  function openSocket() {
    socket?.close();
    socket = new WebSocket(new URL("api/live", location.href).href.replace(/^http/, "ws"));
    socket.onmessage = onMessage;
    connectTime = Date.now();
  }

  openSocket();
  setInterval(() => {
    // A link that is cut leaves the socket open, so silence counts too.
    const isStalled = isConnectionLost() && Date.now() - connectTime > SILENCE_TIMEOUT_MS;
    if (socket.readyState === WebSocket.CLOSED || isStalled) openSocket();
    if (isConnectionLost()) {
      requestJson("faults?limit=1").catch(() => {}); // shows the login form if the session has ended
      onChange();
    }
  }, RECONNECT_DELAY_MS);
}
