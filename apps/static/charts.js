// Line charts over time. Python builds them empty; here they get their data and the page's colours.

import {opened} from "./connection.js"
import {start} from "./session.js"
import {colour} from "./stage.js"

const charts = []
let rows = []
let timer = null
let turn = 0
let behind = 0 // charts that do not yet show `rows`

opened.then(async () => {
  for (const [name, item] of Object.entries(start.charts)) {
    const [view] = (await Bokeh.embed.embed_item(JSON.parse(item), `${name}-chart`)).roots
    charts.push(view.model)
  }
  restyle()
  plot(rows)
})
addEventListener("sdnlab:theme", restyle)

/** `rows` are objects with a `time` and a value for each series. */
export function plot(next) {
  rows = next
  behind = charts.length
  timer ??= setTimeout(redrawOne, 100)
}

/** One chart at a time, in turn: all at once would hold up a click on a slow computer. */
function redrawOne() {
  timer = --behind > 0 ? setTimeout(redrawOne, 100) : null
  if (!charts.length) return
  const chart = charts[turn++ % charts.length]
  const time = rows.map((row) => row.time)
  const all = []
  for (const {name, data_source} of chart.renderers) {
    const value = rows.map((row) => row[name])
    data_source.data = {time, value}
    all.push(...value)
  }
  const [low, high] = [Math.min(0, ...all), Math.max(0, ...all)]
  const margin = Math.max(0.08 * (high - low), high - low < 0.01 ? 0.05 : 0)
  chart.x_range.setv({start: 0, end: Math.max(100, time.at(-1) ?? 0)})
  chart.y_range.setv({start: low - margin, end: high + margin})
}

function restyle() {
  const {fontSize, fontFamily} = getComputedStyle(document.documentElement)
  for (const chart of charts) {
    chart.renderers.forEach(({glyph}, k) => (glyph.line_color = colour(k ? "warm" : "accent")))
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
