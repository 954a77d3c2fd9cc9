// The editor of the alarm rules. Each change is saved at once.

import { editConfiguration, model } from "./api.js";
import { createHtml, renderIfChanged, selectElement } from "./dom.js";
import { CLASSES, capitalizeText } from "./format.js";

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

let shownRules = null, renderCount = 0, pendingCount = 0;

selectElement("#add-rule").onclick = () => editConfiguration(({ rules }) => rules.push({ name: `Rule ${rules.length + 1}` }));

function createRuleForm(rule, index, zoneNames) {
  const createInput = (text, name, type) =>
    createHtml("label", {}, text, createHtml("input", { name, type, value: rule[name], maxlength: 64 }));
  const createChoices = (legend, name, choices) =>
    createHtml(
      "fieldset",
      {},
      createHtml("legend", {}, legend),
      choices.map(([value, text]) =>
        createHtml("label", { class: "chip" }, createHtml("input", { type: "checkbox", name, value, checked: rule[name].includes(value) }), text),
      ),
    );
  const saveRule = async () => {
    const data = new FormData(form);
    const lists = { classes: data.getAll("classes"), zones: data.getAll("zones"), days: data.getAll("days").map(Number) };
    const edited = (shownRules[index] = { ...rule, ...Object.fromEntries(data), ...lists });
    pendingCount++;
    await editConfiguration(({ rules }) => (rules[index] = edited)).finally(() => pendingCount--);
  };
  const deleteRule = () => editConfiguration(({ rules }) => rules.splice(index, 1));
  const form = createHtml(
    "form",
    { class: "rule", onchange: saveRule, onsubmit: () => false },
    createHtml("div", { class: "row" }, createInput("Name", "name", "text"), createHtml("button", { type: "button", class: "end", onclick: deleteRule }, "Delete")),
    createChoices("Classes", "classes", [...new Set([...CLASSES, ...rule.classes])].map((name) => [name, capitalizeText(name)])),
    createChoices(zoneNames.length ? "Zones (none selected: anywhere)" : "Zones: none drawn, so anywhere", "zones", zoneNames.map((name) => [name, name])),
    createChoices("Days", "days", [...DAYS.entries()]),
    createHtml("div", { class: "row" }, createInput("From", "start", "time"), createInput("Until", "end", "time")),
  );
  return form;
}

export function renderRules() {
  const { rules, zones } = model.configuration, zoneNames = [...new Set(zones.map((zone) => zone.name))];
  selectElement("#time-zone").textContent = ` (${model.state.time_zone})`;
  if (pendingCount) return;
  // The forms are rebuilt only if they differ from what is saved, so that typing keeps its focus.
  if (JSON.stringify(rules) !== JSON.stringify(shownRules)) [shownRules, renderCount] = [structuredClone(rules), renderCount + 1];
  renderIfChanged(selectElement("#rules"), [renderCount, zoneNames], () =>
    rules.length ? rules.map((rule, index) => createRuleForm(rule, index, zoneNames)) : createHtml("p", { class: "empty" }, "There is no rule, so nothing alarms."),
  );
}
