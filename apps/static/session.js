// The lab's state, kept in step with its controls and with the link in the address bar.

import {call} from "./connection.js"
import {$} from "./dom.js"
import {notify} from "./notices.js"

export const start = JSON.parse($("start").textContent)
export const state = start.state

const watchers = []
const controls = document.querySelectorAll("[data-setting]")
let linkTimer = null

export function update(changes) {
  const changed = Object.keys(changes).filter((name) => state[name] !== changes[name])
  if (!changed.length) return
  Object.assign(state, changes)
  for (const control of controls) if (changed.includes(control.dataset.setting)) show(control)
  linkTimer ??= setTimeout(writeLink, 350) // Safari allows 100 rewrites in 30 seconds
  for (const watcher of watchers) watcher(changed)
}

/** Calls back with the names of the settings that changed. */
export const watch = (watcher) => watchers.push(watcher)

/** Runs one of the lab's actions on the state as it is now. */
export const ask = (action, values = {}) => call(action, {state, ...values})

export const defaults = (...names) => Object.fromEntries(names.map((name) => [name, start.defaults[name]]))

export function writeLink() {
  clearTimeout(linkTimer)
  linkTimer = null
  const query = new URLSearchParams({lab: new URLSearchParams(location.search).getAll("lab").at(-1)})
  for (const [name, value] of Object.entries(state)) {
    if (value !== start.defaults[name]) query.set(name, typeof value === "boolean" ? +value : value)
  }
  try {
    history.replaceState(null, "", `?${query}`)
  } catch {
    linkTimer = setTimeout(writeLink, 1000) // over the browser's allowance
  }
}

function show(control) {
  const value = state[control.dataset.setting]
  if (control.type === "checkbox") control.checked = value
  else if (control.type === "radio") control.checked = control.value === value
  else control.value = value
  if (control.type !== "range") return
  const unit = control.dataset.unit
  const text = `${unit === "%" ? Math.round(100 * value) : value.toLocaleString("en")}${unit}`
  control.nextElementSibling.textContent = control.ariaValueText = text.replace("-", "−")
  fillTrack(control)
}

/** Colours a slider's track from zero, or from its start, up to its value. */
export function fillTrack(control) {
  const value = control.valueAsNumber
  const place = (x) => `${(100 * (x - control.min)) / (control.max - control.min || 1)}%`
  control.style.setProperty("--from", place(Math.max(control.min, Math.min(value, 0))))
  control.style.setProperty("--to", place(Math.max(value, 0)))
}

for (const control of controls) {
  show(control)
  control.addEventListener("input", () => {
    const value = {checkbox: control.checked, range: control.valueAsNumber}[control.type] ?? control.value
    update({[control.dataset.setting]: value})
  })
}

addEventListener("sdnlab:theme", (event) => update({theme: event.detail}))
for (const type of ["pointerup", "change"]) addEventListener(type, () => linkTimer && writeLink())

$("copy-link").addEventListener("click", async () => {
  writeLink()
  if (state.file) notify("link", "The link holds your settings, but not your file.")
  if (!(await copy(location.href))) return notify("link", "Copy the link from the address bar.")
  const label = $("copy-link").lastElementChild
  label.textContent = "Copied"
  setTimeout(() => (label.textContent = "Copy link"), 1500)
})

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text)
    return true
  } catch {
    // A classroom's plain http has no clipboard API, but still has the copy command.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text)
      event.preventDefault()
    }
    document.addEventListener("copy", fill, {once: true})
    const copied = document.execCommand("copy")
    document.removeEventListener("copy", fill)
    return copied
  }
}
