// One incident: its clips with their boxes, its path, its mark and its note.

import { model, requestJson } from "./api.js";
import { createHtml, createSvg, renderIfChanged, selectElement, showToast } from "./dom.js";
import { MARKS, capitalizeText, formatClock, formatDay, formatDuration, formatLocation, getMediaUrl } from "./format.js";
import { drawOverlay } from "./overlay.js";
import { Plan } from "./plan.js";

const REFRESH_PERIOD_MS = 2000, MAX_BEARING_COUNT = 20;

const dialog = selectElement("#detail");
dialog.onclick = (event) => event.target === dialog && dialog.close();

export function createCrop(incident) {
  const placeholder = createHtml("span", { class: "crop" }, "No image");
  const onerror = (event) => event.target.replaceWith(placeholder); // deleted for the quota
  const attributes = { class: "crop", src: getMediaUrl(incident, ".crop.jpg"), alt: "", loading: "lazy", onerror };
  return incident.image_version ? createHtml("img", attributes) : placeholder;
}

function createPlayer(incident, clip) {
  const video = createHtml("video", { src: `api/media/${clip.name}.mp4`, controls: true, autoplay: true, loop: true, playsinline: true });
  const overlay = createSvg("svg"), caption = createHtml("figcaption");
  video.muted = true;
  requestJson(`media/${clip.name}.json`).then(function drawFrame(index) {
    if (!video.isConnected) return;
    const [offset, rows] = index.frames.findLast(([time]) => time <= video.currentTime + 0.001) ?? [0, []];
    drawOverlay(overlay, index.size, rows.filter(([id]) => incident.track_ids[clip.camera]?.includes(id)));
    caption.textContent = `${clip.camera} · ${formatClock(index.stamp + offset)}`;
    requestAnimationFrame(() => drawFrame(index));
  });
  return createHtml("figure", { class: "camera" }, video, overlay, caption);
}

function createStill(incident) {
  const isPending = !incident.end_time || incident.clips.some((clip) => clip.state === "recording");
  const message = isPending ? "The clip appears here when it is complete." : incident.clips.length ? "The quota has deleted the clip." : "No clip: the station sent no images.";
  const image = incident.image_version && createHtml("img", { src: getMediaUrl(incident, ".jpg"), alt: "" });
  return createHtml("figure", { class: "camera" }, image, createHtml("p", {}, message));
}

function listFacts(incident) {
  const { position } = incident, trainingCount = incident.clips.filter((clip) => clip.is_for_training).length;
  return Object.entries({
    Duration: formatDuration(incident),
    Score: incident.score.toFixed(2),
    Cameras: incident.cameras.join(", "),
    Zones: incident.zones.join(", "),
    Alarm: incident.is_alarm ? `${incident.rule}, ${incident.is_acknowledged ? "" : "not "}acknowledged` : "none",
    "Last at": formatLocation(incident),
    "Lat, lon": position?.latitude != null && `${position.latitude.toFixed(6)}, ${position.longitude.toFixed(6)}`,
    Training: incident.mark && `${trainingCount} clip${trainingCount === 1 ? "" : "s"}`,
  }).filter(([, value]) => value);
}

function renderPath(plan, { path, label }) {
  const trail = path.filter((point) => "east" in point), bearings = path.filter((point) => "azimuth" in point);
  const step = Math.ceil(bearings.length / MAX_BEARING_COUNT);
  plan.svg.parentNode.hidden = !trail.length && !bearings.length;
  plan.renderScene({
    cameras: model.state.cameras.map((camera) => ({ ...camera, health: "ok" })),
    configuration: model.configuration,
    targets: trail.length ? [{ ...trail.at(-1), label, trail }] : [],
    bearings: trail.length ? [] : bearings.filter((_, index) => index % step === 0).map((point) => ({ ...point, label })),
  });
}

export async function showIncident(id) {
  let incident = await requestJson(`incidents/${id}`), clipName = "";
  const [player, clips, summary, marks, planPanel] = ["player", "row clips", "summary", "row marks", "plan"].map((name) => createHtml("div", { class: name }));
  const plan = new Plan(planPanel);
  const saveValues = async (values) => {
    incident = await requestJson(`incidents/${id}`, "PATCH", values);
    showToast("Saved");
    renderDialog();
  };
  const selectClip = (name) => {
    clipName = name;
    renderDialog();
  };

  function renderDialog() {
    const ready = incident.clips.filter((clip) => clip.state === "ready"), facts = listFacts(incident);
    const clip = ready.find(({ name }) => name === clipName) ?? ready[0];
    clipName = clip?.name;
    renderIfChanged(player, clipName ?? [incident.image_version, incident.end_time], () => (clip ? createPlayer(incident, clip) : createStill(incident)));
    renderIfChanged(clips, [clipName, ready.length], () => [
      ready.map(({ name, camera }, index) => {
        const number = ready.slice(0, index + 1).filter((other) => other.camera === camera).length;
        return createHtml("button", { "aria-pressed": String(name === clipName), onclick: () => selectClip(name) }, number > 1 ? `${camera} ${number}` : camera);
      }),
      clip && createHtml("a", { class: "button end", href: `api/media/${clipName}.mp4`, download: true }, "Download"),
    ]);
    renderIfChanged(summary, [facts, incident.image_version], () => [
      createCrop(incident),
      createHtml("dl", {}, facts.map(([name, value]) => [createHtml("dt", {}, name), createHtml("dd", {}, value)])),
    ]);
    renderIfChanged(marks, incident.mark, () =>
      Object.entries(MARKS).map(([mark, text]) => {
        const isSet = incident.mark === mark;
        return createHtml("button", { "aria-pressed": String(isSet), onclick: () => saveValues({ mark: isSet ? "" : mark }) }, text);
      }),
    );
    renderPath(plan, incident);
  }

  const title = `${capitalizeText(incident.label)} · ${formatDay(incident.start_time)}, ${formatClock(incident.start_time)}`;
  const note = createHtml("textarea", { maxlength: 2000, rows: 2, onchange: () => saveValues({ note: note.value }) }, incident.note);
  const content = createHtml(
    "article",
    {},
    createHtml("div", { class: "title" }, createHtml("h2", {}, title), createHtml("button", { onclick: () => dialog.close() }, "Close")),
    createHtml("div", {}, player, clips, createHtml("h3", {}, "What was it?"), marks, createHtml("label", {}, "Note", note)),
    createHtml("div", {}, summary, planPanel),
  );
  dialog.append(content);
  const timer = setInterval(async () => {
    if (incident.end_time && incident.clips.every((clip) => clip.state !== "recording")) return;
    incident = await requestJson(`incidents/${id}`).catch(() => incident);
    renderDialog();
  }, REFRESH_PERIOD_MS);
  const removeContent = () => {
    clearInterval(timer);
    content.remove();
  };
  dialog.addEventListener("close", removeContent, { once: true });
  if (dialog.open) removeContent(); // a double click
  else dialog.showModal();
  renderDialog();
}
