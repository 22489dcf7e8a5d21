// Users' text reaches the document only through textContent.
const FIRST_ROWS = 10, MORE_ROWS = 50, MOST_STRETCH = 2;

const readJson = (element) => JSON.parse(element.textContent);
const unpack = (column) => (column.levels ? column.codes.map((code) => column.levels[code]) : column);

const FORMATS = {
  text: (value) => value,
  count: (value) => value.toLocaleString("en"),
  percent: (value) => (100 * value).toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 }) + "%",
  number(value) {
    const size = Math.abs(value);
    if (size === 0) return "0";
    if (size < 1e-3 || size >= 1e9) return value.toExponential(2);
    return size < 999.5 ? value.toPrecision(3) : Math.round(value).toLocaleString("en");
  },
};

function setUpTable(card) {
  const columns = readJson(card.querySelector("script")).map(unpack);
  const headings = [...card.querySelectorAll("th")];
  const forms = headings.map((heading) => heading.className);
  const rows = columns[0].map((_, row) => columns.map((column) => column[row]));
  const search = card.querySelector("input"), more = card.querySelector(".paging button");
  const collator = new Intl.Collator("en", { numeric: true });
  let shown = FIRST_ROWS;

  function matching() {
    const query = search.value.trim().toLowerCase(), words = query.split(/\s+/);
    const names = (row) => row.filter((_, column) => forms[column] === "text").join("\n").toLowerCase();
    const found = rows.filter((row) => words.every((word) => names(row).includes(word)));
    // "S1" would otherwise be lost among S10 to S199.
    const isExact = (row) => row[0].toLowerCase() === query;
    return [...found.filter(isExact), ...found.filter((row) => !isExact(row))];
  }

  function show() {
    const found = matching(), body = card.querySelector("tbody");
    body.replaceChildren();
    for (const row of found.slice(0, shown)) {
      const line = body.insertRow();
      row.forEach((value, column) => {
        const textContent = value === null ? "n/a" : FORMATS[forms[column]](value);
        Object.assign(line.insertCell(), { className: forms[column], textContent });
      });
    }
    card.querySelector("output").textContent =
      found.length ? `${body.rows.length} of ${FORMATS.count(found.length)} rows` : "No row here matches.";
    more.hidden = shown >= found.length;
  }

  function sortBy(heading, column) {
    const isText = forms[column] === "text", before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : isText;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const compare = isText ? collator.compare : (a, b) => a - b;
    rows.sort(({ [column]: a }, { [column]: b }) =>
      a === null || b === null ? (a === null) - (b === null) : (ascending ? 1 : -1) * compare(a, b));
    show();
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
  search.addEventListener("input", () => { shown = FIRST_ROWS; show(); });
  more.addEventListener("click", () => { shown += MORE_ROWS; show(); });
  show();
}

function lookUp(link) {
  const search = document.querySelector(`${link.hash} input`);
  if (!search) return;
  search.value = link.textContent;
  search.dispatchEvent(new Event("input"));
}

async function draw(figure, config) {
  const { spec, columns, leastWidth } = readJson(figure.querySelector("script"));
  const fields = Object.entries(columns).map(([name, column]) => [name, unpack(column)]);
  const values = fields[0][1].map((_, row) => Object.fromEntries(fields.map(([name, own]) => [name, own[row]])));
  const chart = figure.querySelector(".chart");
  const options = { mode: "vega-lite", renderer: "svg", actions: false };
  const { view } = await vegaEmbed(chart, { ...spec, config, data: { values } }, options);
  const drawnWidth = () => Number(chart.querySelector("svg").getAttribute("width"));
  figure.style.setProperty("--natural", `${drawnWidth()}px`);
  figure.style.setProperty("--drawn", `${drawnWidth()}px`);
  chart.style.minHeight = "";
  for (const button of figure.querySelectorAll(".save button")) {
    button.addEventListener("click", async () => {
      const href = await view.toImageURL(button.value, button.value === "png" ? 4 : 1);
      Object.assign(document.createElement("a"), { href, download: `${figure.id}.${button.value}` }).click();
    });
  }
  return async function fitToCard() {
    const wanted = view.width() + chart.clientWidth - drawnWidth();
    const width = Math.min(Math.max(wanted, leastWidth ?? spec.width), MOST_STRETCH * spec.width);
    if (Math.abs(width - view.width()) < 4) return;
    await view.width(width).runAsync();
    figure.style.setProperty("--drawn", `${drawnWidth()}px`);
  };
}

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

document.querySelectorAll(".searchable").forEach(setUpTable);
document.querySelectorAll("[data-find]").forEach((link) => link.addEventListener("click", () => lookUp(link)));
addEventListener("scroll", markCurrentSection, { passive: true });
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((help) => { help.open = true; }));

const config = readJson(document.getElementById("chart-style"));
for (const cards of document.querySelectorAll(".cards")) {
  const fitters = [];
  for (const figure of cards.querySelectorAll("figure")) {
    try {
      fitters.push(await draw(figure, config));
    } catch (error) {
      figure.querySelector(".chart").textContent = `This chart could not be drawn: ${error.message}`;
      console.error(error);
    }
    await letBrowserPaint();
  }
  // A card's width is known only once its neighbours are drawn.
  let fitting = Promise.resolve();
  const fitAll = () => (fitting = fitting.then(() => Promise.all(fitters.map((fit) => fit()))));
  await fitAll();
  addEventListener("resize", fitAll);
}
document.body.dataset.drawn = "all";
