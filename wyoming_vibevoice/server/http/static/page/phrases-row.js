// One phrase of the book, which unfolds to show its takes.
// So that rows stay under the pointer, the buttons come first, the pin always has a row, and takes keep their order.

import { call, phrases } from "./api.js";
import { button, byId, chip, fill, focusKey, h, redraw, setEnabled } from "./dom.js";
import { duration } from "./format.js";
import { announce, ask, attempt, failure, notice, showFailure, toast } from "./messages.js";
import { hearButton, playTake } from "./playback.js";

const MAKE_MS = 660_000; // a new take may wait ten minutes behind live replies
const STALE = ["conflict", "not-found"];

export class PhraseRow {
  #phrase;
  #query;
  #found = null; // the server's answer about its takes
  #behind = false; // that answer is older than the pin
  #asked = 0;
  #numbers = new Map(); // by id: a take keeps its name when another goes
  #summary = h("summary");
  #list = h("div", { class: "stack" });
  #slot = h("div", { class: "slot", role: "alert" });
  #notLoaded = null;

  constructor({ text, voice }) {
    this.#query = { text, voice };
    const actions = [
      this.#action("Make another take", () => this.#make(), { icon: "plus" }),
      this.#action("Remove phrase", () => this.#remove(), { icon: "bin", class: "danger" }),
    ];
    const body = h("div", { class: "stack" }, h("div", { class: "actions" }, actions), this.#list, this.#slot);
    const toggled = () => {
      this.#list.style.minHeight = "";
      this.element.open ? this.refresh() : fill(this.#slot);
    };
    this.element = h("details", { class: "phrase", ontoggle: toggled }, this.#summary, body);
  }

  update(phrase) {
    if (phrase.revision !== this.#phrase?.revision) {
      this.#behind = true;
      // The remarks go or change, and a page that gets shorter scrolls back.
      if (this.element.open) this.#list.style.minHeight = `${this.#list.offsetHeight}px`;
    }
    this.#phrase = phrase;
    redraw(this.#summary, phrase, ({ text, voice, pinned, outdated }) => {
      const mark = pinned && (outdated ? chip("Old pronunciation", "warning") : chip("Pinned", "success"));
      const facts = h("span", { class: "chips" }, h("span", { class: "help" }, voice), mark);
      return h("span", { class: "grow field" }, h("strong", null, h("bdi", null, text)), facts);
    });
    this.#draw();
  }

  open() {
    this.element.open = true;
    this.#summary.focus();
  }

  async refresh() {
    if (!this.element.open) return;
    const turn = ++this.#asked;
    try {
      const found = await call("GET", "api/phrases/takes", { query: this.#query });
      if (turn === this.#asked) this.#show(found);
    } catch (error) {
      if (turn !== this.#asked) return;
      this.#found = null;
      this.#draw();
      fill(this.#slot, (this.#notLoaded = failure(error)));
    }
  }

  #show(found) {
    this.#asked++;
    [this.#found, this.#behind] = [found, false];
    this.#notLoaded?.remove();
    for (const { id } of this.#takes()) if (!this.#numbers.has(id)) this.#numbers.set(id, this.#numbers.size + 1);
    this.#draw();
  }

  #takes() {
    return [...(this.#found?.takes ?? [])].sort((a, b) => a.id - b.id);
  }

  #name(id) {
    return `Take ${this.#numbers.get(id)}`;
  }

  /** The pin that replies play, if it is this phrase's own. */
  #ownPin() {
    const pin = this.#found?.pinned;
    return !this.#behind && this.#phrase.pinned && pin?.text === this.#phrase.text ? pin : null;
  }

  #draw() {
    redraw(this.#list, [this.#phrase, this.#found, this.#behind], () => [
      h("ul", { class: "rows" }, this.#pinnedRow(), this.#takes().map((take) => this.#takeRow(take))),
      this.#found && !this.#behind && this.#remarks(),
    ]);
  }

  #remarks() {
    const { pinned, outdated, spoken } = this.#phrase;
    const { takes, plays, breaks, spoken: now } = this.#found;
    const help = (words) => h("p", { class: "help" }, words);
    if (pinned && !this.#ownPin()) {
      const why = breaks ? "It was recorded without its break, or is damaged." : "The recording is damaged.";
      return notice("warning", "Replies do not play this pin", `${why} Make another take, and pin that.`);
    }
    if (outdated) {
      const change = `The pinned take says “${spoken}”, and the phrase is now read as “${now}”.`;
      return notice("warning", "The pronunciation has changed", `${change} The old one plays until you pin another take or unpin it.`);
    }
    if (plays === "pinned") return help("A reply that arrives word by word plays the pin only if all of it comes within about 3 s.");
    if (!takes.length) return help("No takes yet. Make one to hear it.");
    if (plays === "first") return help("A reply that arrives word by word may be made anew, unless a take is pinned.");
    return help(`${breaks ? "This phrase has a break" : "The cache is off"}, so only a pinned take is sure to play.`);
  }

  #pinnedRow() {
    const { pinned, seconds, seed } = this.#phrase;
    const plays = chip("This one plays", "info");
    if (pinned) {
      const unpin = this.#action("Unpin", () => this.#unpin(), { "data-key": "unpin" });
      return this.#row("Pinned take", {}, this.#ownPin() && plays, [duration(seconds), seed && `seed ${seed}`], unpin);
    }
    const other = this.#found?.pinned;
    if (other && other.text !== this.#phrase.text) return this.#row("Pinned take", {}, plays, [`From “${other.text}”, which is read alike`]);
    return h("li", null, h("div", { class: "grow" }, h("p", { class: "chips" }, "No pin"), h("p", { class: "help" }, "Pin a take to keep it.")));
  }

  #takeRow({ id, seconds, seed, heard, errors }) {
    const name = this.#name(id);
    const check = heard !== null && (errors ? `misheard as “${heard}”` : "understood by speech-to-text");
    const pin = this.#action("Pin", () => this.#pin(id), { icon: "pin", "aria-label": `Pin ${name.toLowerCase()}`, "data-key": `pin ${id}` });
    const isPinned = this.#ownPin()?.take === id;
    setEnabled(pin, !isPinned);
    const plays = !this.#behind && this.#found.plays === "first" && this.#found.takes[0].id === id;
    const mark = isPinned ? chip("Pinned", "success") : plays && chip("Plays from the cache", "info");
    return this.#row(name, { take: id }, mark, [duration(seconds), seed && `seed ${seed}`, check], pin);
  }

  #row(name, which, mark, notes, action) {
    const query = { ...this.#query, ...which, as_reply: true };
    const hear = hearButton(JSON.stringify(query), `Hear ${name.toLowerCase()}`, this.#slot, (signal) => playTake(query, signal));
    const words = h("div", { class: "grow" }, h("p", { class: "chips" }, name, mark), h("p", { class: "help" }, notes.filter(Boolean).join(" · ")));
    return h("li", null, hear, words, action);
  }

  #action(label, work, attributes) {
    return button(label, ({ currentTarget }) => attempt(currentTarget, this.#slot, work), attributes);
  }

  /** What the user saw on pressing, so take it before any question. */
  #shown() {
    return { ...this.#query, revision: this.#phrase.revision };
  }

  /** Tells whether it was done. If the page was behind, it catches up. */
  async #change(method, options, path) {
    fill(byId("book-notice"));
    try {
      await phrases.change(method, options, path);
      return true;
    } catch (error) {
      if (!STALE.includes(error.code)) throw error;
      await phrases.refresh();
      await this.refresh();
      showFailure(this.element.isConnected ? this.#slot : byId("book-notice"), error);
      return false;
    }
  }

  async #make() {
    this.#show(await call("GET", "api/phrases/takes", { query: this.#query }));
    const { takes, replaced_next: doomed } = this.#found;
    const loss = `A phrase keeps ${takes.length} takes, so ${this.#name(doomed).toLowerCase()} is deleted to make room. A pinned recording stays.`;
    if (doomed !== null && !(await ask("Make another take?", loss, "Make another"))) return;
    const answer = await call("POST", "api/phrases/takes", { body: this.#query, signal: AbortSignal.timeout(MAKE_MS) });
    this.#show(answer);
    announce(`${this.#name(answer.made)} is ready`);
  }

  #lossOfPin() {
    const copy = this.#ownPin()?.take;
    if (!copy) return "The pinned recording is the only copy, and is deleted for good.";
    return `The pinned recording is deleted. It can be pinned again as long as the cache has it, as ${this.#name(copy).toLowerCase()}.`;
  }

  async #pin(take) {
    const body = { ...this.#shown(), take };
    if (this.#phrase.pinned && !(await ask(`Replace the pin with ${this.#name(take).toLowerCase()}?`, this.#lossOfPin(), "Replace"))) return;
    if (!(await this.#change("PUT", { body }, "api/phrases/pin"))) return;
    // Only a keyboard needs to see where the focus went.
    focusKey(this.#list, "unpin", { preventScroll: !document.activeElement.matches(":focus-visible") });
    toast("Pinned. Clear Home Assistant's cache to hear it there.");
  }

  async #unpin() {
    const query = this.#shown();
    if (!(await ask("Unpin this take?", this.#lossOfPin(), "Unpin"))) return;
    if (await this.#change("DELETE", { query }, "api/phrases/pin")) this.#summary.focus();
  }

  async #remove() {
    const query = this.#shown();
    const loss = `“${query.text}” and its pinned take are deleted.`;
    if (this.#phrase.pinned && !(await ask("Remove this phrase?", loss, "Remove"))) return;
    if (!(await this.#change("DELETE", { query }))) return;
    byId("book-title").focus();
    toast("Phrase removed");
  }
}
