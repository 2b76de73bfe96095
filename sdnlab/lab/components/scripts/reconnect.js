// A lost connection. The page keeps what it holds, waits for the server, loads again, and hands
// everything back. So it comes back whole even if the server has restarted and knows nothing.

import {pause} from "sdnlab/component"

const MARK = "sdnlab reconnecting"
/** For each lab on the page, a function that gives its slot and what it must keep. */
export const savers = new Set()
let pressed = false
for (const type of ["pointerdown", "pointerup", "pointercancel"]) addEventListener(type, () => (pressed = type === "pointerdown"), {capture: true})

/** This tab's storage, which may be blocked or full. Null removes the entry. */
export function stored(key, text = undefined) {
  try {
    if (text === null) sessionStorage.removeItem(key)
    else if (text !== undefined) sessionStorage.setItem(key, text)
    return sessionStorage.getItem(key)
  } catch {
    return null
  }
}

const KEPT = "sdnlab kept "

/** Python's text, for later pages. False if the browser has no place for it. */
export function keep({name, text, lasting}) {
  try {
    const storage = lasting ? localStorage : sessionStorage
    if (text === null) storage.removeItem(KEPT + name)
    else storage.setItem(KEPT + name, text)
    return true
  } catch {
    return false
  }
}

export function allKept() {
  try {
    const entries = [...Object.entries(localStorage), ...Object.entries(sessionStorage)]
    return Object.fromEntries(entries.flatMap(([key, text]) => (key.startsWith(KEPT) ? [[key.slice(KEPT.length), text]] : [])))
  } catch {
    return {}
  }
}

/** One request to the database, which can hold files and films. @returns {Promise<any>} */
const inDatabase = (act) =>
  new Promise((resolve, reject) => {
    const opening = indexedDB.open("sdnlab")
    opening.onupgradeneeded = () => opening.result.createObjectStore("pages")
    opening.onerror = reject
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("pages", "readwrite")
      const request = act(transaction.objectStore("pages"))
      Object.assign(transaction, {oncomplete: () => resolve(request.result), onabort: reject})
    }
  }).catch(() => null)

const DAY = 86_400_000

/** Only this tab has the key, so its files are unreadable once it is closed. Plain http has no cipher, and keeps none. */
async function ciphered(action, iv, content) {
  const secret = stored("sdnlab key") ?? stored("sdnlab key", crypto.getRandomValues(new Uint8Array(32)).join())
  const key = await crypto.subtle.importKey("raw", Uint8Array.from(secret.split(","), Number), "AES-GCM", false, [action])
  return crypto.subtle[action]({name: "AES-GCM", iv}, key, await content)
}

/** Keep a dropped file, for this tab's history. Its id starts with its time, and it goes after a day. */
export function keepFile(id, file) {
  const [iv, named] = [crypto.getRandomValues(new Uint8Array(12)), new Blob([encodeURIComponent(file.name), "\n", file])]
  ciphered("encrypt", iv, named.arrayBuffer()).then((data) => inDatabase((pages) => pages.put({iv, data}, id)), () => null)
}

export async function keptFile(id) {
  const found = await inDatabase((pages) => pages.get(id))
  const bytes = new Uint8Array(await ciphered("decrypt", found?.iv, found?.data).catch(() => []))
  const cut = bytes.indexOf(10)
  return cut < 0 ? null : new File([bytes.subarray(cut + 1)], decodeURIComponent(new TextDecoder().decode(bytes.subarray(0, cut))))
}
inDatabase((pages) => pages.delete(IDBKeyRange.bound("file ", `file ${Date.now() - DAY}`)))

/** What the labs kept before this page was loaded again, by slot. */
export const kept = (async () => {
  const key = stored(MARK)
  stored(MARK, null)
  const found = key && (await inDatabase((pages) => pages.get(key)))
  if (found) await inDatabase((pages) => pages.delete(key))
  return found?.path === location.pathname ? found.labs : {}
})()

let waiting = false

export async function reconnect() {
  if (waiting) return
  waiting = true
  const probe = [...document.scripts].find(({src}) => src.startsWith(location.origin))?.src ?? location.href
  const reachable = () => fetch(probe, {method: "HEAD", cache: "no-store"}).then(({status}) => status < 500, () => false)
  do await pause(700)
  while (pressed || !(await reachable())) // not by navigator.onLine, which is false for localhost without a network
  const key = stored(MARK, `file ${Date.now()} ${Math.random()}`) // so that it too expires, if no page comes for it
  const labs = Object.fromEntries([...savers].map((save) => save()))
  if (key) await inDatabase((pages) => pages.put({path: location.pathname, labs}, key))
  location.reload()
}
