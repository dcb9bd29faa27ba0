// The dialog that lists every step, built in or from a plugin.

import { element } from "../dom.js";
import { addStep } from "../drafts.js";
import { tr } from "../language.js";
import { state } from "../state.js";
import { openDialog } from "./dialog.js";

// In the order in which they are shown. A step goes into the first that fits.
const GROUPS = {
  [tr("From your plugins")]: (step) => step.plugin,
  [tr("Reshape or trim the probabilities")]: (step) => !step.role,
  [tr("Choose the token")]: (step) => step.role === "picker",
  [tr("Beyond one token")]: () => true,
};

export function openStepChooser() {
  const list = element("div.step-list");
  const search = element("input", {
    type: "search",
    placeholder: tr("Search"),
    "aria-label": tr("Search the steps"),
    autofocus: true,
    oninput: showMatches,
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      // Or the key would go on to the button that opened the dialog.
      event.preventDefault();
      const [wanted, entries] = [search.value.trim(), [...list.querySelectorAll("button")]];
      (entries.find((entry) => entry.value.startsWith(wanted)) ?? entries[0])?.click();
    },
  });
  const dialog = openDialog(tr("Add a step"), search, list);
  showMatches();

  function showMatches() {
    const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[-_]/g, " ").trim();
    const fits = (step) => plain(`${step.name} ${step.summary}`).includes(plain(search.value));
    const titles = Object.keys(GROUPS);
    const groups = Map.groupBy(state.setup.steps.filter(fits), (step) => {
      return titles.find((title) => GROUPS[title](step));
    });
    const parts = titles
      .filter((title) => groups.has(title))
      .flatMap((title) => [element("h3", {}, title), ...groups.get(title).map(entry)]);
    list.replaceChildren(
      ...(parts.length ? parts : [element("p.quiet", {}, tr("No step fits. Try another word."))]),
    );
  }

  function entry({ name, summary }) {
    const onclick = () => {
      dialog.close();
      addStep(name);
    };
    const parts = [element("code", {}, name), element("span", {}, summary)];
    return element("button", { type: "button", value: name, onclick }, parts);
  }
}
