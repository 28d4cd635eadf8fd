// Marks the word that is being spoken. A text box cannot do that itself, so a copy lies over it.

import { fill, h } from "./dom.js";

const COPIED = ["font", "padding", "direction", "letterSpacing", "tabSize"];

export class Highlight {
  #box;
  #copy = h("div", { class: "highlight", "aria-hidden": "true", hidden: true });
  #reply = null;
  #place = null; // gives the word's start and end in the box, which may be edited meanwhile

  constructor(box) {
    this.#box = box;
    box.after(this.#copy);
    for (const type of ["input", "scroll"]) box.addEventListener(type, () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(box);
  }

  follow(reply) {
    const sentences = [];
    const show = (place) => {
      if (reply !== this.#reply) return;
      this.#place = place;
      this.#draw();
      this.#reveal();
    };
    this.#reply = reply;
    show(null);
    reply.addEventListener("sentence", ({ detail }) => (sentences[detail.index] = detail.written));
    reply.addEventListener("word", ({ detail: word }) =>
      show(() => placeOf(word, reply.text, sentences[word.sentence], this.#box.value)),
    );
    reply.finished.catch(() => {}).then(() => show(null));
  }

  #draw() {
    const [box, copy, place] = [this.#box, this.#copy, this.#place?.()];
    copy.hidden = !place;
    if (!place) return fill(copy);
    const [{ value }, [start, end], style] = [box, place, getComputedStyle(box)];
    for (const name of COPIED) copy.style[name] = style[name];
    const frame = { left: box.offsetLeft + box.clientLeft, top: box.offsetTop, width: box.clientWidth, height: box.clientHeight };
    for (const [name, pixels] of Object.entries(frame)) copy.style[name] = `${pixels}px`;
    fill(copy, value.slice(0, start), h("mark", null, value.slice(start, end)), `${value.slice(end)}\n`);
    copy.scrollTop = box.scrollTop;
  }

  /** Not while the box has the focus: someone may be typing in it. */
  #reveal() {
    const [box, mark] = [this.#box, this.#copy.querySelector("mark")];
    if (!mark || document.activeElement === box) return;
    const below = mark.offsetTop + mark.offsetHeight - box.clientHeight;
    if (box.scrollTop < below || box.scrollTop > mark.offsetTop) box.scrollTop = mark.offsetTop - 8;
  }
}

/** A reply holds the whole box, or single sentences of it that were spoken as they were typed. */
function placeOf({ start, end }, written, sentence, shown) {
  if (shown.startsWith(written.slice(0, end))) return [start, end];
  const [there, here] = sentence ? [written.lastIndexOf(sentence, start), shown.lastIndexOf(sentence)] : [-1, -1];
  return there < 0 || here < 0 ? null : [start - there + here, end - there + here];
}
