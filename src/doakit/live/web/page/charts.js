// The square drawings: bearing history and the radio spectrum.

import { colour, dot, label, path, prepare, sourceColour } from "./canvas.js";

export const HISTORY_S = 60;

const MARGIN = { left: 36, right: 6, top: 6, bottom: 20 };
const SNAP_PIXELS = 14;

/** Draw a grid with the ticks [value, text] of each axis, and return the map from values to pixels. */
function axes({ pen, width, height }, [x0, x1], [y0, y1], xTicks, yTicks) {
  const place = (x, y) => [
    MARGIN.left + ((x - x0) / (x1 - x0)) * (width - MARGIN.left - MARGIN.right),
    height - MARGIN.bottom - ((y - y0) / (y1 - y0)) * (height - MARGIN.top - MARGIN.bottom),
  ];
  const stroke = colour("line");
  path(pen, [place(x0, y0), place(x1, y0), place(x1, y1), place(x0, y1)], { fill: colour("well") });
  for (const [x, text] of xTicks) {
    const [left] = place(x, y0);
    path(pen, [place(x, y0), place(x, y1)], { stroke });
    label(pen, text, [left, height - 8], { align: left > width - 24 ? "right" : "center" });
  }
  for (const [y, text] of yTicks) {
    path(pen, [place(x0, y), place(x1, y)], { stroke });
    label(pen, text, [MARGIN.left - 6, place(x0, y)[1]], { align: "right" });
  }
  return place;
}

/** Round values from `low` to `high`, at most about `count`. */
function ticks(low, high, count, format) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => (high - low) / size <= count);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => [(first + n) * step, format((first + n) * step)]);
}

/** `history` holds [clock_s, index of the source, azimuth, azimuth before tracking]. */
export function drawHistory(canvas, history, nowS) {
  const surface = prepare(canvas);
  const seconds = [-60, -45, -30, -15, 0].map((ago) => [ago, ago ? `−${-ago} s` : "now"]);
  const place = axes(surface, [-HISTORY_S, 0], [0, 360], seconds, [0, 90, 180, 270, 360].map((angle) => [angle, `${angle}°`]));
  const recent = history.filter(([clock]) => clock > nowS - HISTORY_S);
  const [faint, tints] = [colour("faint"), [0, 1, 2, 3].map(sourceColour)];
  for (const [clock, , , raw] of recent) if (raw !== null) dot(surface.pen, place(clock - nowS, raw), 1.4, faint, 0.7);
  for (const [clock, index, azimuth] of recent) if (azimuth !== null) dot(surface.pen, place(clock - nowS, azimuth), 1.9, tints[index % 4]);
}

export function drawRadio(canvas, radio, { tunes_hz: tunes, bandwidth_hz: bandwidth }) {
  const surface = prepare(canvas);
  const { pen } = surface;
  const { power_db: levels, low_hz: low, high_hz: high } = radio;
  const floor = 10 * Math.floor(Math.min(...levels) / 10 - 0.3);
  const ceiling = Math.max(10 * Math.ceil(Math.max(...levels) / 10 + 0.3), floor + 30);
  const megahertz = ticks(low, high, Math.max(surface.width / 70, 2), (hertz) => +(hertz / 1e6).toFixed(6));
  const place = axes(surface, [low, high], [floor, ceiling], megahertz, ticks(floor, ceiling, 4, (level) => `${level}`.replace("-", "−")));
  const outline = levels.map((level, bin) => place(frequencyOf(radio, bin), level));
  path(pen, [place(low, floor), ...outline, place(high, floor)], { fill: colour("accent"), alpha: 0.18 });
  path(pen, outline, { stroke: colour("accent"), width: 1.2 });
  tunes.forEach((tune, index) => {
    if (tune < low || tune > high) return;
    const [[left, bottom], [right, top]] = [place(tune - bandwidth / 2, floor), place(tune + bandwidth / 2, ceiling)];
    const band = [[left - 2, top], [right + 2, top], [right + 2, bottom], [left - 2, bottom]];
    path(pen, band, { fill: sourceColour(index), alpha: 0.35 });
    const [middle] = place(tune, floor);
    path(pen, [[middle - 6, top], [middle + 6, top], [middle, top + 8]], { fill: sourceColour(index) });
  });
}

const frequencyOf = ({ power_db: levels, low_hz: low, high_hz: high }, bin) => low + (bin / levels.length) * (high - low);

/** The frequency meant by a click at `x`: a finger is wider than a signal, so it snaps to the middle of a nearby peak. */
export function clickedFrequency(canvas, radio, x) {
  const levels = radio.power_db;
  const binsPerPixel = levels.length / (canvas.clientWidth - MARGIN.left - MARGIN.right);
  const clicked = Math.min(Math.max(Math.round((x - MARGIN.left) * binsPerPixel), 0), levels.length - 1);
  const near = [...levels.keys()].filter((bin) => Math.abs(bin - clicked) <= SNAP_PIXELS * binsPerPixel);
  const peak = near.reduce((best, bin) => (levels[bin] > levels[best] ? bin : best));
  if (levels[peak] < levels.toSorted((a, b) => a - b)[levels.length >> 1] + 4) return frequencyOf(radio, clicked);
  let [first, last] = [peak, peak];
  while (levels[first - 1] > levels[peak] - 4) first--;
  while (levels[last + 1] > levels[peak] - 4) last++;
  return frequencyOf(radio, (first + last) / 2);
}
