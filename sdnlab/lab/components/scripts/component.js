// What each component's script starts from: its line to Python, and a few helpers.

/** Panel's `render` for `build`, which runs once however often Bokeh renders the view. @param {(setting: Setting) => Part} build */
export const component = (build) => ({model, view}) => {
  view.life ??= new AbortController()
  model.on("remove", () => view.life.abort())
  if (view.built) return view.built
  const waiting = new Map()
  let receive = (_message, _text) => {}
  model.on("msg:custom", (text) => {
    const message = parse(text)
    if (!message.done) return receive(message, text)
    waiting.get(message.done)?.(message.reply)
    waiting.delete(message.done)
  })
  /** @type {Ask} */
  const ask = (kind, values = {}) =>
    new Promise((resolve) => {
      const id = `${Math.random()}`
      waiting.set(id, resolve)
      model.send_msg(JSON.stringify({id, kind, values}))
    })
  const listen = (receiver) => (receive = receiver)
  return (view.built = build({model, document: view.model.document, root: view.shadow_el, signal: view.life.signal, ask, listen}))
}

export function parse(text) {
  return JSON.parse(text, (_, value) => {
    if (!value?.base64 && value?.base64 !== "") return value
    const binary = atob(value.base64)
    const bytes = new Uint8Array(binary.length)
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i)
    if (!value.shape) return bytes
    return Object.assign(new (value.whole ? Int32Array : Float32Array)(bytes.buffer), {shape: value.shape})
  })
}

/** Wraps an async task so that one runs at a time. Calls made meanwhile become one more run. */
export function newestOnly(task) {
  let running = false
  let again = false
  return async () => {
    again = true
    if (running) return
    running = true
    while (again) {
      again = false
      await task()
    }
    running = false
  }
}

/** Calls `flush` before each press is acted on, so that a message that was held back goes before what the press sends. */
export function beforePress(flush, signal) {
  for (const type of ["pointerdown", "keydown", "click"]) addEventListener(type, flush, {capture: true, signal})
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds))

const shared = new WeakMap()

/** The object that a Bokeh document's components share under this key. */
export function sharedBy(owner, key, make) {
  if (!shared.has(owner)) shared.set(owner, new Map())
  const known = shared.get(owner)
  if (!known.has(key)) known.set(key, make())
  return known.get(key)
}

/** Every element within, through Bokeh's shadow roots. @returns {Generator<Part>} */
export function* descendants(node) {
  for (const child of node.shadowRoot?.querySelectorAll(":not(style, link)") ?? []) {
    yield child
    yield* descendants(child)
  }
}

/** The lab that holds this node, if one does. */
export function labAround(node) {
  while (node && !node.classList?.contains("lab")) node = node.getRootNode().host
  return node
}
