// One phrase of the book, which unfolds to show its takes.

import { call, phrases } from "./api.js";
import { button, byId, chip, fill, focusKey, h, redraw } from "./dom.js";
import { duration } from "./format.js";
import { announce, ask, attempt, failure, toast } from "./messages.js";
import { hearButton, playTake } from "./playback.js";

const MAKE_MS = 660_000; // a new take may wait ten minutes behind live replies

export class PhraseRow {
  #phrase;
  #query;
  #takes = null;
  #numbers = new Map(); // by id: a take keeps its name when the order changes
  #summary = h("summary");
  #list = h("div");
  #slot = h("div", { class: "slot", role: "alert" });

  constructor({ text, voice }) {
    this.#query = { text, voice };
    const actions = [
      this.#action("Make another take", () => this.#make(), { icon: "plus" }),
      this.#action("Remove phrase", () => this.#remove(), { icon: "bin", class: "danger" }),
    ];
    const body = h("div", { class: "stack" }, this.#list, this.#slot, h("div", { class: "actions" }, actions));
    this.element = h("details", { class: "phrase", ontoggle: () => this.refresh() }, this.#summary, body);
  }

  update(phrase) {
    this.#phrase = phrase;
    redraw(this.#summary, phrase, ({ text, voice, pinned }) => [
      h("span", { class: "grow field" }, h("strong", null, h("bdi", null, text)), h("span", { class: "help" }, voice)),
      pinned && chip("Pinned", "success"),
    ]);
    this.#draw();
  }

  open() {
    this.element.open = true;
    this.#summary.focus();
  }

  async refresh() {
    if (!this.element.open) return;
    try {
      this.#show(await call("GET", "api/phrases/takes", { query: this.#query }));
    } catch (error) {
      fill(this.#slot, failure(error));
    }
  }

  #show({ takes }) {
    this.#takes = takes;
    for (const { id } of takes) if (!this.#numbers.has(id)) this.#numbers.set(id, this.#numbers.size + 1);
    this.#draw();
  }

  #draw() {
    const { pinned } = this.#phrase;
    redraw(this.#list, [this.#phrase, this.#takes], () => {
      const takes = (this.#takes ?? []).map((take, place) => this.#takeRow(take, !pinned && place === 0));
      if (pinned || takes.length) return h("ul", { class: "rows" }, pinned && this.#pinnedRow(), takes);
      return h("p", { class: "help" }, this.#takes && "No takes yet. Make one to hear it.");
    });
  }

  #pinnedRow() {
    const { seconds, seed } = this.#phrase;
    const unpin = this.#action("Unpin", () => this.#unpin(), { "data-key": "unpin" });
    return this.#row("Pinned take", {}, true, [duration(seconds), seed && `seed ${seed}`], unpin);
  }

  #takeRow({ id, seconds, seed, heard, errors }, plays) {
    const name = `Take ${this.#numbers.get(id)}`;
    const check = heard !== null && (errors ? `misheard as “${heard}”` : "understood by speech-to-text");
    const pin = this.#action("Pin", () => this.#pin(id), { icon: "pin", "aria-label": `Pin ${name.toLowerCase()}`, "data-key": `pin ${id}` });
    return this.#row(name, { take: id }, plays, [duration(seconds), seed && `seed ${seed}`, check], pin);
  }

  #row(name, which, plays, notes, action) {
    const query = { ...this.#query, ...which };
    const hear = hearButton(JSON.stringify(query), `Hear ${name.toLowerCase()}`, this.#slot, (signal) => playTake(query, signal));
    const title = h("p", { class: "chips" }, name, plays && chip("This one plays", "info"));
    const words = h("div", { class: "grow" }, title, h("p", { class: "help" }, notes.filter(Boolean).join(" · ")));
    return h("li", null, hear, words, action);
  }

  #action(label, work, attributes) {
    return button(label, ({ currentTarget }) => attempt(currentTarget, this.#slot, work), attributes);
  }

  async #make() {
    const answer = await call("POST", "api/phrases/takes", { body: this.#query, signal: AbortSignal.timeout(MAKE_MS) });
    this.#show(answer);
    announce(`Take ${this.#numbers.get(answer.made)} is ready`);
  }

  async #pin(take) {
    await phrases.change("PUT", { body: { ...this.#query, take } }, "api/phrases/pin");
    focusKey(this.#list, "unpin");
    toast("Pinned. Clear Home Assistant's cache to hear it there.");
  }

  async #unpin() {
    const loss = "The pinned recording is deleted. Unless the cache still has that take, it cannot be pinned again.";
    if (!(await ask("Unpin this take?", loss, "Unpin"))) return;
    await phrases.change("DELETE", { query: this.#query }, "api/phrases/pin");
    this.#summary.focus();
  }

  async #remove() {
    const loss = `“${this.#query.text}” and its pinned take are deleted.`;
    if (this.#phrase.pinned && !(await ask("Remove this phrase?", loss, "Remove"))) return;
    await phrases.change("DELETE", { query: this.#query });
    byId("book-title").focus();
    toast("Phrase removed");
  }
}
