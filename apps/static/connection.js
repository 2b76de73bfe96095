// Requests to the lab's Python side, through the Channel component.

import {notify} from "./notices.js"

const waiting = new Map()
let lastId = 0

/** Settles once Bokeh has loaded and the line is open. */
export const opened = new Promise((resolve) => {
  if (window.sdnlabChannel) resolve(window.sdnlabChannel)
  else addEventListener("sdnlab:channel", () => resolve(window.sdnlabChannel), {once: true})
}).then((channel) => {
  channel.model.on("msg:custom", (text) => {
    const {id, result, error} = JSON.parse(text)
    const request = waiting.get(id)
    waiting.delete(id)
    if (error === undefined) request?.resolve(result)
    else request?.reject(new Error(error))
  })
  channel.document.on_event("connection_lost", () => {
    const action = {label: "Reconnect", run: () => location.reload()}
    notify("connection", "The connection to the server was lost. Your work is kept in the link.", action)
  })
  document.body.dataset.connected = ""
  return channel.model
})

export async function call(action, values) {
  const message = JSON.stringify([++lastId, action, values])
  const reply = new Promise((resolve, reject) => waiting.set(lastId, {resolve, reject}))
  ;(await opened).send_msg(message)
  return reply
}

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

/** The numbers that Python's `pack` sent. */
export function unpack(text) {
  const binary = atob(text)
  const bytes = new Uint8Array(binary.length)
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i)
  return new Float32Array(bytes.buffer)
}

export function pack(numbers) {
  const bytes = new Uint8Array(numbers.buffer)
  let binary = ""
  for (let i = 0; i < bytes.length; i += 8192) binary += String.fromCharCode.apply(null, bytes.subarray(i, i + 8192))
  return btoa(binary)
}
