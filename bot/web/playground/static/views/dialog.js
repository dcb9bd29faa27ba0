// A modal dialog. The browser keeps the focus inside it, and closes it on Escape.

import { element, iconButton } from "../dom.js";
import { tr } from "../language.js";

export function openDialog(title, ...content) {
  const close = iconButton("close", tr("Close"), () => dialog.close());
  const dialog = element(
    "dialog",
    { "aria-label": title, closedby: "any", onclose: () => dialog.remove() },
    element("div.panel-head", {}, element("h2", {}, title), close),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
