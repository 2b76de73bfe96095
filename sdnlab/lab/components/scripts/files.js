// Files in: the button, and a lab as a place to drop one.

import {component, element, setText} from "sdnlab/component"

const PIECE = 1 << 20

/** The FileButton, which hands its file to the lab around it. */
export const render = component(({model, ask, listen}) => {
  const [text, input] = [element("span", {}, model.label), element("input", {type: "file", ariaLabel: model.label})]
  const label = element("label", {className: "button icon-open"}, text, input)
  input.onchange = () => {
    input.dispatchEvent(new CustomEvent("sdnlab:file", {bubbles: true, composed: true, detail: [input.files[0], model.purpose]}))
    input.value = ""
  }
  listen((shown) => {
    if (shown.text) setText(text, shown.text)
    label.title = shown.title ?? label.title
    input.disabled = shown.off ?? input.disabled
  })
  ask("hello")
  return label
})

/** `take(file, purpose)` gets each file that is chosen in the lab, or dropped on `area`. */
export function takeFiles(lab, area, take, signal) {
  lab.addEventListener("sdnlab:file", ({detail: [file, purpose]}) => file && take(file, purpose), {signal})
  area.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return
    event.preventDefault()
    lab.dataset.dropping = ""
  }, {signal})
  area.addEventListener("dragleave", (event) => area.contains(event.relatedTarget) || delete lab.dataset.dropping, {signal})
  area.addEventListener("drop", (event) => {
    delete lab.dataset.dropping
    if (!event.dataTransfer.files.length) return
    event.preventDefault()
    take(event.dataTransfer.files[0], "open")
  }, {signal})
}

const base64 = (blob) =>
  new Promise((resolve) => {
    const reader = new FileReader()
    reader.onloadend = () => resolve(reader.error ? null : (String(reader.result).split(",")[1] ?? ""))
    reader.readAsDataURL(blob)
  })

/** Sends the file in pieces. Of one over the limit Python needs only the size, to refuse it. @param {Ask} ask */
export async function send(ask, file, about, limit) {
  for (let offset = 0; offset === 0 || offset < file.size; offset += PIECE) {
    const piece = file.size > limit ? "" : await base64(file.slice(offset, offset + PIECE))
    await ask("piece", {...about, name: file.name, size: file.size, offset, piece})
    if (!piece) return
  }
}
