// Links that pass a proxy. nginx and Apache refuse a request line over 8 kB, so a link that long
// keeps its drawings after the #, which a browser never sends.

const LONGEST_QUERY = 7000
const LONG = 600 // characters in a value, beyond which it may be missing from the session's token

const isLong = ([, value]) => value.length > LONG

/** What the page was opened with, and the server may not have seen. */
export const longValues = Object.fromEntries([
  ...[...new URLSearchParams(location.search)].filter(isLong),
  ...new URLSearchParams(location.hash.slice(1)),
])

/** The whole address for a query. */
export function address(query) {
  const url = new URL(query, location.href)
  if (url.search.length <= LONGEST_QUERY) return url.href
  const values = [...url.searchParams]
  url.search = `${new URLSearchParams(values.filter((entry) => !isLong(entry)))}`
  url.hash = `${new URLSearchParams(values.filter(isLong))}`
  return url.href
}
