// Unlike a timer, a message is not slowed down in a background tab.
const letBrowserPaint = () => new Promise((resolve) => {
  const channel = new MessageChannel();
  channel.port1.onmessage = resolve;
  channel.port2.postMessage(null);
});

function markCurrentSection() {
  const passed = [...document.querySelectorAll("section")].filter((section) => section.getBoundingClientRect().top < 120);
  for (const link of document.querySelectorAll("nav a")) {
    if (link.hash === `#${passed.at(-1)?.id}`) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

// Opens whatever hides a link's target, and goes there once the charts above it have their sizes.
async function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target || hash === "#top") return;
  for (let part = target.querySelector(".fold") ?? target; part; part = part.parentElement) {
    if (part.matches("details")) part.open = true;
  }
  await Promise.all([...(target.closest("section") ?? target).querySelectorAll("figure")].map(drawOnce));
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  target.scrollIntoView();
}

async function copyMethods() {
  const text = document.querySelector(".methods"), said = document.querySelector("#copy + output");
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    said.textContent = "Copied.";
  } catch {
    said.textContent = "Selected: press Ctrl+C to copy.";
  }
}

const figures = [...document.querySelectorAll("figure")], drawings = new Map();
const contents = new Map(figures.map((figure) => [figure, readJson(figure.querySelector("script"))]));

function drawOnce(figure) {
  if (!drawings.has(figure)) {
    drawings.set(figure, contents.get(figure).then((stored) => setUpChart(figure, stored)).catch((error) => {
      figure.querySelector(".chart").textContent = `This chart could not be drawn: ${error.message}`;
      console.error(error);
    }));
  }
  return drawings.get(figure);
}

// Drawing waits for no timer, so charts that are started here are done before the browser prints.
let folded = [];
addEventListener("beforeprint", () => {
  folded.push(...document.querySelectorAll("details:not([open])"));
  folded.forEach((part) => { part.open = true; });
  figures.forEach(drawOnce);
});
addEventListener("afterprint", () => folded.splice(0).forEach((part) => { part.open = false; }));
addEventListener("scroll", markCurrentSection, { passive: true });
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link?.matches("[data-find]")) lookUp(link);
  if (link) reveal(link.hash);
});
document.getElementById("copy").addEventListener("click", copyMethods);

const watcher = new ResizeObserver((entries) => entries.forEach(({ target }) =>
  requestAnimationFrame(() => markIfCut(target.closest(".scroll")))));
document.querySelectorAll(".scroll, .scroll table").forEach((element) => watcher.observe(element));
await Promise.all([...[...document.querySelectorAll(".searchable")].map(setUpTable), ...contents.values()]);
reveal(location.hash);
for (let waiting = figures; waiting.length; waiting = waiting.filter((figure) => !drawings.has(figure))) {
  await drawOnce(waiting.find((figure) => !figure.closest("details:not([open])")) ?? waiting[0]);
  await letBrowserPaint();
}
await Promise.all(drawings.values());
document.body.dataset.drawn = "all";
