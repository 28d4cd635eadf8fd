// The sliders that have been moved, which the tab keeps. The others follow the settings.

import { UNTUNED } from "./playback.js";
import { Signal } from "./signal.js";
import { thisTab } from "./storage.js";

const NAMES = Object.keys(UNTUNED);
const kept = NAMES.map((name) => [name, Number.parseFloat(thisTab.get(name))]);

export const moved = new Signal(Object.fromEntries(kept.filter(([, value]) => Number.isFinite(value))));
moved.follow((values) => NAMES.forEach((name) => thisTab.set(name, values[name] ?? null)));

/** As options of a reply. */
export const tuning = () => ({ ...UNTUNED, ...moved.value });
