/** Numbers as Python's `encode` sends them. */
type Numbers = (Float32Array | Int32Array) & {shape: number[]}
type Place = [number, number]
/** A frame's fields, or a layer's, by the names of the Python class. */
type Fields = Record<string, any>
/** Asks Python to run `_on_KIND`, and settles when it has. */
type Ask = (kind: string, values?: Fields) => Promise<any>
/** What a component holds that must outlive a lost connection. Lower ranks come back first. */
type Keeper = {rank: number; save(): any; restore(saved: any): Promise<unknown>}
type Part = HTMLElement & {keeper?: Keeper}
/** What a component's script is given. `signal` aborts when the component leaves the page. */
type Setting = {
  model: Fields
  document: any
  root: ShadowRoot
  signal: AbortSignal
  ask: Ask
  listen(receive: (message: Fields, text: string) => void): void
}
