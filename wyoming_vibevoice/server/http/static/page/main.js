// Starts each section, and shows the one that the address names.

import { startBanners } from "./banners.js";
import { startCatalogue } from "./catalogue.js";
import { startConnectGuide } from "./connect.js";
import { connection, stayConnected } from "./connection.js";
import { byId, icon, loadIcons, pressOnce } from "./dom.js";
import { keepDrafts } from "./drafts.js";
import { forgetFailures } from "./messages.js";
import { startPhrases } from "./phrases.js";
import { startPronunciations } from "./pronunciations.js";
import { startSelfCheck } from "./self-check.js";
import { startSettings } from "./settings.js";
import { startSignIn } from "./sign-in.js";
import { startSpeak } from "./speak.js";
import { startStatus } from "./status.js";
import { followTheme } from "./theme.js";

followTheme();
loadIcons();
pressOnce();
for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));

// Each has `refresh()`. They are hidden and never rebuilt, so edits stay.
const views = new Map([
  ["speak", startSpeak()],
  ["pronunciations", startPronunciations()],
  ["phrases", startPhrases()],
  ["settings", startSettings()],
  ["status", startStatus()],
]);
startCatalogue();
const current = () => (views.has(location.hash.slice(1)) ? location.hash.slice(1) : "speak");

function refresh() {
  if (connection.value === "online" && !document.hidden) views.get(current()).refresh();
}

function showView() {
  for (const section of byId("views").children) section.hidden = section.dataset.view !== current();
  for (const link of byId("nav").children) {
    link.ariaCurrent = link.hash === `#${current()}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · VibeVoice`;
  }
  refresh();
}

function focusView() {
  document.querySelector(`[data-view="${current()}"] h2`).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", () => {
  // They have been seen, and may be untrue by the next visit.
  for (const section of byId("views").children) if (!section.hidden) forgetFailures(section);
  showView();
  focusView();
});
addEventListener("focus", refresh);
document.addEventListener("visibilitychange", refresh);
connection.follow(refresh);

keepDrafts(views);
startBanners();
startSelfCheck();
startConnectGuide();
showView();
startSignIn(focusView).then(stayConnected);
