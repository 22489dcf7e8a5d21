const MOST_STRETCH = 2, SCATTER_STRETCH = 1.25, CAPTION_LETTER = 5.2;
const config = JSON.parse(document.getElementById("chart-style").textContent);
const EMBEDDING = { mode: "vega-lite", renderer: "svg", actions: false };

function ofColumns({ spec, columns }) {
  const fields = Object.entries(columns).map(([name, column]) => [name, unpack(column)]);
  const values = fields[0][1].map((_, row) => Object.fromEntries(fields.map(([name, own]) => [name, own[row]])));
  return { ...spec, data: { values } };
}

function ofChoices({ spec, samples, fields }, figure) {
  const [map, across, up, colour] = figure.querySelectorAll("select");
  across.parentElement.hidden = up.parentElement.hidden = Boolean(map.value);
  const [x, y] = map.value ? fields.slice(Number(map.value)) : [fields[across.value], fields[up.value]];
  const by = fields[colour.value], labels = by.labels ? unpack(by.labels) : by.values;
  const values = samples
    .map((sample, row) => ({ sample, x: x.values[row], y: y.values[row], colour: by.values[row], value: labels[row] }))
    .filter((row) => row.x !== null && row.y !== null);
  const tooltip = [["sample", "sample"], ["x", x.name], ["y", y.name], ["value", by.name]]
    .map(([field, title]) => ({ field, title: `${title} `, type: "nominal" }));
  const encoding = { x: { ...x.axis, field: "x" }, y: { ...y.axis, field: "y" }, color: by.colour, tooltip };
  const text = `Samples by ${map.value ? map.selectedOptions[0].text : `${x.name} and ${y.name}`}`;
  figure.querySelector(".chart").setAttribute("aria-label", `${text}, coloured by ${by.name}`);
  return { ...spec, title: { text }, layer: [{ ...spec.layer[0], encoding }], data: { values } };
}

// A saved chart carries its caption, which says what was thinned or binned.
async function save(figure, spec, width, format) {
  const letters = Math.round(Math.max(width + 50, 330) / CAPTION_LETTER);
  const lines = figure.querySelector("figcaption span").textContent.match(new RegExp(`\\S.{0,${letters}}(?=\\s|$)`, "g"));
  const title = lines ? { ...spec.title, subtitle: lines } : spec.title;
  const { view } = await vegaEmbed(document.createElement("div"), { ...spec, width, title, config }, EMBEDDING);
  const href = await view.toImageURL(format, format === "png" ? 4 : 1);
  view.finalize();
  Object.assign(document.createElement("a"), { href, download: `${figure.id}.${format}` }).click();
}

async function setUpChart(figure, stored) {
  const chart = figure.querySelector(".chart");
  const drawnWidth = () => Number(chart.querySelector("svg").getAttribute("width"));
  let spec, view;

  async function draw() {
    spec = stored.fields ? ofChoices(stored, figure) : ofColumns(stored);
    const name = chart.getAttribute("aria-label");
    view?.finalize();
    ({ view } = await vegaEmbed(chart, { ...spec, config }, EMBEDDING));
    chart.setAttribute("role", "img");
    chart.setAttribute("aria-label", name);
    // A finger cannot hover, so a tap shows the tooltip.
    view.addEventListener("click", (event, item) => view.tooltip()(null, event, item, item?.tooltip));
    for (const property of ["--natural", "--drawn"]) figure.style.setProperty(property, `${drawnWidth()}px`);
    chart.style.minHeight = "";
  }

  async function fitToCard() {
    if (!chart.clientWidth || chart.closest("details:not([open])")) return;
    const wanted = view.width() + chart.clientWidth - drawnWidth();
    const width = Math.min(Math.max(wanted, stored.leastWidth ?? spec.width), (stored.fields ? SCATTER_STRETCH : MOST_STRETCH) * spec.width);
    if (Math.abs(width - view.width()) >= 4) await view.width(width).runAsync();
    figure.style.setProperty("--drawn", `${drawnWidth()}px`);
    markIfCut(chart);
  }

  await draw();
  let work = Promise.resolve();
  new ResizeObserver(() => (work = work.then(() => new Promise(requestAnimationFrame)).then(fitToCard))).observe(chart);
  figure.addEventListener("change", () => (work = work.then(draw).then(fitToCard)));
  for (const button of figure.querySelectorAll(".save button")) {
    button.addEventListener("click", () => save(figure, spec, view.width(), button.value));
  }
}

function markIfCut(element) {
  element.classList.toggle("is-cut", element.scrollWidth > element.clientWidth + 2);
}
