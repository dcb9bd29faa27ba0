// Reorders a list by dragging. Pointer events, unlike the browser's drag and drop, work by touch.

/** Let `item` be dragged by `handle`. `drop` is given the index at which it was let go. */
export function dragToReorder(handle, item, drop) {
  handle.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const items = [...item.parentElement.children];
    const from = items.indexOf(item);
    const middles = items.map((each) => each.offsetTop + each.offsetHeight / 2);
    const room = items[from + 1].offsetTop - item.offsetTop;
    // Measured against the list, so that it may be scrolled meanwhile.
    const heightOf = (event) => event.clientY - item.parentElement.getBoundingClientRect().top;
    const start = heightOf(down);
    const listening = new AbortController();
    let to = from;

    const move = (event) => {
      const shift = heightOf(event) - start;
      const edge = middles[from] + shift + (Math.sign(shift) * item.offsetHeight) / 2;
      to = middles.filter((middle, at) => at !== from && middle < edge).length;
      items.forEach((each, at) => {
        const makesWay = (at < from && at >= to) - (at > from && at <= to);
        each.style.translate = `0 ${each === item ? shift : makesWay * room}px`;
      });
    };
    const end = (event) => {
      listening.abort();
      item.classList.remove("dragged");
      for (const each of items) each.style.translate = "";
      if (event.type === "pointerup") drop(to);
    };

    handle.setPointerCapture(down.pointerId);
    item.classList.add("dragged");
    const { signal } = listening;
    handle.addEventListener("pointermove", move, { signal });
    handle.addEventListener("pointerup", end, { signal });
    handle.addEventListener("pointercancel", end, { signal });
  });
}
