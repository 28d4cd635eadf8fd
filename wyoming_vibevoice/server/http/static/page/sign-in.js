// Asks for the token when the server does.

import { call, setToken, token } from "./api.js";
import { connection, reconnect } from "./connection.js";
import { byId, fill, onSubmit } from "./dom.js";
import { toast } from "./messages.js";

const POSSIBLE = /^[ -~]+$/; // anything else cannot go in a header

/** Resolves once it is known which token to connect with. */
export function startSignIn(onSignedIn) {
  byId("token").addEventListener("input", () => complain(null));
  onSubmit(byId("token-form"), submit);
  byId("forget-token").addEventListener("click", () => setToken(null, false));
  token.follow((value) => {
    byId("forget-token").hidden = !value;
    reconnect();
  });
  connection.follow((state) => {
    if (state !== "online" && state !== "unauthorized") return;
    const [wasAsking, asking] = [!byId("sign-in").hidden, state === "unauthorized"];
    byId("sign-in").hidden = !asking;
    byId("views").hidden = byId("nav").hidden = asking;
    if (asking) {
      complain(token.value && "The token has changed. Enter the new one.");
      byId("token").focus();
    } else if (wasAsking) onSignedIn();
  });
  return takeFromAddress();
}

/** Other routes take `?token=`, so someone will try it here. It must not stay on show. */
async function takeFromAddress() {
  const url = new URL(location.href);
  const given = url.searchParams.get("token");
  if (given === null) return;
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  if (await isRefused(given)) toast("The token in the address is not this server's, so it was not used");
  else setToken(given);
}

async function submit() {
  const given = byId("token").value.trim();
  if (!given) return complain("Enter the token.");
  complain(null);
  if (await isRefused(given)) return complain("That is not this server's token. Check it and try again.");
  setToken(given, byId("remember").checked);
  byId("token").value = "";
  reconnect();
}

/** Asked before a token is kept, so that a wrong one replaces nothing. The banner tells of other failures. */
async function isRefused(bearer) {
  if (!POSSIBLE.test(bearer)) return true;
  return call("GET", "api/status", { bearer }).then(() => false, ({ code }) => code === "unauthorized");
}

function complain(text) {
  fill(byId("token-error"), text);
  byId("token").ariaInvalid = text ? "true" : null;
}
