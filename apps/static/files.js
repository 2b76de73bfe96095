// Files in: the button and the drop zone, the upload, and the card that says what was understood.

import {call} from "./connection.js"
import {$, element} from "./dom.js"
import {notify, settle} from "./notices.js"
import {ask, state, watch} from "./session.js"

const PIECE = 1 << 20

const CHOICES = [
  ["decimal", ",", "Decimal comma"],
  ["decimal", ".", "Decimal point"],
  ["header", false, "No header"],
  ["foreground", "dark", "Dark is mass"],
  ["foreground", "light", "Light is mass"],
]
const TYPED = [
  ["columns", "Columns, such as a,b"],
  ["part", "Sheet or array"],
  ["sample", "Column of samples"],
  ["label", "Column of labels"],
  ["group", "Keep together, by column"],
  ["time", "Column of times"],
]

/**
 * `accept(result)` gets what the lab's open_file action made of a file that it can use.
 * `remedy(result, retry)` may offer a notice's button for one that it cannot.
 * `axes()` names the columns that the lab needs, and `sources` the settings that replace a file.
 * `more()` adds to the reader's options, and `offered(result)` names some to offer unasked.
 * A model's file opens in the lab that shows its kind,
 * unless `model()` takes it.
 */
export function takeFiles({accept, remedy = () => null, axes, sources, more = () => ({}), inUse = () => state.file, offered = () => [], model = openModel}) {
  let busy = false
  const accepted = new Map() // the files in use, by their side if there are two, with the options that read them
  watch((touched) => {
    if (touched("file", ...sources)) $("file-card").hidden = !inUse()
  })
  addEventListener("sdnlab:reconnected", () => {
    const needed = [...accepted.values()].filter(({options}) => inUse(options))
    attempt("Your file", async () => {
      for (const {file, options} of needed) {
        await send(file)
        await open(file, options)
      }
    })
  })

  async function open(file, options) {
    const {name} = file
    const again = (others) => attempt(name, () => open(file, {...options, ...others}))
    let result
    $("file-label").textContent = "Reading…"
    try {
      result = await ask("open_file", options)
    } catch (error) {
      offerOptions(error.message, again)
      showCard(name, "could not be read.", [], [])
      $("file-card").hidden = !$("file-options").children.length
      throw error
    }
    if (!result.problem) {
      accepted.set(options.side, {file, options})
      accept(result, options)
    }
    offerOptions([...result.warnings, ...offered(result).map((option) => `${option} option`)].join(), again, "columns")
    const summary = `${result.problem ? "(not in use) " : ""}holds ${result.summary}.`
    showCard(name, summary, result.warnings, columnMenus(result, axes(), again))
    if (!result.problem) return
    const choose = $("file-columns").children.length ? " Or choose its columns below." : ""
    notify("file", `${name}: ${result.problem}.${choose}`, remedy(result, again))
  }

  async function attempt(name, work) {
    if (busy) return notify("file", `${name} was not opened: another file is still being read.`)
    busy = true
    settle("file")
    try {
      await work()
    } catch (error) {
      notify("file", `${name}: ${error.message}`)
    }
    busy = false
    $("file-label").textContent = "Open a file"
  }

  const take = (file) => file && attempt(file.name, async () => {
    for (const id of ["file-columns", "file-options"]) $(id).replaceChildren() // those of the last file
    await send(file)
    await (file.name.toLowerCase().endsWith(".safetensors") ? model(file) : open(file, more()))
  })

  $("file").addEventListener("change", () => {
    take($("file").files[0])
    $("file").value = ""
  })
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return
    event.preventDefault()
    document.body.classList.add("dropping")
  })
  addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"))
  addEventListener("drop", (event) => {
    event.preventDefault()
    document.body.classList.remove("dropping")
    take(event.dataTransfer.files[0])
  })
}

/** Uploads the file, with its progress in `label` meanwhile. */
export async function send(file, label = $("file-label")) {
  const usual = label.textContent
  try {
    let offset = 0
    do {
      label.textContent = `Sending ${Math.floor((100 * offset) / (file.size || 1))}%`
      await call("receive", {name: file.name, size: file.size, offset, piece: await base64(file.slice(offset, offset + PIECE))})
      offset += PIECE
    } while (offset < file.size)
  } finally {
    label.textContent = usual
  }
}

async function openModel() {
  location.search = new URLSearchParams(await ask("open_model"))
}

function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader()
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "")
    reader.onerror = () => reject(new Error("the browser cannot read it; it may be a folder"))
    reader.readAsDataURL(blob)
  })
}

function showCard(name, summary, warnings, menus) {
  $("file-card").hidden = false
  $("file-name").textContent = name
  $("file-summary").textContent = summary
  $("file-warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)))
  $("file-columns").replaceChildren(...menus)
}

function columnMenus({columns, available}, axes, again) {
  if (!axes.length || available.length < axes.length) return []
  const menus = axes.map((_, k) => {
    const menu = element("select", {}, ...available.map((column) => new Option(column, column)))
    menu.value = columns[k] ?? available[k]
    return menu
  })
  const use = element("button", {onclick: () => again({columns: menus.map((menu) => menu.value)})}, "Use these columns")
  return [...menus.map((menu, k) => element("label", {}, `${axes[k]} `, menu)), use]
}

/** A control for each of the reader's options that a message names as the remedy. */
function offerOptions(message, again, except = null) {
  const named = (option) => option !== except && message.includes(`${option} option`)
  const controls = CHOICES.filter(([option]) => named(option)).map(([option, value, label]) =>
    element("button", {onclick: () => again({[option]: value})}, label),
  )
  for (const [option, label] of TYPED.filter(([option]) => named(option))) {
    const field = element("input", {type: "text", required: true})
    const onsubmit = (event) => {
      event.preventDefault()
      again({[option]: field.value.trim()})
    }
    controls.push(element("form", {className: "row", onsubmit}, element("label", {}, `${label} `, field), element("button", {}, "Read")))
  }
  $("file-options").replaceChildren(...controls)
}
