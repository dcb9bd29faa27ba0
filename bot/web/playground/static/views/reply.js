// One reply: its shaded tokens, how it ended, and what can be done with it.

import { button, element, fill } from "../dom.js";
import * as drafts from "../drafts.js";
import { exportReply } from "../export.js";
import { tr, trNodes } from "../language.js";
import { focusedReply, select } from "../navigation.js";
import { changeTo, differs, isPreviewed } from "../preview.js";
import { branch, obstacle, rewrite, rewriteWithNewSeed } from "../replies.js";
import { changeSettings, state, update } from "../state.js";
import * as tree from "../tree.js";
import { focusCandidates } from "./inspector.js";
import { endIndex, ending, sectionList, tokenElement, withDetours } from "./tokens.js";

const ADVICE = {
  context_length_exceeded: tr("Shorten the prompt, or press New to begin afresh."),
  step_failed: tr("Change that step or switch it off, and try again."),
  step_switched_off: tr("Switch that step off or mend its plugin, and try again."),
  disconnected: tr("Try again when the server is back."),
};

export class ReplyView {
  #reply;
  #text;
  #change = element("div.change", { role: "status" });
  #foot = element("div.reply-foot");
  #sections = element("div");
  // The tokens' elements so far, and the one that has each mark.
  #elements = [];
  #marked = {};

