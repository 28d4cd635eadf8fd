// Asks for the token when the server does.

import { call, setToken, token } from "./api.js";
import { connection, reconnect } from "./connection.js";
import { byId, fill, onSubmit } from "./dom.js";

const POSSIBLE = /^[ -~]+$/; // anything else cannot go in a header

export function startSignIn(onSignedIn) {
  takeFromAddress();
  onSubmit(byId("token-form"), submit);
  byId("forget-token").addEventListener("click", () => setToken(null));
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
}

/** Other routes take `?token=`, so someone will try it here. It must not stay on show. */
function takeFromAddress() {
  const url = new URL(location.href);
  const given = url.searchParams.get("token");
  if (given === null) return;
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  if (POSSIBLE.test(given)) setToken(given);
}

async function submit() {
  const given = byId("token").value.trim();
  const wrong = "That is not this server's token. Check it and try again.";
  if (!POSSIBLE.test(given)) return complain(given ? wrong : "Enter the token.");
  complain(null);
  setToken(given, byId("remember").checked);
  try {
    await call("GET", "api/status");
    byId("token").value = "";
    reconnect();
  } catch (error) {
    if (error.code !== "unauthorized") return reconnect(); // the banner tells of anything else
    setToken(null);
    complain(wrong);
  }
}

function complain(text) {
  fill(byId("token-error"), text);
  byId("token").ariaInvalid = text ? "true" : null;
}
