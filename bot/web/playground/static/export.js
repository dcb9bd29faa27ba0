// Saves a reply and its explanation as one HTML file, which has no script and loads nothing.

import { element } from "./dom.js";
import { sentences, tr } from "./language.js";
import * as tree from "./tree.js";
import { candidateTable } from "./views/candidates.js";
import {
  ending,
  endIndex,
  legend,
  sectionList,
  tokenElement,
  tokenHeading,
  withDetours,
} from "./views/tokens.js";

const STYLE_SHEETS = ["theme", "tokens", "inspector", "export"];
const POLICY = "default-src 'none'; style-src 'unsafe-inline'";

export async function exportReply(reply) {
  const url = URL.createObjectURL(new Blob([await pageOf(reply)], { type: "text/html" }));
  element("a", { href: url, download: `reply-seed-${reply.recipe.seed}.html` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** The browser's serialiser escapes the text. Only the page's own styles are written as they are. */
async function pageOf(reply) {
  const title = element("title", {}, tree.get(reply.prompt).text.slice(0, 80));
  return [
    `<!doctype html><html lang="${document.documentElement.lang}"><head><meta charset="utf-8">`,
    `<meta http-equiv="Content-Security-Policy" content="${POLICY}">`,
    '<meta name="viewport" content="width=device-width, initial-scale=1">',
    title.outerHTML,
    `<style>${await styles()}</style></head>`,
    element("body", {}, overview(reply), explanations(reply)).outerHTML,
    "</html>",
  ].join("\n");
}

async function styles() {
  const urls = STYLE_SHEETS.map((name) => new URL(`styles/${name}.css`, import.meta.url));
  const texts = await Promise.all(urls.map(async (url) => (await fetch(url)).text()));
  return texts.join("\n");
}

function overview(reply) {
  const { model, pipeline, seed, system } = reply.recipe;
  const earlier = tree.pathTo(reply).slice(0, -1);
  const isChat = earlier[0].mode === "chat";
  const facts = [
    [tr("Model"), model],
    [tr("Pipeline"), pipeline],
    [tr("Seed"), seed],
    [tr("System prompt"), isChat && system],
    ...earlier.map((node) => [tree.isReply(node) ? tr("Reply") : tr("Prompt"), node.text]),
  ].filter(([, text]) => text);
  const links = tree.tokensOf(reply).map((token) => {
    return tokenElement(token, "a", { href: `#token-${token.index + 1}` });
  });
  links[endIndex(reply, links.length)]?.classList.add("end");
  return element(
    "main",
    {},
    element("h1", {}, tr("A reply, token by token")),
    element(
      "dl",
      {},
      facts.map(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]),
    ),
    element("p.tokens", { dir: "auto" }, withDetours(links, reply.route.detours)),
    element("p.quiet", {}, sentences(ending(reply), tr("Click a token to see what decided it."))),
    legend(),
    sectionList(reply),
  );
}

/** One for each token. The style sheet shows the one that the address names, or else the first. */
function explanations(reply) {
  const tokens = tree.tokensOf(reply);
  const steps = reply.pipeline.steps.map((step) => step.name);
  const sections = tokens.map((token) => {
    const isFirst = token.index === (reply.summary?.most_contested ?? 0);
    return element(
      isFirst ? "section.first" : "section",
      { id: `token-${token.index + 1}` },
      element("h2", {}, tokenHeading(token.index, tokens.length)),
      element("p.decision", {}, token.decision),
      element("div.table-scroller", {}, candidateTable(token, steps)),
    );
  });
  return element("aside", {}, sections);
}
