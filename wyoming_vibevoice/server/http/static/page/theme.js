// Home Assistant's theme if the page is framed by it, and else the system's light or dark.

const BORROWED = {
  "--page": "--primary-background-color",
  "--card": "--card-background-color",
  "--text": "--primary-text-color",
  "--muted": "--secondary-text-color",
  "--line": "--divider-color",
  "--primary": "--primary-color",
  "--radius": "--ha-card-border-radius",
};
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function followTheme() {
  const host = window.frameElement?.ownerDocument.documentElement; // null from another origin
  const apply = () => applyTheme(host && getComputedStyle(host));
  systemIsDark.addEventListener("change", apply);
  if (host) new MutationObserver(apply).observe(host, { attributes: true });
  apply();
}

function applyTheme(theirs) {
  const read = (name) => theirs?.getPropertyValue(name).trim() ?? "";
  const text = read("--primary-text-color");
  for (const [ours, name] of Object.entries(BORROWED)) root.style.setProperty(ours, text && read(name));
  // By the text, since a theme's background may be a picture or see-through.
  root.dataset.theme = (text ? isPale(text) : systemIsDark.matches) ? "dark" : "light";
}

/** A canvas understands every notation of a colour. */
function isPale(colour) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 1, 1);
  const [red, green, blue] = pen.getImageData(0, 0, 1, 1).data;
  return 0.3 * red + 0.59 * green + 0.11 * blue > 128;
}
