// A token's table: each candidate's probability under the model, and then after each step.

import { element } from "../dom.js";
import { tr } from "../language.js";

const MARKS = {
  drawn: tr("drawn"),
  chosen: tr("your choice"),
  kept: tr("kept"),
  taken: tr("in the reply"),
};

const FULL_BARS = [0.1, 0.25, 0.5, 1];

/**
 * With `choose`, each candidate is a button that is given its token's id. The bars keep the scale
 * of the token as it was `written` while they fit it, so that a slider can be seen to shrink them.
 */
export function candidateTable(token, steps, { choose, written = token } = {}) {
  const stages = [tr("model"), ...steps];
  const longest = Math.max(...[...token.rows, ...written.rows].flatMap((row) => row.shares));
  const fullBar = FULL_BARS.find((share) => share >= longest);
  const key = element(
    "small",
    {},
    tr("␣ is a space. A full bar is {percent}%", { percent: fullBar * 100 }),
  );
  const headings = stages.map((name, stage) => {
    const count = token.survivors[stage].toLocaleString("en");
    const left = element(
      "small",
      {},
      stage ? tr("{count} left", { count }) : tr("all {count}", { count }),
    );
    // A long name may break after an underscore.
    const parts = name.split(/(?<=_)/).map((part) => [part, element("wbr")]);
    return element("th", { scope: "col" }, parts, left);
  });
  return element(
    "table.candidates",
    { "--stages": stages.length, "--full-bar": fullBar },
    element(
      "thead",
      {},
      element("tr", {}, element("th", { scope: "col" }, tr("Candidate"), key), headings),
    ),
    element(
      "tbody",
      {},
      token.rows.map((row) => candidateRow(row, stages, choose)),
    ),
  );
}

function candidateRow(row, stages, choose) {
  const label = [element("bdi", {}, row.label), row.mark && element("em", {}, MARKS[row.mark])];
  const own = {
    type: "button",
    title: tr("Go on from token id {id}", { id: row.id }),
    "data-focus": row.id,
  };
  const name = choose ? element("button", own, label) : element("span", {}, label);
  const isRemoved = row.figures.length < stages.length;
  return element(
    `tr${isRemoved ? ".removed" : ""}`,
    { "data-mark": row.mark || null, onclick: choose && (() => choose(row.id)) },
    element("th", { scope: "row" }, name),
    stages.map((_, stage) => cell(row, stage)),
  );
}

function cell(row, stage) {
  if (stage < row.figures.length) {
    return element("td.bar", { "--share": row.shares[stage] }, row.figures[stage]);
  }
  return stage === row.figures.length ? element("td.cut", {}, tr("removed")) : element("td");
}
