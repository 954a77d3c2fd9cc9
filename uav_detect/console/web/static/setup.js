// The set-up view: masks and zones on a camera or the map, and the site image.

import { editConfiguration, model, requestJson } from "./api.js";
import { CameraView } from "./camera.js";
import { createHtml, renderIfChanged, selectElement, setOptions } from "./dom.js";
import { listShapes } from "./overlay.js";
import { Plan } from "./plan.js";
import { renderRules } from "./rules.js";

const EDGE_SNAP_FRACTION = 0.02;
const DEFAULT_PLACEMENT = { east: 0, north: 0, width: 300, rotation: 0 };

const surface = selectElement("#surface"), draftForm = selectElement("#draft"), imageForm = selectElement("#site-image");
const planPanel = createHtml("div", { class: "plan" });
const plan = new Plan(planPanel, (point) => addVertex(point.map((value) => Math.round(value * 10) / 10)));
let cameraView = null, draft = null;

function addVertex(point) {
  draft?.points.push(point);
  renderSetup();
}

function setDraft(key) {
  draft = key && { key, kind: "draft", points: [] };
  draftForm.reset();
  renderSetup();
}

function createCameraView(name) {
  const view = new CameraView(name);
  const snapToEdge = (value) => (value < EDGE_SNAP_FRACTION ? 0 : value > 1 - EDGE_SNAP_FRACTION ? 1 : Number(value.toFixed(4)));
  view.element.onclick = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(view.overlay.getScreenCTM().inverse());
    if (view.size) addVertex([x / view.size[0], y / view.size[1]].map(snapToEdge));
  };
  return view;
}

function deleteShape({ key, index }) {
  return editConfiguration((configuration) => configuration[key].splice(index, 1));
}

surface.onchange = selectElement("#cancel").onclick = () => setDraft(null);
selectElement("#add-mask").onclick = () => setDraft("masks");
selectElement("#add-zone").onclick = () => setDraft("zones");
selectElement("#undo").onclick = () => {
  draft.points.pop();
  renderSetup();
};
draftForm.onsubmit = async (event) => {
  event.preventDefault();
  const { key, points } = draft, [width, height] = cameraView?.size ?? [];
  const values = key === "zones" ? { name: draftForm.elements.name.value.trim() } : { width, height };
  await editConfiguration((configuration) => configuration[key].push({ ...values, camera: surface.value, points }));
  setDraft(null);
};
imageForm.onchange = async ({ target }) => {
  if (target.files?.length) await requestJson("site-image", "PUT", target.files[0]).finally(() => (target.value = ""));
  const change = target.type === "number" ? { [target.name]: target.valueAsNumber } : {};
  await editConfiguration((configuration) => {
    configuration.site_image = { ...DEFAULT_PLACEMENT, ...configuration.site_image, ...change };
  });
};
imageForm.elements.discard.onclick = () => editConfiguration((configuration) => (configuration.site_image = null));

function renderImageForm(placement) {
  imageForm.hidden = Boolean(surface.value);
  imageForm.elements.discard.hidden = !placement;
  for (const name of Object.keys(DEFAULT_PLACEMENT)) {
    const input = imageForm.elements[name];
    input.parentNode.hidden = !placement;
    if (placement && input !== document.activeElement) input.value = placement[name];
  }
}

export function renderSetup() {
  const { state: { cameras }, configuration } = model;
  if (!configuration) return;
  setOptions(surface, [...cameras.map(({ name }) => [name, `Camera ${name}`]), ["", "The map"]]);
  const name = surface.value, shapes = listShapes(configuration, name);
  renderIfChanged(selectElement("#canvas"), name, () => (name ? (cameraView = createCameraView(name)).element : planPanel));
  if (name) cameraView.renderCamera(cameras.find((camera) => camera.name === name), draft ? [...shapes, draft] : shapes);
  else plan.renderScene({ cameras, configuration, draft });

  selectElement("#canvas").classList.toggle("drawing", Boolean(draft));
  selectElement("#add-mask").disabled = Boolean(draft) || !name;
  selectElement("#add-zone").disabled = Boolean(draft);
  selectElement("#finish").disabled = !(draft?.points.length >= 3);
  selectElement("#hint").textContent = draft
    ? "Click or tap each corner, at least three, then save."
    : "Nothing is detected in a mask. A zone limits a rule to an area.";
  draftForm.hidden = !draft;
  draftForm.elements.name.disabled = draftForm.elements.name.parentNode.hidden = draft?.key !== "zones";
  renderIfChanged(selectElement("#shapes"), shapes, () =>
    shapes.map((shape, index) => {
      const text = shape.kind === "mask" ? `Mask ${index + 1}` : `Zone ${shape.name}`;
      const button = createHtml("button", { "aria-label": `Delete ${text}`, onclick: () => deleteShape(shape) }, "Delete");
      return createHtml("div", { class: `shape-row ${shape.kind}` }, createHtml("span", {}, text), button);
    }),
  );
  renderImageForm(configuration.site_image);
  renderRules();
}