  constructor(reply) {
    this.#reply = reply;
    this.#text = element("div.tokens", {
      id: `tokens-${reply.id}`,
      role: "listbox",
      tabindex: 0,
      dir: "auto",
      "aria-orientation": "horizontal",
      "aria-label": tr(
        "The reply's tokens. Arrow keys choose one, and Enter goes to its candidates.",
      ),
      onclick: (event) => this.#click(event),
      onkeydown: (event) => this.#press(event),
    });
    this.element = element(
      "article.reply",
      {},
      this.#text,
      this.#change,
      this.#foot,
      this.#sections,
    );
  }

  /** `side` is given for the last reply of the conversation. `partsAt` is for a comparison. */
  render(side, partsAt) {
    const reply = this.#reply;
    this.element.dataset.status = reply.status;
    this.#renderTokens();
    const change = changeTo(reply);
    this.#mark("selected", state.selection?.reply === reply.id ? state.selection.index : null);
    this.#mark("changes", change?.token?.index);
    this.#mark("parts", partsAt);
    this.#mark("end", endIndex(reply, this.#elements.length));
    fill(this.#change, [change], () => change && this.#changeNote(change));
    const isOpen = Boolean(side) || reply === focusedReply();
    const ownSide = side ?? state.side;
    const offersOwn = isOpen && differs(reply, state.drafts[ownSide]);
    const inputs = [
      reply.status,
      reply.waiting,
      isOpen,
      ownSide,
      offersOwn,
      obstacle(),
      this.#isEmpty,
    ];
    fill(this.#foot, inputs, () => isOpen && this.#footer(ownSide, offersOwn));
    fill(this.#sections, [reply.summary, isOpen], () => isOpen && sectionList(reply));
  }

  get #isEmpty() {
    return !this.#elements.length;
  }

  #renderTokens() {
    const reply = this.#reply;
    const [tokens, { detours }] = [tree.tokensOf(reply), reply.route];
    const added = tokens.slice(this.#elements.length).map((token) => {
      const own = { id: `${reply.id}-${token.index}`, role: "option", "data-index": token.index };
      return tokenElement(token, "span", own);
    });
    this.#elements = this.#elements.concat(added);
    const prompt = tree.get(reply.prompt);
    // New tokens are only appended, unless there is struck-out text to put in among them.
    fill(this.#text, [detours, detours.length && tokens.length], () => [
      prompt.mode === "raw" && element("span.given", {}, prompt.text),
      withDetours(this.#elements, reply.status === "failed" && this.#isEmpty ? [] : detours),
    ]);
    for (const token of added) if (!token.parentNode) this.#text.append(token);
  }

  #mark(name, index) {
    const [old, token] = [this.#marked[name], this.#elements[index]];
    if (old === token) return;
    old?.classList.remove(name);
    token?.classList.add(name);
    this.#marked[name] = token;
    if (name !== "selected") return;
    old?.removeAttribute("aria-selected");
    token?.setAttribute("aria-selected", "true");
    if (token) this.#text.setAttribute("aria-activedescendant", token.id);
    else this.#text.removeAttribute("aria-activedescendant");
    this.#text.setAttribute("aria-describedby", token ? "decision" : "");
    // In the next frame, when the inspector has taken its room.
    requestAnimationFrame(() => token?.scrollIntoView({ block: "nearest" }));
  }

  #changeNote({ token, is_certain, error }) {
    const reply = this.#reply;
    const writeAgain = button(tr("Write it again"), () => rewrite(reply), { class: "primary" });
    if (error) return [element("span", {}, error), writeAgain];
    if (!token) return element("span", {}, tr("Your changes leave every token as it is."));
    const { index, rows } = token;
    const name = tr("token {number}", { number: index + 1 });
    const values = {
      token: button(name, () => select(reply, index), { class: "link" }),
      drawn: element("bdi.label", {}, rows.find((row) => row.mark === "drawn")?.label),
      written: element("bdi.label", {}, token.label),
    };
    const sentence = is_certain
      ? trNodes("With your changes, {token} would be {drawn} in place of {written}.", values)
      : trNodes("With your changes, {token} may be {drawn} in place of {written}.", values);
    return [element("span", {}, sentence), writeAgain];
  }

  #footer(side, offersOwn) {
    const reply = this.#reply;
    if (reply.status === "writing") {
      const idle = this.#isEmpty ? tr("Reading the prompt…") : tr("Writing…");
      return element("span.quiet", {}, reply.waiting || idle);
    }
    const needsDraft = { disabled: Boolean(obstacle()), title: obstacle() || null };
    if (reply.status === "failed") {
      const { message, code } = reply.error;
      return [
        element("p.problem", { role: "alert" }, [message, ADVICE[code]].filter(Boolean).join("\n")),
        button(tr("Try again"), () => rewrite(reply, side), needsDraft),
      ];
    }
    const seed = tr("Seed {seed}", { seed: reply.recipe.seed });
    const figures = [seed, ...(reply.summary?.figures ?? []), ending(reply)].filter(Boolean);
    const canGoOn = !this.#isEmpty && !["eos", "stop"].includes(reply.summary?.finish);
    const goOn = () => branch(reply, this.#elements.length, {}, isPreviewed(reply), side);
    return [
      element("span.quiet", {}, figures.join(" · ")),
      element(
        "div.actions",
        {},
        canGoOn && button(tr("Go on"), goOn),
        button(tr("Again"), () => rewrite(reply, side), {
          title: tr("With the pipeline and settings as they are now"),
          ...(obstacle() && needsDraft),
        }),
        button(tr("New seed"), () => rewriteWithNewSeed(reply, side), needsDraft),
        offersOwn &&
          button(tr("Restore its steps"), () => this.#restore(side), {
            title: reply.recipe.pipeline,
          }),
        !this.#isEmpty &&
          button(tr("Export"), () => exportReply(reply), { title: tr("As one HTML file") }),
      ),
    ];
  }

  #restore(side) {
    changeSettings({ seed: this.#reply.recipe.seed });
    drafts.setText(this.#reply.recipe.pipeline, { side });
  }

  #click(event) {
    const { index } = event.target.dataset;
    if (index && getSelection().isCollapsed) select(this.#reply, Number(index));
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || this.#isEmpty) return;
    const last = this.#elements.length - 1;
    const index = state.selection?.reply === this.#reply.id ? state.selection.index : -1;
    const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: last };
    if (event.key in moves) select(this.#reply, Math.max(0, Math.min(last, moves[event.key])));
    else if (event.key === "Enter" && index < 0) select(this.#reply, 0);
    else if (event.key === "Enter") focusCandidates();
    else if (event.key === "Escape") update({ selection: null });
    else return;
    event.preventDefault();
  }
}
