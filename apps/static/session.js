// The lab's state, kept in step with its controls and with the link in the address bar.

import {call} from "./connection.js"
import {$} from "./dom.js"
import {offerLessons} from "./lessons.js"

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
  showWhen()
  linkTimer ??= setTimeout(writeLink, 350) // Safari allows 100 rewrites in 30 seconds
  const touched = (...names) => names.some((name) => changed.includes(name))
  for (const watcher of watchers) watcher(touched)
}

/** Calls back with a function that tells whether any of the settings named to it changed. */
export const watch = (watcher) => watchers.push(watcher)

/** Runs one of the lab's actions on the state as it is now. */
export const ask = (action, values = {}) => call(action, {state, ...values})

export const defaults = (...names) => Object.fromEntries(names.map((name) => [name, start.defaults[name]]))

/** The query that opens the lab with these settings. */
export function query(settings = state) {
  const usual = {...start.defaults, ...start.bundles[settings[start.bundledBy]]}
  const found = new URLSearchParams({lab: document.body.dataset.lab})
  for (const [name, value] of Object.entries(settings)) {
    if (value !== usual[name]) found.set(name, typeof value === "boolean" ? +value : value)
  }
  return `?${found}`
}

function writeLink() {
  clearTimeout(linkTimer)
  linkTimer = null
  try {
    history.replaceState(null, "", query())
  } catch {
    linkTimer = setTimeout(writeLink, 1000) // over the browser's allowance
  }
}

/** Makes the controls inside `container` stand for the settings whose names end in `suffix`. */
export function rebind(container, suffix) {
  for (const control of container.querySelectorAll("[data-setting]")) {
    control.dataset.setting = (control.dataset.stem ??= control.dataset.setting) + suffix
    show(control)
  }
  container.dataset.suffix = suffix
  showWhen()
}

/** An element with data-when="name=a,b" is there only while the setting is a or b. */
function showWhen() {
  for (const node of document.querySelectorAll("[data-when]")) {
    const [name, values] = node.dataset.when.split("=")
    const suffix = node.closest("[data-suffix]")?.dataset.suffix ?? ""
    node.hidden = !values.split(",").includes(String(state[name + suffix]))
  }
}

// A logarithmic slider's own value is the logarithm of its setting.
const isLog = (control) => "log" in control.dataset

function show(control) {
  const value = state[control.dataset.setting]
  if (control.type === "checkbox") control.checked = value
  else if (control.type === "radio") control.checked = control.value === String(value)
  else control.value = isLog(control) ? Math.log10(value) : value
  if (control.type !== "range") return
  const unit = control.dataset.unit
  const text = `${unit === "%" ? Math.round(100 * value) : value.toLocaleString("en", {maximumSignificantDigits: 4})}${unit}`
  control.nextElementSibling.textContent = control.ariaValueText = text.replace("-", "−")
  fillTrack(control)
}

function read(control) {
  if (control.type === "checkbox") return control.checked
  if (!isLog(control)) return typeof state[control.dataset.setting] === "number" ? Number(control.value) : control.value
  const value = Number((10 ** control.valueAsNumber).toPrecision(2))
  return control.dataset.log === "whole" ? Math.round(value) : value
}

/** Colours a slider's track from zero, or from its start, up to its value. */
export function fillTrack(control) {
  const [value, zero] = [control.valueAsNumber, isLog(control) ? control.min : 0]
  const place = (x) => `${(100 * (x - control.min)) / (control.max - control.min || 1)}%`
  control.style.setProperty("--from", place(Math.max(control.min, Math.min(value, zero))))
  control.style.setProperty("--to", place(Math.max(value, zero)))
}

for (const control of controls) {
  show(control)
  control.addEventListener("input", () => update({[control.dataset.setting]: read(control)}))
}
showWhen()

addEventListener("sdnlab:theme", (event) => update({theme: event.detail}))
for (const type of ["pointerup", "change"]) addEventListener(type, () => linkTimer && writeLink())
offerLessons({state, update, query})
