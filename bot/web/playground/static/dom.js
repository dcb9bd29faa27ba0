// Builds elements. A string among the children always becomes a text node, and never markup.

export const byId = (id) => document.getElementById(id);

/** An element, from a name such as "button.primary". A function among the attributes listens. */
export function element(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(key.replace(/^on/, ""), value);
    else if (key.startsWith("--")) made.style.setProperty(key, value);
    else if (key.startsWith("aria-") && value != null) made.setAttribute(key, value);
    else if (value != null && value !== false) made.setAttribute(key, value === true ? "" : value);
  }
  made.append(...present(children));
  return made;
}

export function button(label, onclick, attributes = {}) {
  return element("button", { type: "button", "data-focus": label, onclick, ...attributes }, label);
}

const ICONS = {
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  grip: "M6 4h.01M10 4h.01M6 8h.01M10 8h.01M6 12h.01M10 12h.01",
  undo: "M5.5 3L2.5 6l3 3M3 6h6.5a3.5 3.5 0 010 7H7",
  dice: "M3 3h10v10H3zM6 6h.01M10 10h.01M10 6h.01M6 10h.01",
  edit: "M3 13l.6-3 7-7L13 5.4l-7 7z",
};

export function iconButton(icon, label, onclick, attributes = {}) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg
    .appendChild(document.createElementNS(svg.namespaceURI, "path"))
    .setAttribute("d", ICONS[icon]);
  const own = { type: "button", title: label, "aria-label": label, "data-focus": label, onclick };
  return element(`button.icon.${icon}`, { ...own, ...attributes }, svg);
}

/** Buttons of which one is pressed. `options` maps each value to its label. */
export function segments(options, chosen, choose) {
  return Object.entries(options).map(([value, label]) =>
    button(label, () => choose(value), { "aria-pressed": value === chosen }),
  );
}

const filledFrom = new WeakMap();

/**
 * Give `parent` the children from `build`, unless `inputs` are the same as last time.
 * The focus goes to the new element with the same `data-focus`.
 */
export function fill(parent, inputs, build) {
  const earlier = filledFrom.get(parent);
  if (earlier?.length === inputs.length && inputs.every((input, at) => input === earlier[at]))
    return;
  filledFrom.set(parent, inputs);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.focus;
  parent.replaceChildren(...present([build()]));
  if (focused) parent.querySelector(`[data-focus="${CSS.escape(focused)}"]`)?.focus();
}

/** Make these the children. One that is in order stays, with its focus or a drag in progress. */
export function arrange(parent, children) {
  const focused = document.activeElement;
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus();
}

/** Show a value in a field, unless someone is typing in it. */
export function showValue(field, value) {
  if (field !== document.activeElement && field.value !== String(value)) field.value = value;
}

/** Tell a screen reader. */
export function announce(text) {
  byId("announcer").textContent = text;
}

function present(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "");
}
