// Files in: the button and the drop zone, the upload, and the card that says what was understood.

import {call} from "./connection.js"
import {$, element} from "./dom.js"
import {notify, settle} from "./notices.js"
import {ask} from "./session.js"

const PIECE = 1 << 20

/**
 * `accept(result)` gets what the lab's open_file action made of a file that it can use.
 * `remedy(result, retry)` may offer a notice's button for one that it cannot.
 * `axes()` names the columns that the lab needs.
 */
export function takeFiles({accept, remedy = () => null, axes}) {
  let busy = false

  async function open(name, options = {}) {
    const result = await ask("open_file", options)
    describe(result, (columns) => attempt(name, () => open(name, {columns})), axes())
    if (!result.problem) return accept(result)
    const choose = result.available.length >= axes().length ? " Or choose its columns below." : ""
    notify("file", `${name}: ${result.problem}.${choose}`, remedy(result, () => attempt(name, () => open(name, options))))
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
    $("file-columns").replaceChildren() // they belong to the file that this one replaces
    let offset = 0
    do {
      $("file-label").textContent = `Sending ${Math.floor((100 * offset) / (file.size || 1))}%`
      await call("receive", {name: file.name, size: file.size, offset, piece: await base64(file.slice(offset, offset + PIECE))})
      offset += PIECE
    } while (offset < file.size)
    $("file-label").textContent = "Reading…"
    await open(file.name)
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

function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader()
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "")
    reader.onerror = () => reject(new Error("the browser cannot read it; it may be a folder"))
    reader.readAsDataURL(blob)
  })
}

function describe({name, summary, warnings, columns, available, problem}, choose, axes) {
  $("file-card").hidden = false
  $("file-name").textContent = name
  $("file-summary").textContent = `${problem ? "(not in use) " : ""}holds ${summary}.`
  $("file-warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)))
  if (available.length < axes.length) return $("file-columns").replaceChildren()
  const menus = axes.map((_, k) => {
    const menu = element("select", {}, ...available.map((column) => new Option(column, column)))
    menu.value = columns[k] ?? available[k]
    return menu
  })
  const use = element("button", {onclick: () => choose(menus.map((menu) => menu.value))}, "Use these columns")
  $("file-columns").replaceChildren(...menus.map((menu, k) => element("label", {}, `${axes[k]} `, menu)), use)
}
