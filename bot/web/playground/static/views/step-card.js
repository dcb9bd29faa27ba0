// One step of the pipeline: its handle, its switch and its controls.

import { announce, element, iconButton } from "../dom.js";
import * as drafts from "../drafts.js";
import { tr } from "../language.js";
import { parameterControl } from "./controls.js";
import { dragToReorder } from "./dragging.js";

const UNKNOWN = {
  summary: tr("No plugin supplies this step now. Restore the plugin, or remove the step."),
  details: [],
  controls: [],
};
const ROLES = {
  picker: tr("picker"),
  constraint: tr("constraint"),
  rewinder: tr("rewinder"),
  population: tr("population"),
};

export class StepCard {
  #key;
  #name;
  #controls;
  #switch = null;

  constructor({ key, name }) {
    [this.#key, this.#name] = [key, name];
    const described = drafts.describeStep(name) ?? UNKNOWN;
    this.#controls = described.controls.map((control) => ({
      control,
      ...parameterControl(name, control, (value) => drafts.setValue(key, control.name, value)),
    }));
    const isMain = ({ control }, at) => at === 0 || control.default == null;
    const main = this.#controls.filter(isMain);
    const more = this.#controls.filter((control) => !main.includes(control));
    const labels = {
      "aria-label": tr("More about {name}", { name }),
      "data-more": tr("More"),
      "data-less": tr("Less"),
    };
    const summary = element("summary", labels, described.summary);
    const extras = [
      described.details.map((text) => element("p", {}, text)),
      more.map((control) => control.element),
    ];
    this.element = element("li.step", { "data-step": name });
    this.element.append(
      this.#head(described),
      extras.flat().length
        ? element("details.about", {}, summary, extras)
        : element("p.about", {}, described.summary),
      ...main.map((control) => control.element),
    );
  }

  render({ values, isOn }) {
    this.element.classList.toggle("off", !isOn);
    if (this.#switch) this.#switch.checked = isOn;
    for (const { control, show } of this.#controls) show(values[control.name] ?? control.start);
  }

  #head({ is_picker, plugin, role }) {
    const [key, name] = [this.#key, this.#name];
    const title = [
      element("h3", {}, name),
      (plugin || role) && element("span.tag", {}, plugin || ROLES[role]),
    ];
    if (name === drafts.DEFAULT_PICKER) return element("div.step-head", {}, title);
    this.#switch = element("input.switch", {
      type: "checkbox",
      role: "switch",
      "aria-label": tr("Use {name}", { name }),
      onchange: (event) => drafts.switchStep(key, event.target.checked),
    });
    const remove = iconButton("close", tr("Remove {name}", { name }), () => drafts.removeStep(key));
    return element("div.step-head", {}, !is_picker && this.#handle(), title, remove, this.#switch);
  }

  #handle() {
    const handle = iconButton(
      "grip",
      tr("Move {name}: drag, or press the up and down keys", { name: this.#name }),
      null,
      {
        onkeydown: (event) => {
          const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
          if (!move) return;
          event.preventDefault();
          this.#moveTo(this.#index() + move);
        },
      },
    );
    dragToReorder(handle, this.element, (index) => this.#moveTo(index));
    return handle;
  }

  #index() {
    return drafts.activeDraft().steps.findIndex((step) => step.key === this.#key);
  }

  /** As near to the index as it may go: the pickers stay last. */
  #moveTo(wanted) {
    const movable = drafts
      .activeDraft()
      .steps.filter(({ name }) => !drafts.describeStep(name)?.is_picker);
    const index = Math.max(0, Math.min(movable.length - 1, wanted));
    if (index === this.#index()) return;
    drafts.moveStep(this.#key, index);
    announce(tr("{name} is now step {number}.", { name: this.#name, number: index + 1 }));
  }
}
