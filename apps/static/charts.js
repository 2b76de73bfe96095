// Charts. Python builds them empty; here they get their data and the page's colours.

import {opened} from "./connection.js"
import {$} from "./dom.js"
import {start} from "./session.js"
import {colour} from "./stage.js"

const charts = new Map()
const latest = new Map()
const behind = new Set() // charts that do not yet show their latest data
let timer = null

// A chart is built when it first comes into view.
const watcher = new IntersectionObserver(async (entries) => {
  for (const {target, isIntersecting} of entries) {
    if (!isIntersecting) continue
    watcher.unobserve(target)
    await opened
    const name = target.id.replace(/-chart$/, "")
    const [view] = (await Bokeh.embed.embed_item(JSON.parse(start.charts[name]), target.id)).roots
    charts.set(name, view.model)
    restyle()
    redraw(name)
  }
})
for (const name of Object.keys(start.charts)) watcher.observe($(`${name}-chart`))
addEventListener("sdnlab:theme", restyle)

/**
 * `series` gives {x, y} by name; NaN breaks a line. Each axis spans the data, and also the values
 * in `include.x` or `include.y`.
 */
export function plot(name, series, include = {}) {
  latest.set(name, {series, include})
  behind.add(name)
  timer ??= setTimeout(redrawOne, 100)
}

/** Each key of the rows against their time. */
export const overTime = (rows, ...keys) =>
  Object.fromEntries(keys.map((key) => [key, {x: rows.map((row) => row.time), y: rows.map((row) => row[key])}]))

/** One chart at a time, in turn: all at once would hold up a click on a slow computer. */
function redrawOne() {
  const [name] = behind
  behind.delete(name)
  timer = behind.size ? setTimeout(redrawOne, 100) : null
  if (charts.has(name)) redraw(name)
}

function redraw(name) {
  const chart = charts.get(name)
  const {series, include} = latest.get(name) ?? {series: {}, include: {}}
  for (const {name, data_source} of chart.renderers) data_source.data = {x: series[name]?.x ?? [], y: series[name]?.y ?? []}
  for (const [axis, margin] of [["x", 0], ["y", 0.08]]) {
    const log = chart[`${axis}_scale`].type === "LogScale"
    const values = [...(include[axis] ?? []), ...Object.values(series).flatMap((each) => each[axis])]
    const places = values.map((value) => (log ? Math.log(value) : value)).filter(Number.isFinite)
    const [low, high] = places.length ? [Math.min(...places), Math.max(...places)] : [0, 1]
    const room = high - low > 1e-3 * Math.abs(high) ? margin * (high - low) : 0.05 * Math.abs(high) || 0.05
    const [start, end] = [low - room, high + room].map((place) => (log ? Math.exp(place) : place))
    chart[`${axis}_range`].setv({start, end})
  }
}

function restyle() {
  const {fontSize, fontFamily} = getComputedStyle(document.documentElement)
  for (const chart of charts.values()) {
    for (const {glyph, tags} of chart.renderers) {
      glyph.line_color = colour(tags[0])
      if ("fill_color" in glyph.properties) glyph.fill_color = colour(tags[0])
    }
    for (const grid of chart.center) grid.grid_line_color = colour("line")
    for (const axis of [...chart.below, ...chart.left]) {
      axis.setv({
        major_label_text_color: colour("muted"),
        major_label_text_font: fontFamily,
        major_label_text_font_size: `${0.75 * parseFloat(fontSize)}px`,
      })
    }
  }
}
