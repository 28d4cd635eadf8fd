// A bar plot whose caption says in words what it shows.

import { h, redraw, svg } from "./dom.js";

const HEIGHT = 100;

/** The latest of `values` is last. `least` is the lowest top of the scale. */
export function drawPlot(figure, { values, slots, least, format, ends, label, caption }) {
  redraw(figure, [values, caption], () => {
    const top = roundUp(Math.max(least, ...values));
    const bar = (value, n) => {
      const height = value === null ? 0 : Math.max(1.5, (HEIGHT * value) / top);
      const place = { x: slots - values.length + n + 0.12, width: 0.76, y: HEIGHT - height, height };
      return value !== null && svg("rect", place, svg("title", null, format(value)));
    };
    const rule = (y) => svg("line", { x1: 0, x2: slots, y1: y, y2: y });
    const axis = (way, marks) => h("div", { class: `axis ${way}`, "aria-hidden": "true" }, marks.map((mark) => h("span", null, mark)));
    const frame = { viewBox: `0 0 ${slots} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
    return [
      axis("up", [format(top), format(top / 2), "0"]),
      svg("svg", frame, [0, HEIGHT / 2, HEIGHT].map(rule), values.map(bar)),
      axis("along", ends),
      h("figcaption", null, caption),
    ];
  });
}

/** To a number whose half is round too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}
