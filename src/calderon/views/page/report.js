// The page's data comes from report.py. Text from it is only ever set as text.
const MISSING = -32768, BLUE = "#2a71b2", ORANGE = "#d55e00";
const byId = (id) => document.getElementById(id);
const packed = JSON.parse(byId("packed").textContent);

async function unpack(index) {
  const text = atob(packed[index]), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// An array is stored as the differences of whole numbers. This gives its value at a flat index.
async function reader({ index, step }) {
  const whole = new Int16Array(await (await unpack(index)).arrayBuffer());
  for (let i = 1; i < whole.length; i++) whole[i] += whole[i - 1];
  return (i) => (whole[i] === MISSING ? NaN : whole[i] * step);
}

function add(parent, tag, attributes = {}, text = "") {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = parent.appendChild(document.createElementNS(space, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

const range = (count, entry) => Array.from({ length: count }, (_, i) => entry(i));
const clamp = (value, count) => Math.max(0, Math.min(count - 1, Math.round(value)));
const figures = (value, digits = 3) => String(+value.toPrecision(digits));

// A layer holds places on its colour bar, from -0.5 to 0.5. This gives what the bar reads there.
function meant({ low, high, logarithmic, classes, factor, offset }, place) {
  const value = logarithmic ? Math.sqrt(low * high) * (high / low) ** place : (low + high) / 2 + (high - low) * place;
  if (classes.length) return Math.round(value);
  return offset ? +(factor * value + offset).toFixed(9) : factor * value; // No change is exactly 0.
}

const page = await (await unpack(packed.length - 1)).json();
const { size, axes, keys, layers, times, data } = page;
for (const layer of layers) layer.at = await reader(layer.values);
const compared = data && (await reader(data.values));
const strides = [1, axes[0].length, axes[0].length * axes[1].length];
const frameSize = axes.reduce((size, axis) => size * axis.length, 1);
const [estimate] = layers, ends = layers.filter((layer) => layer.kind === "ends");
const point = page.point;
let frame = page.frame;

const [lengthUnit, lengthFactor] = page.length;
const coordinate = (axis, index) => figures(lengthFactor * axes[axis][index]);
const offset = (frame, point) => point.reduce((at, i, axis) => at + i * strides[axis], frame * frameSize);
const valueOf = (layer, frame) => meant(keys[layer.key], layer.at(offset(frame, point)));

// Images

function legend(parent, key) {
  const box = add(parent, "div", { class: "key" });
  if (key.classes.length) {
    add(box, "div", {}, key.label);
    const list = add(box, "div", { class: "classes" });
    for (const index of [4, 0, 3, 1, 2, 5]) {
      const item = add(list, "span");
      add(item, "i").style.background = key.colours[index];
      item.append(key.classes[index]);
    }
    return;
  }
  const bar = add(box, "div", { class: "bar" });
  bar.style.background = `linear-gradient(to right, ${key.colours.join()}) no-repeat`;
  for (const [share, text] of key.ticks) add(bar, "span", {}, text).style.left = `${100 * share}%`;
  add(box, "div", {}, key.label);
}

// One layer on one plane, through the marked point. Returns what redraws it.
function panel(parent, layer, { plane: [u, v], normal, ends: [first, last], slices, sides }) {
  const figure = add(parent, "figure"), title = add(figure, "figcaption");
  const label = `${layer.title}: arrow keys move the mark`;
  const view = add(figure, "div", { class: "view", tabindex: 0, role: "application", "aria-label": label });
  const counts = [axes[u].length, axes[v].length], key = keys[layer.key];
  const steps = counts.map((count, i) => (last[i] - first[i]) / (count - 1));
  const canvas = add(view, "canvas", { width: counts[0], height: counts[1] });
  const percent = (length) => `${(100 * length) / size}%`;
  Object.assign(canvas.style, {
    left: percent(first[0] - steps[0] / 2), width: percent(steps[0] * counts[0]),
    top: percent(last[1] + steps[1] / 2), height: percent(-steps[1] * counts[1]),
  });
  const svg = add(view, "svg", { viewBox: `0 0 ${size} ${size}`, "aria-hidden": true });
  const body = add(svg, "g"), mark = add(svg, "g");
  for (const [stroke, width] of [["white", 4], ["black", 1.5]])
    add(mark, "circle", { r: 6, fill: "none", stroke, "stroke-width": width });

  // A slice of the estimate has the slider that moves it.
  const slider = layer === estimate && normal !== null && add(add(figure, "label", {}, "xyz"[normal]), "input", { type: "range", max: axes[normal].length - 1 });
  if (slider)
    slider.oninput = () => {
      point[normal] = +slider.value;
      draw();
    };

  function move(across, up) {
    [point[u], point[v]] = [clamp(across, counts[0]), clamp(up, counts[1])];
    draw();
  }
  view.onclick = (event) => {
    const box = view.getBoundingClientRect(), scale = size / box.width;
    const at = [event.clientX - box.left, event.clientY - box.top];
    move(...at.map((length, i) => (length * scale - first[i]) / steps[i]));
  };
  view.onkeydown = (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
    if (!way || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const far = event.shiftKey ? Math.ceil(counts[0] / 16) : 1;
    move(point[u] + far * way[0], point[v] + far * way[1]);
  };

  let drawn;
  return () => {
    if (slider) Object.assign(slider, { value: point[normal], ariaValueText: coordinate(normal, point[normal]) });
    mark.setAttribute("transform", `translate(${[u, v].map((axis, i) => first[i] + steps[i] * point[axis])})`);
    const start = offset(frame, point) - point[u] * strides[u] - point[v] * strides[v];
    if (start === drawn) return;
    drawn = start;
    const pixels = new ImageData(...counts), colours = new Uint32Array(pixels.data.buffer);
    const count = key.palette.length;
    for (let row = 0, i = 0; row < counts[1]; row++)
      for (let column = 0; column < counts[0]; column++, i++) {
        const value = layer.at(start + column * strides[u] + (counts[1] - 1 - row) * strides[v]);
        if (!Number.isNaN(value)) colours[i] = key.palette[clamp((value + 0.5) * (count - 1), count)];
      }
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    const { caption, strokes, numbers } = slices[normal === null ? 0 : point[normal]];
    title.textContent = layer.title + (caption && `, ${caption.replaceAll(" ", "\u00a0")}`);
    body.replaceChildren();
    for (const [lines, stroke, points] of strokes)
      add(body, "path", { d: lines.map((line) => `M${line.join(" ")}`).join(""), stroke, "stroke-width": `${points}pt` });
    if (layer.kind === "main") for (const [text, x, y] of numbers) add(body, "text", { x, y }, text);
    for (const [text, x, y, angle] of sides) add(body, "text", { class: "side", transform: `translate(${x} ${y}) rotate(${-angle})` }, text);
  };
}

const panels = [...new Set(layers.map((layer) => `${layer.kind} ${layer.key}`))].flatMap((name) => {
  const members = layers.filter((layer) => `${layer.kind} ${layer.key}` === name);
  const main = members[0].kind === "main", planes = main ? page.planes : page.planes.slice(0, 1);
  const many = members.length * planes.length > 2;
  const group = add(byId(main ? "images" : "intervals"), "div", { class: many ? "group many" : "group" });
  if (!main && members.length === 1) group.style.flexBasis = "240px";
  const grid = add(group, "div", { class: "panels" });
  legend(group, keys[members[0].key]);
  return members.flatMap((layer) => planes.map((plane) => panel(grid, layer, plane)));
});

// Plots

// Draws axes round the values, and returns a pen for them.
function plot(svg, xs, ys, xlabel, ylabel) {
  const { width, height } = svg.getBoundingClientRect(), box = [62, width - 14, height - 42, 8];
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`); // So that it shrinks whole onto paper.
  const [x, y] = [xs, ys].map((values, upright) => {
    const known = values.filter(Number.isFinite), [from, to] = box.slice(2 * upright);
    let low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
    let high = known.reduce((a, b) => Math.max(a, b), low);
    const margin = high > low ? (upright || xs === ys ? 0.05 : 0) * (high - low) : Math.abs(low) / 20 || 1;
    [low, high] = [low - margin, high + margin];
    const place = (value) => from + ((value - low) / (high - low)) * (to - from);
    const whole = !upright && known.every(Number.isInteger) && high - low >= 1;
    const least = Math.max(((high - low) * (upright ? 32 : 56)) / Math.abs(to - from), +whole);
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((s) => s >= least);
    for (let n = Math.ceil(low / step); n * step <= high; n++) {
      const at = place(n * step), value = +figures(n * step, 8);
      const text = value && (Math.max(-low, high) < 0.002 || step >= 1e6) ? value.toExponential() : value;
      add(svg, "path", { d: upright ? `M${box[0]} ${at}H${box[1]}` : `M${at} ${box[2]}V${box[3]}`, stroke: "#e6e6e6" });
      add(svg, "text", upright ? { x: box[0] - 5, y: at, class: "left" } : { x: at, y: box[2] + 12 }, text);
    }
    return place;
  });
  add(svg, "text", { x: (box[0] + box[1]) / 2, y: height - 10 }, xlabel);
  add(svg, "text", { transform: `translate(8 ${(box[2] + box[3]) / 2}) rotate(-90)` }, ylabel);
  const path = (xs, ys, joined) =>
    xs.map((_, i) => {
      if (!Number.isFinite(xs[i] + ys[i])) return "";
      const at = `${x(xs[i]).toFixed(1)} ${y(ys[i]).toFixed(1)}`;
      return joined && Number.isFinite(ys[i - 1]) ? `L${at}` : `M${at}h0`;
    }).join("");
  const draw = (d, stroke, width) =>
    add(svg, "path", { d, stroke, "stroke-width": width, "stroke-linecap": "round", "stroke-linejoin": "round" });
  return {
    x,
    line: (xs, ys, colour, width = 1.4) => draw(path(xs, ys, true), colour, width),
    dots: (xs, ys, colour) => draw(path(xs, ys, false), colour, xs.length > 600 ? 2.5 : 4),
    upright: (at) => draw(`M${x(at)} ${box[2]}V${box[3]}`, "#222", 1),
    band(xs, lows, highs) {
      const known = xs.map((_, i) => i).filter((i) => Number.isFinite(lows[i] + highs[i]));
      const side = (ys) => known.map((i) => `${x(xs[i]).toFixed(1)},${y(ys[i]).toFixed(1)}`);
      add(svg, "polygon", { points: [...side(lows), ...side(highs).reverse()].join(" "), fill: "#c5deec" });
    },
  };
}

function timePlot(id, xs, [ys, ...band], label) {
  const svg = byId(id), pen = plot(svg, [...xs, page.mean.times.at(-1)], [ys, ...band].flat(), page.timeLabel, label);
  if (band.length) pen.band(xs, ...band);
  pen.line(xs, ys, BLUE);
  pen.upright(times[frame]);
  svg.onclick = (event) => {
    const gaps = times.map((time) => Math.abs(pen.x(time) + svg.getBoundingClientRect().left - event.clientX));
    show(gaps.indexOf(Math.min(...gaps)));
  };
}

function drawComparison() {
  const count = data.numbers.length;
  const [measured, simulated] = [0, 1].map((side) => range(count, (i) => compared((2 * frame + side) * count + i)));
  const both = [...measured, ...simulated];
  const trace = plot(byId("trace"), data.numbers, both, data.order, data.label);
  trace.line(data.numbers, simulated, ORANGE, 1);
  trace.dots(data.numbers, measured, BLUE);
  const scatter = plot(byId("scatter"), both, both, "Measured", "Simulated");
  const diagonal = [Math.min, Math.max].map((end) => end(...both.filter(Number.isFinite)));
  scatter.line(diagonal, diagonal, "#999", 1);
  scatter.dots(measured, simulated, BLUE);
  const residuals = measured.map((value, i) => value - simulated[i]);
  const norm = (values) => Math.hypot(...values.filter((_, i) => Number.isFinite(residuals[i])));
  const share = norm(residuals) / norm(measured);
  const verdict = { true: ", which noise and the instrument's errors explain", false: ", which is too much", null: "" }[page.explained[frame]];
  byId("residual").textContent = Number.isFinite(share)
    ? `They differ by ${figures(100 * share, 2)}% of the change${verdict}`
    : "This frame has no signal to compare";
}

// Saving

function save(name, blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// The headings are calderon's own words, and all else is numbers.
function saveTable(name, headings, rows) {
  const cell = (value) => (typeof value === "string" ? value : Number.isFinite(value) ? figures(value, 5) : "");
  save(name, new Blob([[headings, ...rows].map((row) => `${row.map(cell).join()}\r\n`).join("")], { type: "text/csv" }));
}

const valueHeadings = ["", "Low end ", "High end "].slice(0, 1 + ends.length).map((end) => `${end}${keys[estimate.key].label}`);

function savePixels() {
  const rows = range(frameSize, (i) => [
    ...axes.map((axis, n) => lengthFactor * axis[Math.floor(i / strides[n]) % axis.length]),
    ...[estimate, ...ends].map((layer) => meant(keys[layer.key], layer.at(frame * frameSize + i))),
  ]);
  const places = axes.map((_, n) => "xyz"[n] + (lengthUnit && ` (${lengthUnit})`));
  saveTable("pixels.csv", [...places, ...valueHeadings], rows.filter((row) => !Number.isNaN(row[axes.length])));
}

function saveCurves() {
  const rows = times.map((time, i) => [figures(time, 10), page.mean.shown[i], ...[estimate, ...ends].map((layer) => valueOf(layer, i))]);
  saveTable("curves.csv", [page.timeLabel, "Mean change (%)", ...valueHeadings.map((name) => `Marked pixel: ${name}`)], rows);
}

// The estimate's panels and its colour bar, drawn again on one canvas.
function savePicture() {
  const views = [...byId("images").firstChild.querySelectorAll(".view")], key = keys[estimate.key];
  const width = size * views.length, head = views.length > 1 ? 44 : 24, height = head + size + 66; // Slices have titles.
  const sheet = Object.assign(document.createElement("canvas"), { width: 2 * width, height: 2 * height });
  const pen = Object.assign(sheet.getContext("2d"), { fillStyle: "white", imageSmoothingEnabled: false, textAlign: "center", textBaseline: "middle", font: "12px sans-serif" });
  pen.scale(2, 2);
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = "#222";
  pen.fillText(page.captions[frame], width / 2, 12, width);
  views.forEach((view, index) => {
    const [canvas, svg] = view.children;
    pen.save();
    pen.translate(index * size, head);
    if (views.length > 1) pen.fillText(view.previousSibling.textContent, size / 2, -8);
    pen.drawImage(canvas, ...["left", "top", "width", "height"].map((side) => (parseFloat(canvas.style[side]) * size) / 100));
    for (const path of svg.querySelectorAll("path")) {
      Object.assign(pen, { strokeStyle: path.getAttribute("stroke"), lineWidth: (parseFloat(path.getAttribute("stroke-width")) * 4) / 3 });
      pen.stroke(new Path2D(path.getAttribute("d")));
    }
    for (const text of svg.querySelectorAll("text")) {
      const { a = 1, b = 0, c = 0, d = 1, e = 0, f = 0 } = text.transform.baseVal.consolidate()?.matrix ?? {};
      pen.save();
      pen.transform(a, b, c, d, e, f);
      pen.fillText(text.textContent, +text.getAttribute("x"), +text.getAttribute("y"));
      pen.restore();
    }
    pen.restore();
  });
  const [left, length, top] = [width / 2 - 170, 340, head + size + 8], shades = pen.createLinearGradient(left, 0, left + length, 0);
  for (const [share, text] of key.ticks) pen.fillText(text, left + share * length, top + 24);
  pen.fillText(key.label, width / 2, top + 42);
  key.colours.forEach((colour, i) => shades.addColorStop(i / (key.colours.length - 1), colour));
  pen.fillStyle = shades;
  pen.fillRect(left, top, length, 12);
  sheet.toBlob((blob) => save("picture.png", blob));
}

// The whole page

function listObjects() {
  const rows = page.objects[frame], table = byId("objects").querySelector("table");
  [table.hidden, byId("no-objects").hidden] = [!rows.length, rows.length > 0];
  table.tBodies[0].replaceChildren();
  for (const row of rows) {
    const line = add(table.tBodies[0], "tr");
    for (const text of row) add(line, "td", {}, text);
  }
}

function reading() {
  const place = point.map((index, i) => `${"xyz"[i]} = ${coordinate(i, index)}`).join(", ") + (lengthUnit && ` ${lengthUnit}`);
  if (Number.isNaN(valueOf(estimate, frame))) return `At ${place} there is no image.`;
  const text = (layer) => figures(valueOf(layer, frame));
  const words = layers.filter((layer) => layer.kind === "main").map((layer) => {
    const { classes, unit } = keys[layer.key];
    if (classes.length) return classes[valueOf(layer, frame)];
    const interval = layer === estimate && ends.length ? ` (90% interval ${ends.map(text).join(" to ")})` : "";
    return `${layer === estimate ? "" : `${layer.title.toLowerCase()} `}${text(layer)}\u00a0${unit}${interval}`;
  });
  return `At ${place}: ${words.join("; ")}.`;
}

function draw() {
  panels.forEach((redraw) => redraw());
  byId("reading").textContent = reading();
  if (times.length === 1) return;
  const curves = [estimate, ...ends].map((layer) => range(times.length, (i) => valueOf(layer, i)));
  timePlot("pixel", times, curves, keys[estimate.key].label);
  timePlot("mean", page.mean.times, [page.mean.values.map((value) => value ?? NaN)], "Mean change (%)");
}

function show(index) {
  byId("frame").value = frame = index;
  byId("frame").setAttribute("aria-valuetext", page.captions[frame]);
  byId("caption").textContent = page.captions[frame];
  draw();
  if (data) drawComparison();
  if (page.objects) listObjects();
}

let playing;
byId("play").onclick = () => {
  playing = playing ? clearInterval(playing) : setInterval(() => show((frame + 1) % times.length), 1000 * page.pace);
  byId("play").textContent = playing ? "Pause" : "Play";
  byId("reading").ariaLive = playing ? "off" : "polite";
};
byId("frame").max = times.length - 1;
byId("frame").oninput = (event) => show(+event.target.value);
for (const id of ["play", "frame", "course", "save-curves"]) byId(id).hidden = times.length === 1;
byId("band").hidden = byId("about-intervals").hidden = !ends.length;
byId("no-intervals").hidden = ends.length > 0;
byId("comparison").hidden = !data;
byId("objects").hidden = !page.objects;
byId("faults").textContent = page.faults.length ? `Marked in orange: ${page.faults.join(", ")}.` : "";
[byId("save-picture").onclick, byId("save-pixels").onclick, byId("save-curves").onclick] = [savePicture, savePixels, saveCurves];
byId("viewer").hidden = false;
for (const event of ["beforeprint", "afterprint"])
  addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    show(frame);
  });
new ResizeObserver(() => show(frame)).observe(byId("controls"));
show(frame);
