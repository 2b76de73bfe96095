// Requests to the lab's Python side, through the Channel component.
//
// The page holds the state, so a lost line costs nothing: a hidden frame opens another, and the
// requests that were not answered are sent again.

import {element, pause} from "./dom.js"
import {notify, settle} from "./notices.js"

const PATIENCE = 15_000 // for a new line to open, or an old one to show life after a sleep
const RETRY = 2000

const waiting = new Map()
let lastId = 0
let line = null
let frame = null

/** Settles once Bokeh has loaded and the first line is open. */
export const opened = new Promise((resolve) => {
  if (window.sdnlabChannel) resolve(window.sdnlabChannel)
  else addEventListener("sdnlab:channel", () => resolve(window.sdnlabChannel), {once: true})
}).then(attach)

function attach(channel) {
  line = channel
  channel.model.on("msg:custom", (text) => {
    const {id, result, error} = JSON.parse(text)
    const request = waiting.get(id)
    waiting.delete(id)
    if (error === undefined) request?.resolve(result)
    else request?.reject(new Error(error))
  })
  channel.document.on_event("connection_lost", () => lose(channel))
  for (const {message} of waiting.values()) channel.model.send_msg(message)
  document.body.dataset.connected = ""
}

export function call(action, values) {
  const message = JSON.stringify([++lastId, action, values])
  line?.model.send_msg(message)
  return new Promise((resolve, reject) => waiting.set(lastId, {message, resolve, reject}))
}

async function lose(channel) {
  if (channel !== line) return
  line = null
  delete document.body.dataset.connected
  let next = await reopen()
  while (!next) {
    notify("connection", "The server cannot be reached. Your work is safe here, and the lab keeps trying.")
    await pause(RETRY)
    next = await reopen()
  }
  settle("connection")
  attach(next)
  dispatchEvent(new Event("sdnlab:reconnected"))
}

function reopen() {
  if (!navigator.onLine) return null
  frame?.remove()
  const lab = document.body.dataset.lab
  const own = (frame = element("iframe", {hidden: true, src: `apps?lab=${lab}&line=1`}))
  document.body.append(own)
  return new Promise((resolve) => {
    own.onload = async () => {
      // An error page is of another origin, and so has no document here.
      const until = Date.now() + (own.contentDocument?.getElementById("line") ? PATIENCE : 0)
      while (Date.now() < until && !own.contentWindow.sdnlabChannel) await pause(50)
      resolve(own.contentDocument && own.contentWindow.sdnlabChannel)
    }
    pause(2 * PATIENCE).then(resolve)
  })
}

// After a sleep the socket may look open, with nobody at its other end.
document.addEventListener("visibilitychange", async () => {
  const channel = line
  if (document.hidden || !channel) return
  if (!(await Promise.race([call("ping", {}), pause(PATIENCE)]))) lose(channel)
})

/** Wraps an async task so that one runs at a time. Calls made meanwhile become one more run. */
export function newestOnly(task) {
  let running = false
  let again = false
  return async () => {
    again = true
    if (running) return
    running = true
    try {
      while (again) {
        again = false
        await task()
      }
    } finally {
      running = false
    }
  }
}

/** `newestOnly`, for a task whose error is a notice that stays until the task next succeeds. */
export const refresher = (topic, task) =>
  newestOnly(async () => {
    try {
      await task()
      settle(topic)
    } catch (error) {
      notify(topic, error.message)
    }
  })

export function bytesOf(base64) {
  const binary = atob(base64)
  const bytes = new Uint8Array(binary.length)
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i)
  return bytes
}

/** The numbers that Python's `pack` sent. */
export const unpack = (text) => new Float32Array(bytesOf(text).buffer)

export function pack(numbers) {
  const bytes = new Uint8Array(numbers.buffer)
  let binary = ""
  for (let i = 0; i < bytes.length; i += 8192) binary += String.fromCharCode.apply(null, bytes.subarray(i, i + 8192))
  return btoa(binary)
}
