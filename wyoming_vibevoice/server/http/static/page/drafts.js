// Unsaved edits outlast the page: Home Assistant's sidebar removes its frame without asking.

import { toast } from "./messages.js";
import { thisTab } from "./storage.js";

/** A view with edits has `draft()`, which is null without any, and `resume(draft)`. */
export function keepDrafts(views) {
  const editors = [...views].filter(([, view]) => view.draft);
  const drafts = () => editors.map(([name, view]) => [name, view.draft()]).filter(([, draft]) => draft);
  const store = () => thisTab.set("drafts", JSON.stringify(drafts()));

  try {
    const kept = JSON.parse(thisTab.get("drafts")) ?? [];
    for (const [name, draft] of kept) views.get(name).resume(draft);
    if (kept.length) toast(`You have unsaved edits under ${kept.map(([name]) => name).join(" and ")}`);
  } catch {
    // Another version of the page left them.
  }
  addEventListener("pagehide", store);
  document.addEventListener("visibilitychange", store); // a phone drops a hidden tab unannounced
  addEventListener("beforeunload", (event) => drafts().length > 0 && event.preventDefault());
}
