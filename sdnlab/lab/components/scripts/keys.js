// Keys go to the lab in use: the one with the focus, or else the one last touched, or else the first.

const listeners = new Set()
let touched = []
addEventListener("pointerdown", (event) => (touched = event.composedPath()), {capture: true})

addEventListener("keydown", (event) => {
  const focus = event.composedPath()
  if (event.defaultPrevented || focus.some((node) => node instanceof Element && node.matches('textarea, [type="text"], [contenteditable], dialog'))) return
  const within = (path) => [...listeners].filter(({parts}) => parts().some((part) => path.includes(part)))
  let hearing = within(focus)
  if (!hearing.length && focus[0] === document.body) {
    hearing = within(touched)
    if (!hearing.length) hearing = within([...listeners][0]?.parts().filter(Boolean) ?? [])
  }
  if (hearing.some(({press}) => press(event, focus[0]))) event.preventDefault()
})

/** `press(event, target)` hears the keys while one of `parts()` is in use, and says if it took one. */
export function onKeys(parts, press, signal) {
  const listener = {parts, press}
  listeners.add(listener)
  signal.addEventListener("abort", () => listeners.delete(listener))
}
