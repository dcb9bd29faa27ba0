// Starts the page, and draws it again after each update.

import { takeKeyFromAddress } from "./api.js";
import { check, stayConnected } from "./connection.js";
import { forgetMissing } from "./navigation.js";
import { follow } from "./preview.js";
import { state, subscribe } from "./state.js";
import { restoreWorkspace, saveWorkspace } from "./storage.js";
import * as tree from "./tree.js";
import { renderBranches } from "./views/branches.js";
import { renderComposer } from "./views/composer.js";
import { renderConversation } from "./views/conversation.js";
import { isOpen, renderGate, renderHeader, renderNotices } from "./views/frame.js";
import { renderInspector } from "./views/inspector.js";
import { renderPipeline } from "./views/pipeline.js";
import { renderSettings } from "./views/settings.js";

const VIEWS = [
  renderHeader,
  renderNotices,
  renderBranches,
  renderInspector,
  renderComposer,
  renderConversation,
  renderPipeline,
  renderSettings,
];

let isFrameRequested = false;

function render() {
  isFrameRequested = false;
  renderGate();
  if (!isOpen()) return;
  for (const view of VIEWS) view();
  saveWorkspace();
}

takeKeyFromAddress();
addEventListener("hashchange", () => {
  takeKeyFromAddress();
  check();
});
addEventListener("pagehide", () => state.settings && saveWorkspace());
await tree.load();
restoreWorkspace();
forgetMissing();
subscribe(follow);
subscribe(() => {
  if (!isFrameRequested) requestAnimationFrame(render);
  isFrameRequested = true;
});
stayConnected();
