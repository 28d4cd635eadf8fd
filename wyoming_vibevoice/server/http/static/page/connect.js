// How to connect Home Assistant, with the address that this server really has.

import { IN_INGRESS } from "./api.js";
import { status } from "./connection.js";
import { byId, h, redraw } from "./dom.js";
import { notice, toast } from "./messages.js";
import { thisDevice } from "./storage.js";

const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/;
const UNKNOWN_HOST = IN_INGRESS ? "the hostname from the add-on's Info tab," : "this server's network address as the host,";
const EVERYWHERE = ["0.0.0.0", "[::]", ""];

export function startConnectGuide() {
  byId("welcome").hidden = Boolean(thisDevice.get("welcomed"));
  byId("dismiss-welcome").addEventListener("click", () => {
    thisDevice.set("welcomed", "yes");
    byId("welcome").hidden = true;
    byId("speak-title").focus();
    toast("These steps are also under Status");
  });
  status.follow(({ wyoming, replies }) => {
    const used = replies.some(({ door }) => door === "wyoming");
    for (const place of document.querySelectorAll("[data-connect]")) redraw(place, { ...wyoming, used }, guide);
  });
}

function guide({ uri, zeroconf, hosts = [], used }) {
  if (!uri) return h("p", { class: "help" }, "The server is not listening for Home Assistant yet.");
  const [, host, port] = uri.match(/^tcp:\/\/(.*):(\d+)$/) ?? [];
  const [bold, code] = [(text) => h("b", null, text), (text) => h("code", null, text)];
  const flag = code(`--uri tcp://0.0.0.0:${port ?? 10200}`);
  const remedy = h("p", null, "To open it to your network, start the server with ", flag, ".");
  if (!port) return notice("warning", "Home Assistant cannot use a Unix socket", remedy);
  const local = LOOPBACK.test(host);
  const [name, ...others] = hostsToEnter(host, hosts);
  const guessed = name && name !== host && name !== location.hostname;
  const found = (zeroconf || IN_INGRESS) && !local ? "If this server is listed as discovered, add it. If not, add" : "Add";
  const steps = [
    ["In Home Assistant, open ", bold("Settings › Devices & services"), "."],
    [
      [found, " the ", bold("Wyoming Protocol"), " integration, with "],
      name ? ["host ", code(name)] : UNKNOWN_HOST,
      [" and port ", code(port), "."],
      others.length > 0 && [" On its other networks, the host is ", others.map((each, n) => [n > 0 && " or ", code(each)]), "."],
      guessed && " If this server runs in a container, use the address of the machine around it.",
    ],
    ["Under ", bold("Settings › Voice assistants"), ", pick it for text-to-speech, with a voice in your language."],
  ];
  return [
    h("ol", { class: "steps" }, steps.map((step) => h("li", null, step))),
    used && notice("success", "Connected", "Home Assistant, or another Wyoming client, has asked for speech."),
    !used && local && notice("warning", "Home Assistant can connect only from this machine", remedy),
  ];
}

/** Under ingress, the address bar has Home Assistant's name and not this server's. */
function hostsToEnter(host, own) {
  if (!EVERYWHERE.includes(host)) return [host];
  if (IN_INGRESS) return [];
  const direct = location.pathname === "/" && !LOOPBACK.test(location.hostname);
  return direct ? [location.hostname] : own;
}
