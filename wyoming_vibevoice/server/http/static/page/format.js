// Numbers and names, as people read them.

const LANGUAGES = new Intl.DisplayNames("en", { type: "language", languageDisplay: "standard" });

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  return `${seconds.toFixed(1)} s`;
}

export function age(seconds) {
  const units = [[86_400, "day"], [3600, "hour"], [60, "minute"]];
  const [size, name] = units.find(([each]) => seconds >= each) ?? [];
  return size ? count(Math.floor(seconds / size), name) : "less than a minute";
}

export function bytes(n) {
  return n >= 1e9 ? `${(n / 1e9).toFixed(1)} GB` : `${Number((n / 1e6).toFixed(n < 1e7 ? 1 : 0))} MB`;
}

/** A real-time factor as a speed, for which more is better. */
export const pace = (rtf) => (rtf ? `${(1 / rtf).toFixed(rtf > 0.1 ? 1 : 0)}×` : "–");

export const baseLanguage = (tag = "") => tag.split(/[-_]/)[0].toLowerCase();

export function languageName(tag) {
  try {
    return LANGUAGES.of(tag.replaceAll("_", "-"));
  } catch {
    return tag || "Unknown language"; // a remote may send anything
  }
}

/** The server's messages are clauses. */
export function sentence(clause) {
  const text = clause.trim().replace(/^\p{Ll}(?=\p{L}*\s)/u, (first) => first.toUpperCase());
  return !text || /[.!?…]$/.test(text) ? text : `${text}.`;
}

// Unicode does not take these apart into a letter and an accent.
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ", "’": "'" };

const folded = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").replace(/[ßæœøłđıς’]/g, (each) => PLAIN_LETTERS[each]);

/** For searches: whether `text` has every word of `query`, whatever the accents and letter case. */
export function matches(text, query) {
  const searched = folded(text);
  return folded(query).split(/\s+/).every((word) => searched.includes(word));
}
