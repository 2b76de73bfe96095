// The table of runs. It sorts here, and tells Python which runs are chosen and which is opened.

import {component, element} from "sdnlab/component"

const KEY = "sdnlab runs key"
const collator = new Intl.Collator("en", {numeric: true})
const clock = new Intl.DateTimeFormat(undefined, {month: "short", day: "numeric", hour: "numeric", minute: "2-digit"})
/** Each column's order on a first click. Ranks keep apart the runs that cannot be compared. */
const ORDERS = {
  Run: (a, b) => collator.compare(a.name, b.name),
  Score: (a, b) => a.rank - b.rank,
  Length: (a, b) => b.step - a.step,
  Date: (a, b) => b.began - a.began,
}

/** This browser's key to its runs. Without storage it lasts only as long as the page. */
function visitorKey() {
  const made = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("")
  try {
    if (!localStorage.getItem(KEY)) localStorage.setItem(KEY, made)
    return localStorage.getItem(KEY)
  } catch {
    return made
  }
}

export const render = component(({ask, listen, signal}) => {
  /** @type {Fields} */
  const shown = {order: [], chosen: {}}
  const lines = new Map()
  let [column, direction] = ["Date", 1]
  const choose = (ids, on) => ask("choose", {ids, on})
  const sorted = () => [...shown.order].sort((a, b) => direction * ORDERS[column](shown[`run ${a}`], shown[`run ${b}`]))
  const all = element("input", {type: "checkbox", ariaLabel: "Choose all runs", onchange: () => choose(sorted(), all.checked)})
  const heads = Object.keys(ORDERS).map((name) => {
    function sort() {
      direction = name === column ? -direction : 1
      column = name
      draw()
    }
    return element("th", {scope: "col"}, element("button", {onclick: sort}, name))
  })
  const body = element("tbody")
  const head = element("tr", {}, element("th", {}, element("label", {}, all)), ...heads)
  const table = element("table", {ariaLabel: "Your runs", hidden: true}, element("thead", {}, head), body)

  function line(id, run) {
    const box = element("input", {type: "checkbox", ariaLabel: `Choose ${run.name}`, onchange: () => choose([id], box.checked)})
    const name = element("button", {role: "radio", onclick: () => ask("open", {id})}, run.name, element("small", {}, run.about))
    const figures = [run.score, run.steps, run.began ? clock.format(1000 * run.began) : ""].map((text) => element("td", {}, text))
    return {run, box, name, row: element("tr", {}, element("td", {}, element("label", {}, box)), element("td", {}, name), ...figures)}
  }

  function draw() {
    const rows = sorted().map((id) => {
      if (lines.get(id)?.run !== shown[`run ${id}`]) lines.set(id, line(id, shown[`run ${id}`]))
      const {row, box, name} = lines.get(id)
      box.checked = id in shown.chosen
      box.style.accentColor = shown.chosen[id] ?? ""
      name.ariaChecked = `${id === shown.current}`
      return row
    })
    // Rows that stay are left in place, or a click or the focus would be lost while a run trains.
    const wanted = new Set(rows)
    for (const row of Array.from(body.children)) if (!wanted.has(row)) row.remove()
    let next = body.firstElementChild
    for (const row of rows) {
      if (row === next) next = row.nextElementSibling
      else body.insertBefore(row, next)
    }
    Object.keys(ORDERS).forEach((name, k) => (heads[k].ariaSort = name !== column ? null : (direction > 0) === (name === "Run") ? "ascending" : "descending"))
    all.checked = rows.length > 0 && shown.order.every((id) => id in shown.chosen)
    table.hidden = !rows.length
  }

  listen((changes) => {
    Object.assign(shown, changes)
    draw()
  })
  const introduce = () => ask("key", {key: visitorKey()})
  ask("hello").then(introduce)
  addEventListener("focus", introduce, {signal}) // another tab may have made runs
  return table
})
