// What the browser remembers. It may refuse to, and the page works all the same.

// Under ingress, Home Assistant and every other add-on have the same origin.
const keyOf = (name) => `vibevoice:${location.pathname}:${name}`;

const shelf = (kind) => ({
  get(name) {
    try {
      return window[kind].getItem(keyOf(name));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      if (value === null) window[kind].removeItem(keyOf(name));
      else window[kind].setItem(keyOf(name), value);
    } catch {
      // Then it lasts as long as the page.
    }
  },
});

export const thisTab = shelf("sessionStorage");
export const thisDevice = shelf("localStorage");
