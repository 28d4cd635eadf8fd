// Masks what was typed as the server masks what is saved, so that a draft holds no secret.

export const MASK = "***";

const masked = (url) => url.replace(/^([\w=+-]+:\/\/)?.*@/s, `$1${MASK}@`).replace(/\?.+/s, `?${MASK}`);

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
