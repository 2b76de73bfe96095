// The Dialog: a Panel layout in the browser's own modal element, which looks after focus and Escape.

import {element} from "sdnlab/component"

export function render({model}) {
  const dialog = element("dialog", {ariaLabel: model.label, onclose: () => (model.open = false)}, model.get_child("content"))
  dialog.addEventListener("click", ({target}) => target === dialog && dialog.close())
  const follow = () => (model.open ? dialog.isConnected && dialog.showModal() : dialog.close())
  model.on("open", follow)
  model.on("after_render", () => requestAnimationFrame(follow))
  return dialog
}
