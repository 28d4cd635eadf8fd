// A value that others follow.

export class Signal {
  #followers = [];

  constructor(value = null) {
    this.value = value;
  }

  /** An equal value is no news. */
  set(value) {
    if (JSON.stringify(value) === JSON.stringify(this.value)) return;
    this.value = value;
    for (const follow of this.#followers) follow(value);
  }

  /** Calls back at once if there is a value. */
  follow(callback) {
    this.#followers.push(callback);
    if (this.value !== null) callback(this.value);
  }
}
