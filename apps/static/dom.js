// Small helpers for the page. Text only ever goes in as text, never as HTML.

export const $ = (id) => document.getElementById(id)

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties)
  node.append(...children)
  return node
}

/** Leaves equal text alone, so that a screen reader does not repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text
}

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`

/** A number to a few significant digits, with a true minus sign. */
export function figure(value, digits = 3) {
  const size = Math.abs(value)
  const text = size < 1e-12 ? "0" : size < 1e-4 ? value.toExponential(1) : value.toLocaleString("en", {maximumSignificantDigits: digits})
  return text.replaceAll("-", "−")
}

export const pause = (time) => new Promise((resolve) => setTimeout(resolve, time))

/** What this tab keeps under the name; with a `value`, after keeping that. */
export function stored(name, value) {
  try {
    if (value !== undefined) sessionStorage.setItem(`sdnlab-${name}`, JSON.stringify(value))
    return JSON.parse(sessionStorage.getItem(`sdnlab-${name}`))
  } catch {
    return value ?? null // storage is blocked
  }
}
