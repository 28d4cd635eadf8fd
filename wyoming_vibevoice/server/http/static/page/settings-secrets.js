// Masks what was typed as the server masks what is saved, so that a draft holds no secret.

export const MASK = "***";

function masked(url) {
  const [, scheme = "", place, mark, rest] = url.match(/^([\w=+-]+:\/\/)?([^?#]*)([?#]?)(.*)/s);
  if (rest.includes("@")) return scheme + MASK;
  return scheme + place.replace(/.*@/s, `${MASK}@`) + mark + (rest && MASK);
}

export function withoutSecrets(name, value) {
  if (!value) return value;
  if (name === "stt") return masked(value);
  if (name !== "remotes") return value;
  return value.map((remote) => ({
    ...remote,
    ...(remote.url && { url: masked(remote.url) }),
    ...(remote.api_key && { api_key: MASK }),
  }));
}
