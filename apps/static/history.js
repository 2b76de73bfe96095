// Undo, for the settings that hold a visitor's work.

import {$} from "./dom.js"
import {state, update} from "./session.js"

/** Wires the Undo button and Ctrl+Z. Call the result just before each change that they should undo. */
export function undoable(names) {
  const past = []
  const undo = () => {
    if (past.length) update(past.pop())
    $("undo").disabled = !past.length
  }
  $("undo").disabled = true
  $("undo").addEventListener("click", undo)
  addEventListener("keydown", (event) => {
    if ((event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z") undo()
  })
  return () => {
    past.push(Object.fromEntries(names.map((name) => [name, state[name]])))
    if (past.length > 200) past.shift()
    $("undo").disabled = false
  }
}
